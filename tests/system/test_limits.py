"""A disk that really fills (this needs root), a large sweep, and memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    PERCEPTRON,
    QUICK,
    SAMPLE,
    all_runs,
    artifacts,
    count,
    in_a_process,
    needs_shared,
    sql,
    weights_by_job,
)

pytestmark = pytest.mark.system


@pytest.fixture
def small_disk(folder, monkeypatch, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", folder], check=True)
    os.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield
    subprocess.run(["umount", "--lazy", folder], check=True)


def leave_room(kilobytes):
    disk = os.statvfs(".")
    Path("ballast").write_bytes(bytes(disk.f_bavail * disk.f_frsize - 1024 * kilobytes))


@pytest.mark.parametrize("kilobytes", [0, 60, 250, 500])
def test_a_full_disk_fails_the_run_and_spares_earlier_ones(kilobytes, small_disk):
    earlier = in_a_process(*QUICK).id
    leave_room(kilobytes)
    said = subprocess.run([*PERCEPTRON, "dataset=mnist", SAMPLE], capture_output=True, text=True)
    assert said.returncode in (1, 2) and "Traceback" not in said.stderr
    assert "disk is full" in said.stderr or "No space left" in said.stderr, said.stderr
    Path("ballast").unlink()
    assert count("FINISHED") == 1 and sql("PRAGMA integrity_check") == [("ok",)]
    assert "RUNNING" not in in_a_process("runs").out
    assert "identical" in in_a_process("rerun", earlier).out


def test_a_sweep_that_filled_the_disk_can_be_resumed(small_disk):
    in_a_process(*QUICK)
    leave_room(2000)
    assert "perceptron resume" in in_a_process("-m", "seed=range(16)", status=1).err
    Path("ballast").unlink()
    sweep = in_a_process("resume", "last").id
    assert len(weights_by_job(sweep)) == 16
    for job in all_runs("attributes.status = 'FINISHED' and tags.`perceptron.kind` = 'job'"):
        assert (artifacts(job.info.run_id) / "pca.png").read_bytes().endswith(b"IEND\xaeB`\x82")


def test_a_sweep_of_1200_runs():
    words = ("-m", "train=lesson,classic", "seed=range(600)", "report.plots=false")
    sweep = in_a_process(*words, "hydra/launcher=joblib").id
    assert len(weights_by_job(sweep)) == 1200 and count("FINISHED") == 1201
    assert [row["n"] for row in json.loads(in_a_process("compare", "--format", "json").out)] == [
        600,
        600,
    ]


@needs_shared
def test_ten_digits_fit_in_800_mb():
    """Asked of a small process, because a child's peak starts at its parent's."""
    code = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    code += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    said = subprocess.check_output([sys.executable, "-c", code, *PERCEPTRON, "dataset=mnist"])
    assert int(said.split()[-1]) * 1024 < 800e6
