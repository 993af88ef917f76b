"""The docs' commands run, page by page, and their links and keys are real."""

import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.support import ROOT, SAMPLE

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def with_blocks(language):
    pages = [page for page in PAGES if f"```{language}" in page.read_text("utf-8")]
    quick = {"README.md": ()}
    marked = [pytest.param(page, marks=quick.get(page.name, pytest.mark.system)) for page in pages]
    return pytest.mark.parametrize("page", marked, ids=name_of)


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


def prose(page):
    """Returns the page without its code blocks."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def links(page):
    """Returns the file and the anchor, which may be empty, of each link within the project."""
    found = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)', prose(page))
    return [(page.parent / file if file else page, anchor) for file, anchor in found]


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings. It numbers those that repeat."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    titles = [re.sub(r"\]\(.*?\)", "", title) for title in titles]
    names = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_headings(page):
    to_headings = [(file, anchor) for file, anchor in links(page) if anchor and file.exists()]
    assert [f"{file.name}#{to}" for file, to in to_headings if to not in anchors(file)] == []


def test_every_picture_is_shown():
    shown = {file.resolve() for page in PAGES for file, _ in links(page)}
    assert set((ROOT / "docs" / "images").resolve().rglob("*.*")) - shown == set()
