"""The generated reference is up to date, and the help's examples are real."""

import runpy
import shlex

import pytest

from pipeline import commands
from pipeline.config.keys import Section
from tests.support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "make_reference.py"))


def test_the_reference_is_up_to_date():
    for path, text in SCRIPT["pages"]().items():
        assert path.read_text("utf-8") == text, "Run: .venv/bin/python scripts/make_reference.py"


def test_a_key_without_a_meaning_is_refused():
    with pytest.raises(LookupError, match=r"Toy\.unexplained needs a docstring"):
        SCRIPT["meaning"](Toy, "unexplained")


class Toy(Section):
    unexplained: int
    explained: int
    """This docstring belongs only to the field above it."""


@pytest.mark.parametrize("name", commands.SUBCOMMANDS)
def test_the_main_help_lists_each_subcommand(name):
    assert f"perceptron {name} " in (ROOT / "conf" / "config.yaml").read_text("utf-8")


@pytest.mark.parametrize("name", commands.SUBCOMMANDS)
def test_the_examples_have_only_real_flags(name):
    for example in commands.examples_of(name):
        words = shlex.split(example.partition(" > ")[0])[2:]
        _, unknown = commands.parser_of(name).parse_known_args(words)
        assert [word for word in unknown if "=" not in word] == []
