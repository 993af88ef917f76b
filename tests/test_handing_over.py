"""What masking does to a description, and how long the names in an export may be."""

import zipfile

import pytest

from pipeline.experiments.sharing import limits, redaction
from pipeline.reports.text import description
from pipeline.runs.stored_run import DESCRIPTION, StoredRun
from tests.support import all_runs, client


@pytest.mark.parametrize("is_edited", [False, True])
def test_masking_changes_nothing_about_who_wrote_a_description(is_edited, perceptron):
    run = perceptron("report.plots=false", "report.model=false").id
    text = description.rewritten(
        client().get_run(run).data.tags[DESCRIPTION],
        lambda part: part.replace("</samp>", " hydra.launcher.account=physics</samp>"),
    )
    text = text.replace("Command", "I ran") if is_edited else text
    scrubbed = redaction.scrubbed(
        StoredRun(tags={DESCRIPTION: text}), redaction.private_words("", [])
    )
    assert "hydra.launcher.account=***</samp>" in scrubbed.tags[DESCRIPTION]
    assert bool(description.written_by_people(scrubbed.tags[DESCRIPTION])) == is_edited


@pytest.mark.parametrize("name", ["x" * 256, "é" * 128 + "/a"], ids=["ascii", "bytes"])
def test_a_name_that_no_file_can_have_is_refused_before_the_import(name, perceptron):
    run = perceptron("report.plots=false", "report.model=false").id
    perceptron("export", run, "run.zip")
    with zipfile.ZipFile("run.zip", "a") as archive:
        archive.writestr(f"runs/{run}/files/{name}", "")
    assert "too long" in perceptron("import", "run.zip", status=2).err
    assert len(all_runs()) == 1


def test_the_longest_name_of_a_file_is_allowed():
    assert limits.check_names(["a/" + "x" * 255]) is None
