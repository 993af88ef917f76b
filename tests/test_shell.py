import errno
import os
import shlex
import signal
import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cli import main
from pipeline.runtime import interrupts, shell
from tests.support import PERCEPTRON, POSIX, QUICK


@given(st.text("a =,()[]'\"$\\é*~#&", min_size=1))
def test_a_posix_shell_reads_back_what_we_print(word):
    with mock.patch("sys.platform", "linux"):
        printed = shell.quoted(word)
    assert shlex.split(printed) == [word]


@pytest.mark.parametrize(
    ("word", "printed"),
    [
        ("seed=range(5)", '"seed=range(5)"'),
        (r"tracking.uri=C:\my runs\a.db", r'"tracking.uri=C:\my runs\a.db"'),
        ("hydra.sweep.dir=D:\\out\\", r'"hydra.sweep.dir=D:\out\\"'),
        ("a=${seed}&b", '"a=${seed}&b"'),
    ],
)
def test_cmd_gets_double_quotes(word, printed, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell.quoted(word) == printed


def test_a_file_whose_name_has_quotes_keeps_them(folder):
    (folder / "'a'").touch()
    assert shell.unquoted(["'a'", "'b'", "'tis"]) == ["'a'", "b", "'tis"]


@POSIX
def test_ctrl_break_interrupts_where_there_is_one(monkeypatch):
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGUSR1, raising=False)
    with pytest.raises(KeyboardInterrupt), interrupts.caught():
        signal.raise_signal(signal.SIGBREAK)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


@pytest.mark.parametrize(("system", "code"), [("linux", errno.EPIPE), ("win32", errno.EINVAL)])
def test_a_closed_pipe_ends_it_quietly(system, code, perceptron, monkeypatch, capfd):
    def refuse(_):
        monkeypatch.setattr(sys, "platform", system)
        raise OSError(code, os.strerror(code))

    perceptron(*QUICK)
    with open("out", "w", encoding="utf-8") as out, monkeypatch.context() as patch:  # noqa: PTH123
        patch.setattr(out, "write", refuse)
        patch.setattr(sys, "stdout", out)
        status = main(["runs", "--format", "csv"])
    monkeypatch.undo()
    assert (status, capfd.readouterr().err) == (141, "")


def test_a_file_gets_utf_8_under_any_code_page(perceptron, folder):
    lines = [f"{n + 0.5},{'猫' if n % 2 else '犬'}" for n in range(20)]
    (folder / "pets.csv").write_text("\n".join(["size,label", *lines]), "utf-8")
    perceptron("dataset=file", "dataset.path=pets.csv", *QUICK)
    words, windows = [*PERCEPTRON, "predict", "last", "pets.csv"], {"PYTHONIOENCODING": "cp1252"}
    out = subprocess.check_output(words, env=os.environ | windows).decode()
    assert "猫" in out or "犬" in out


def test_an_error_is_utf_8_in_a_file_too():
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    said = subprocess.run([*PERCEPTRON, "é猫"], capture_output=True, env=windows)
    assert "é猫" in said.stderr.decode()


def test_an_output_folder_is_taken_as_typed(perceptron, folder):
    perceptron(*QUICK, "hydra.run.dir=José (1)/${seed}")
    assert (folder / "José (1)/0/weights.npz").exists()
