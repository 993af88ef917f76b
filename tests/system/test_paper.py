"""The LaTeX compiles with every engine and fits the page."""

import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline.reports.text import latex
from tests.reports.made_up import table
from tests.reports.test_ranks import ahead, on_files
from tests.support import ROOT, SHARED, needs_shared

pytestmark = pytest.mark.system

LEARNERS = ["averaged", "kernel", "SVC", "KNeighborsClassifier", "LogisticRegression", "MLPMaxWWW"]


def compiled(body, engine="pdflatex", preamble=r"\documentclass{article}"):
    """Returns the PDF's text, after checking that nothing is too wide or too high."""
    assert shutil.which(engine), f"{engine} is not installed"
    Path("paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}", "utf-8")
    done = subprocess.run([engine, "-interaction=nonstopmode", "paper.tex"], capture_output=True)
    log = Path("paper.log").read_text("utf-8", "replace")
    assert done.returncode == 0, log
    assert [line for line in log.splitlines() if "Overfull" in line or "too large" in line] == []
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], capture_output=True).stdout
    return text.decode()


def sweep(files, learners):
    """Returns a comparison with two seeds, clear winners, and examples seen that differ."""
    scores = ahead(len(files), len(learners)) - 0.1 * (np.arange(len(learners)) > 0)
    jobs = []
    for number, run in enumerate(on_files(scores, lambda n: {"dataset.path": files[n]})):
        metrics = run.metrics | {"train/examples_seen": 1_000_000 + number}
        for seed in "01":
            params = {"train.name": learners[number % len(learners)], "seed": seed}
            jobs.append(replace(run, params=run.params | params, metrics=metrics))
    return table(jobs)


@pytest.mark.parametrize(("datasets", "configs"), [(5, 6), (8, 4), (1, 6), (40, 2)])
@pytest.mark.parametrize("digits", [2, 4])
def test_the_table_fits_the_page(datasets, configs, digits):
    files = [f"banknote_authentication{n}.csv" for n in range(datasets)]
    text = latex.of(replace(sweep(files, LEARNERS[:configs]), digits=digits))
    assert f"{0.9:.{digits}f}" in compiled(text)
    assert text.count("MLP") - text.partition(r"\begin{table}")[0].count("MLP") <= 1


@pytest.mark.parametrize("points", [11, 12])
def test_the_table_fits_a_document_with_larger_type(points):
    text = latex.of(sweep([f"winequality-red{n}.csv" for n in range(5)], LEARNERS))
    assert "0.9000" in compiled(text, preamble=rf"\documentclass[{points}pt]{{article}}")


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex", "lualatex"])
def test_any_name_compiles(engine):
    files = ["α_β.csv", "鸢尾花.csv", "données_ąþ.csv", "[50%_#&~^$]{.csv", "данные😀.csv"]
    assert "α" in compiled(latex.of(sweep(files, ["Ω", "*"])), engine)


def test_chinese_is_printed_if_the_document_has_a_font_for_it():
    preamble = r"\documentclass{article}\usepackage{fontspec}\setmainfont{Noto Serif CJK SC}"
    text = latex.of(sweep(["鸢尾花.csv", "葡萄酒.csv"], LEARNERS[:2]))
    assert "鸢尾花" in compiled(text, "xelatex", preamble)


@needs_shared
def test_the_guide_goes_from_eight_public_tables_to_a_pdf(perceptron):
    shutil.copytree(SHARED / "tables", ".", dirs_exist_ok=True)
    guide = (ROOT / "docs/guides/paper.md").read_text("utf-8")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).replace("\\\n", "")
    for command in re.findall(r"^perceptron (.*)", blocks, re.MULTILINE):
        words, _, file = command.partition(" > ")
        said = perceptron(*shlex.split(words)).out
        if file:
            Path(file).write_text(said, "utf-8")
    preamble, body = re.search(
        r"```latex\n(.*)\\begin{document}(.*)\\end{document}", guide, re.S
    ).groups()
    text = compiled(body, preamble=preamble)
    rows = json.loads(perceptron("compare", "paper", "--format", "json").out)
    assert len(rows) == 32
    assert [
        row for row in rows if f"{row['test/' + row['metric'] + '_mean']:.3f}" not in text
    ] == []
    for rank in {f"{row['mean_rank']:.2f}" for row in rows}:
        assert text.count(rank) >= 2  # in the table, and in the diagram
