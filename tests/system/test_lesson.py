"""The lesson's notebook runs in a real kernel, with no download, and what its text says is true."""

import json
import re

import pytest

from tests.support import ROOT

LESSON = ROOT / "examples" / "lesson.ipynb"
CELLS = json.loads(LESSON.read_text("utf-8"))["cells"]
CLAIMS = """
assert round(40 * (1 - tumours.metrics["train/accuracy"])) == 3
assert w.tolist() == gate.model.weights[0].tolist()
assert gate.metrics["train/accuracy"] == 1
assert xor.steps()["w"].iloc[15] == xor.steps()["w"].iloc[19]
assert xor.metrics["data/separable"] == 0
assert curved.metrics["train/accuracy"] == 1
assert easy.metrics["train/updates"] < 10
assert easy.metrics["test/accuracy"] > 0.98
assert 0.17 < hard.metrics["data/pca_variance_1"] + hard.metrics["data/pca_variance_2"] < 0.25
assert hard.metrics["data/separable"] == 1
assert set(sweep.jobs["status"]) == {"FINISHED"}
"""


def test_it_is_stored_without_outputs():
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in CELLS)


def test_its_links_lead_somewhere():
    links = re.findall(r"\]\((.*?)\)", "".join(line for cell in CELLS for line in cell["source"]))
    assert [link for link in links if not (LESSON.parent / link).exists()] == []


@pytest.mark.system
def test_it_runs_offline_and_shows_its_figures(folder, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("PERCEPTRON_DATA_DIR", str(folder / "no data"))
    notebook = nbformat.read(LESSON, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS))
    NotebookClient(notebook, timeout=600).execute()

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:
        if ".figure(" in cell.source:
            assert "image/png" in cell.outputs[-1].data, cell.source
    outputs = [output for cell in code for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert "identical" in "".join(output.get("text", "") for output in code[-2].outputs)
