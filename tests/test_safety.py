"""Limits, and what is left after a full disk, a kill or a folder that cannot be written."""

import os
import subprocess
import sys

import nibabel
import numpy as np
import pytest

import napari_shapeprior as sp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")

START = """
import os, resource, signal, sys, numpy as np, napari_shapeprior as sp
def attempt(call):
    try:
        call()
        print("done")
    except sp.InputError as error:
        print(str(error).replace("\\n", " "))
"""


def python(code, folder, **options):
    done = subprocess.run([sys.executable, "-c", START + code], cwd=folder, capture_output=True, text=True, **options)
    return done.stdout.splitlines() + done.stderr.splitlines()[-9:] * bool(done.returncode)


def test_a_full_disk_leaves_the_old_file(tmp_path):
    images = [".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".nhdr", ".mha", ".mhd", ".tif", ".png", ".ome.zarr"]
    names = [f"a{ending}" for ending in images] + [
        "t.nrrd",
        "t.h5",
        "t.nii.gz",
        "t.tfm",
        "t.mat",
        "p.shapeprior",
        "s.stl",
        "r.csv",
    ]
    for name in names:
        sp.write(tmp_path / name, np.ones((4, 4), "u1")) if name[0] == "a" else (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    said = python(
        f"""
noise = np.random.default_rng(0).integers(0, 200, (300, 300), "u1")
vectors = sp.Volume.from_array(np.random.rand(99, 99, 2), channel_axis=2)
field = sp.Transform.from_displacement(vectors, vectors.grid)
matrix = sp.Transform(field.fixed, field.fixed, (np.random.rand(3, 3) * [[1], [1], [0]] + np.eye(3),))
items = dict(a=noise, t=field, p=sp.learn([noise > 99]), r=sp.measure(noise))
items["s"] = sp.surface(noise.reshape(30, 30, 100) > 9)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for name in {names}:
    small = name in ("t.tfm", "t.mat")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100 if small else 3000, -1))
    attempt(lambda: sp.write(name, matrix if small else items[name[0]]))
sys.stdout.flush()
os._exit(0)  # after a failed write, HDF5 crashes as it shuts down
""",
        tmp_path,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert len(said) == len(names), said[-9:]
    assert [name for name, line in zip(names, said, strict=True) if "cannot be written" not in line] == []
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_signal_during_a_save_leaves_the_old_file(tmp_path, how):
    sp.write(tmp_path / "a.nii", np.ones((4, 4), "u1"))
    code = f"""
import nibabel
def half(image, path):
    path.write_bytes(image.to_bytes()[:400])
    signal.raise_signal(signal.{how})
nibabel.save = half
attempt(lambda: sp.write("a.nii", np.zeros((99, 99))))
"""
    assert "done" not in python(code, tmp_path)
    assert sp.read(tmp_path / "a.nii").data.all()
    assert sp.Study(tmp_path / "out", tmp_path).names == ["a"]


def test_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    sp.write(tmp_path / "a.nrrd", np.ones((4, 4), "u1"))

    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "mkdir", refuse)  # permissions alone would not stop root
    for call in lambda: sp.write(tmp_path / "a.nrrd", np.zeros((4, 4))), lambda: sp.Study(tmp_path / "out", tmp_path):
        with pytest.raises(sp.InputError, match="Permission denied"):
            call()
    assert sp.read(tmp_path / "a.nrrd").data.all()


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    code = """
from numba.core import caching
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
grid = sp.Grid.regular((4, 4))
print(sp.Transform(grid, grid).apply(np.ones((4, 4))).data.sum())
"""
    assert python(code, tmp_path, env=os.environ | {"HOME": "/proc/none"}) == ["16.0"]


def test_sizes_are_checked_from_the_header_under_a_memory_cap(tmp_path):
    for name, side in ("huge", 4000), ("large", 1000):
        header = nibabel.Nifti1Header()
        header.set_data_shape((side,) * 3)
        (tmp_path / f"{name}.nii").write_bytes(header.binaryblock + bytes(4))
        (tmp_path / f"{name}.nrrd").write_text(
            f"NRRD0004\ntype: float\ndimension: 3\nsizes: {side} {side} {side}\nendian: little\nencoding: gzip\n\n"
        )
    said = python(
        """
import dask.array as da, psutil, zipfile
from napari_shapeprior.samples import occluded_structure
sample = occluded_structure(3)
prior = sp.learn(sample.examples)
sp.register(sample.image, sample.image)
sp.write("small.nrrd", sample.image), sp.write("small.nii", sample.image)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, -1))
for name in "huge.nii", "huge.nrrd", "large.nii", "large.nrrd":
    attempt(lambda: sp.read(name))
for side in 4000, 400:
    lazy = da.ones((side,) * 3, chunks=400)
    attempt(lambda: sp.register(lazy, lazy))
attempt(lambda: sp.segment(da.ones((4000,) * 3, chunks=400), prior, include=[9, 9, 9]))
attempt(lambda: sp.learn([np.arange(1000 * 1000).reshape(1000, 1000)]))
attempt(lambda: sp.measure(np.arange(1000 * 1000).reshape(1000, 1000)))
attempt(lambda: sp.register(sample.image, sample.image))
""",
        tmp_path,
    )
    expected = ["limit"] * 2 + ["GB is free"] * 2 + ["limit"] + ["GB is free"] * 2 + ["limit"] * 2 + ["done"]
    assert [word if word in line else line for word, line in zip(expected, said, strict=True)] == expected


def test_a_prior_past_the_limit_is_refused_unopened(prior_file, monkeypatch):
    monkeypatch.setattr("napari_shapeprior.io.priors.MOST_BYTES", 1000)
    with pytest.raises(sp.InputError, match="unpacks to more"):
        sp.read_prior(prior_file)
