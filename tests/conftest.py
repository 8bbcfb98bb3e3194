import os
from pathlib import Path

import pytest
from cohorts import case

import napari_shapeprior as sp


@pytest.fixture(scope="session")
def data():
    """The folder of real images, which is not part of the project."""
    folder = Path(os.environ.get("SHAPEPRIOR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "suites.json").exists():
        pytest.skip("set SHAPEPRIOR_DATA to the folder of evaluation data")
    return folder


@pytest.fixture(scope="session")
def prior_file(tmp_path_factory):
    """A prior with images, for the cases in `cohorts`."""
    images, labels = zip(*map(case, range(101, 105)), strict=True)
    sp.write(path := tmp_path_factory.mktemp("prior") / "bean.shapeprior", sp.learn(labels, images=images))
    return path
