"""Batches: what is redone, what is never touched, and what survives a kill."""

import csv
import io
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cohorts import COMMAND, GRID, case, shell, write_cases
from distributed import Client

import napari_shapeprior as sp
from napari_shapeprior.cli.console import Console
from napari_shapeprior.study import store
from napari_shapeprior.study.report import write_report

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def batch(tmp_path, prior_file):
    """Runs the command on three cases, and returns the names of those that it computed."""
    write_cases(tmp_path / "in", [1, 2, 3])

    def run(*more, prior=prior_file, out="out", status=0):
        result, _ = shell("segment", tmp_path / "in", "--prior", prior, "-o", tmp_path / out, *more, status=status)
        return [one["name"] for one in result["cases"] if one["computed"] and not one["error"]]

    return run


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_bad_case_is_reported_and_the_rest_finish(tmp_path, batch, prior_file):
    sp.write(tmp_path / "in" / "=<i>blank.nrrd", sp.Volume(np.zeros(GRID.shape), GRID))
    assert batch(status=1) == ["case1", "case2", "case3"]
    labels = sp.read(tmp_path / "out" / "case2_labels.nii.gz")
    np.testing.assert_array_equal(labels.data, sp.segment(case(2)[0], sp.read_prior(prior_file)).labels.data)
    assert labels.grid.matches(GRID)

    failed, *rows = table(tmp_path / "out" / "results.csv")
    assert (failed["case"], failed["state"]) == ("'=<i>blank", "failed")
    assert [row["confidence"] for row in rows] == sorted(row["confidence"] for row in rows)
    assert {(row["name"], row["unit"]) for row in rows} == {("'=<b>bean</b>", "mm²")}
    assert [float(row["size"]) for row in rows if row["case"] == "case2"] == [0.25 * labels.data.sum()]
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<b>" not in page and "<i>" not in page
    assert page.count("data:image/jpeg") == 3
    assert sorted(rows, key=lambda row: page.index(row["case"])) == rows


def test_only_what_is_missing_or_stale_is_redone(tmp_path, batch, prior_file):
    batch()
    assert batch("--smoothness", 1) == []
    (tmp_path / "out" / "case1_labels.nii.gz").unlink()
    sp.write(tmp_path / "in" / "case3.nii.gz", case(4)[0])
    assert batch() == ["case1", "case3"]
    assert len(batch("--smoothness", 2)) == 3
    sp.write(tmp_path / "same.shapeprior", sp.read_prior(prior_file))
    assert batch("--smoothness", 2, prior=tmp_path / "same.shapeprior") == []
    sp.write(tmp_path / "other.shapeprior", sp.read_prior(prior_file).without_examples([0]))
    assert len(batch("--smoothness", 2, prior=tmp_path / "other.shapeprior")) == 3


def test_edited_labels_are_measured_even_when_their_image_has_gone(tmp_path, batch):
    batch()
    edited = np.zeros(GRID.shape, "u1")
    edited.reshape(-1)[:17] = 1
    sp.write(tmp_path / "out" / "case2_labels.nii.gz", sp.Volume(edited, GRID))
    next((tmp_path / "in").glob("case2*")).unlink()
    results, _ = write_report(sp.Study(tmp_path / "out"))
    assert [row["voxels"] for row in table(results) if row["case"] == "case2"] == ["17"]


def test_accepted_and_edited_work_is_never_replaced(tmp_path, batch):
    batch()
    sp.Study(tmp_path / "out").accept("case1")
    sp.write(tmp_path / "out" / "case2_labels.nii.gz", sp.Volume(np.full(GRID.shape, 7, "u1"), GRID))
    (tmp_path / "out" / "results.csv").write_text("my notes")
    assert batch("--smoothness", 3, "--overwrite", "--format", "nrrd") == ["case3"]
    assert (sp.read(tmp_path / "out" / "case2_labels.nii.gz").data == 7).all()
    assert [path.name for path in tmp_path.glob("out/case3*")] == ["case3_labels.nrrd"]
    assert (tmp_path / "out" / "results.csv").read_text() == "my notes"
    rows = {row["case"]: (row["state"], row["id"]) for row in table(tmp_path / "out" / "results-2.csv")}
    assert rows == {"case1": ("accepted", "1"), "case2": ("edited", "7"), "case3": ("proposed", "1")}

    study = sp.Study(tmp_path / "out")
    with pytest.raises(sp.InputError, match="other work"):
        study.accept("case2", case(2)[1])
    study.accept("case2", case(2)[1], replacing=study.version("case2"))
    assert study.state("case2") == "accepted"


def test_a_case_accepted_while_it_is_computed_stays(tmp_path, prior_file, monkeypatch):
    study, propose = sp.Study(tmp_path / "out", write_cases(tmp_path / "in", [1])), sp.Study.propose
    monkeypatch.setattr(sp.Study, "propose", lambda *given: (study.accept("case1", case(9)[1]), propose(*given)))
    assert [done.state for done in sp.iter_segment_study(study, sp.read_prior(prior_file))] == ["accepted"]
    np.testing.assert_array_equal(study.labels("case1").data, case(9)[1].data)


def test_other_files_in_the_folder_are_left_alone(tmp_path, batch):
    write_cases(tmp_path / "out", [2], "case{}_labels.nii.gz", 1)
    assert batch(status=1) == ["case1", "case3"]
    np.testing.assert_array_equal(sp.read(tmp_path / "out" / "case2_labels.nii.gz").data, case(2)[1].data)
    assert batch("--overwrite") == ["case2"]
    assert len(batch(out="in")) == 3
    assert batch(out="in") == []


def test_a_result_never_replaces_an_input(tmp_path, batch):
    write_cases(tmp_path / "in", [2], "case{}_labels.nii.gz")
    assert "case2" not in batch("--overwrite", out="in", status=1)
    assert sp.read(tmp_path / "in" / "case2_labels.nii.gz").data.dtype == "f4"


def test_an_interruption_between_the_record_and_the_result(tmp_path, batch, monkeypatch):
    batch()
    with monkeypatch.context() as patch:
        patch.setattr(store, "publish", lambda *_: sys.exit(9))
        with pytest.raises(AssertionError):
            batch("--shape-weight", 0, "--smoothness", 30)
    assert len(batch("--shape-weight", 0, "--smoothness", 30)) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_killed_batch_resumes(tmp_path, batch, prior_file, how):
    write_cases(tmp_path / "in", range(4, 21))
    arguments = "segment", tmp_path / "in", "--prior", prior_file, "-o", tmp_path / "out"
    process = subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True)
    wait_for(lambda: len(list(tmp_path.glob("out/*.nii.gz"))) >= 3)
    process.send_signal(getattr(signal, how))
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    finished = len([sp.read(path) for path in tmp_path.glob("out/*.nii.gz")])
    assert len(batch()) == 20 - finished


def test_an_interrupt_within_a_finaliser_is_not_lost():
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def command():
        with Console():
            Interrupted()
            for _ in range(500):
                time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        command()


def test_an_interrupt_that_a_closing_file_swallows_ends_the_batch():
    class Interrupted(io.RawIOBase):
        @property
        def closed(self):
            signal.raise_signal(signal.SIGINT)

    def cases():
        for number in range(5):
            begun.append(number)
            if number == 1:
                Interrupted()
            yield number

    begun, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), Console() as console:
            list(console.counting(cases(), 5))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert begun == [0, 1]


def test_two_batches_can_share_a_folder(tmp_path, batch, prior_file):
    other = write_cases(tmp_path / "more", range(4, 12))
    commands = (
        [*COMMAND, "segment", source, "--prior", prior_file, "-o", tmp_path / "out"] for source in (other, other)
    )
    processes = list(map(subprocess.Popen, commands))
    batch()
    assert [process.wait() for process in processes] == [0, 0]
    study = sp.Study(tmp_path / "out")
    assert [study.state(name) for name in study.names] == ["proposed"] * 11


def test_a_cluster_loses_no_case_when_a_worker_dies(tmp_path, prior_file):
    inputs, contact, processes = write_cases(tmp_path / "in", range(24)), tmp_path / "scheduler.json", []

    def start(*arguments):
        processes.append(subprocess.Popen([sys.executable, *map(str, arguments)], cwd=tmp_path))

    try:
        local = (
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            contact,
        )
        start("-m", "dask", "scheduler", "--port", 0, *local)
        wait_for(contact.exists)
        for _ in range(2):
            start("-m", "dask", "worker", "--no-nanny", "--nthreads", 1, *local)
        with Client(scheduler_file=contact) as client:
            client.wait_for_workers(2, 120)
            start(
                *COMMAND[1:],
                "segment",
                inputs,
                "--prior",
                prior_file,
                "-o",
                "out",
                "--scheduler",
                client.scheduler.address,
            )
            wait_for(lambda: len(list(tmp_path.glob("out/*.nii.gz"))) >= 4)
            processes[1].kill()
            assert processes[-1].wait(200) == 0
            assert len(client.nthreads()) == 1
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert [row["state"] for row in table(tmp_path / "out" / "results.csv")] == ["proposed"] * 24
    expected = sp.segment(case(23)[0], sp.read_prior(prior_file)).labels.data
    np.testing.assert_array_equal(sp.read(tmp_path / "out" / "case23_labels.nii.gz").data, expected)


def test_a_batch_of_registrations(tmp_path):
    sp.write(tmp_path / "fixed.nrrd", case(0)[0])
    write_cases(tmp_path / "in", [1, 2])
    sp.write(tmp_path / "in" / "noise.nrrd", sp.Volume(np.random.default_rng(0).random(GRID.shape), GRID))
    arguments = (
        "register",
        tmp_path / "fixed.nrrd",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--transform",
        tmp_path / "t",
    )
    assert "noise: do not trust" in shell(*arguments, status=1)[1]
    carried = sp.read_transform(tmp_path / "t" / "case2_transform.nrrd").apply(case(2)[0])
    np.testing.assert_allclose(sp.read(tmp_path / "out" / "case2_registered.nrrd").data, carried.data, atol=1e-3)
    assert table(tmp_path / "out" / "results.csv")[0]["case"] == "noise"
    assert not any(one["computed"] for one in shell(*arguments, status=1)[0]["cases"])


def test_a_study_moves_with_or_without_its_images(tmp_path):
    sp.Study(tmp_path / "a" / "out", write_cases(tmp_path / "a" / "in", [1]))
    shutil.copytree(tmp_path / "a" / "out", tmp_path / "alone")
    assert sp.Study(tmp_path / "alone").image("case1").grid.matches(GRID)
    with pytest.raises(sp.InputError, match="another folder"):
        sp.Study(tmp_path / "alone", write_cases(tmp_path / "others", [1]))
    (tmp_path / "a").rename(tmp_path / "b")
    assert sp.Study(tmp_path / "b" / "out").image("case1").grid.matches(GRID)


def test_a_study_of_format_version_1_opens(tmp_path):
    shutil.copytree(SAVED / "study-1", tmp_path / "copy")
    study = sp.Study(tmp_path / "copy" / "results")
    assert [study.state(name) for name in study.names] == ["accepted", "edited", "proposed", "missing"]
    assert sp.dice(study.labels("case1"), case(1)[1])[1] == 1
    assert study.image("case4").grid.matches(GRID)
    index = study.folder / ".shapeprior" / "study.json"
    index.write_text(index.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(sp.InputError, match="newer"):
        sp.Study(study.folder)
