import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real images, which is not part of the project."""
    folder = Path(os.environ.get("SHAPEPRIOR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "suites.json").exists():
        pytest.skip("set SHAPEPRIOR_DATA to the folder of evaluation data")
    return folder
