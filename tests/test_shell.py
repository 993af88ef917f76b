import shlex
import signal
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.runtime import interrupts, shell


@given(st.text("a =,()[]'\"$\\é*~#&", min_size=1))
def test_a_posix_shell_reads_back_what_we_print(word):
    assert shlex.split(shell.quoted(word)) == [word]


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


def test_ctrl_break_interrupts_where_there_is_one(monkeypatch):
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGUSR1, raising=False)
    with pytest.raises(KeyboardInterrupt), interrupts.caught():
        signal.raise_signal(signal.SIGBREAK)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL
