"""The docs' commands run, page by page, and their links and keys are real."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, SAMPLE

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def with_blocks(language):
    pages = [page for page in PAGES if f"```{language}" in page.read_text("utf-8")]
    quick = {"README.md": ()}
    marked = [pytest.param(page, marks=quick.get(page.name, pytest.mark.system)) for page in pages]
    return pytest.mark.parametrize("page", marked, ids=lambda page: page.name)


@with_blocks("console")
def test_commands_run(page, perceptron):
    shutil.copytree(ROOT / "examples", "examples")
    lines = re.findall(r"^\$ perceptron(.*)", page.read_text("utf-8"), re.MULTILINE)
    for words in map(shlex.split, lines):
        trains = not words or "=" in words[0] or words[0] in ("-m", "--plugin")
        fewer = ["report.plots=false"] * ("+experiment=all_pairs" in words)
        assert perceptron(*words, *[SAMPLE, *fewer] * trains).out


@with_blocks("python")
def test_python_runs(page, perceptron):
    shutil.copytree(ROOT / "examples", "examples")
    code = "".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)', page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
