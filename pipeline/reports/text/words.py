"""The sections of a run's summary that only a run on free text has."""

from collections import defaultdict

from pipeline.runs import text_files
from pipeline.runs.stored_run import StoredRun
from pipeline.runs.text_files import MISTAKES, WORDS
from pipeline.runtime.text import counted, shortened

FILES = (WORDS, MISTAKES)
HEAVIEST, WORST = "Words", "Mistakes"  # the headings
FEW_CLASSES = 10


def sections(run: StoredRun) -> dict[str, list[str]]:
    """Returns the terms that weigh most for the first few classes, and the worst mistakes."""
    by_class = heaviest(run)
    if more := by_class[FEW_CLASSES:]:
        rest = f"and {counted(len(more), 'more class')}: perceptron show {run.id[:8]}"
        by_class[FEW_CLASSES:] = [rest]
    worst = [
        f"{shortened(true)}, taken for {shortened(predicted)}: {shortened(text, 160)}"
        for true, predicted, text in text_files.rows(run, MISTAKES)[:5]
    ]
    return {HEAVIEST: by_class, WORST: worst}


def without_quotes(sections: dict[str, list[str]]) -> dict[str, list[str]]:
    """Returns a summary's sections without the user's texts, for what travels in every export."""
    return sections | {WORST: [f"The worst are in {MISTAKES}."]} if WORST in sections else sections


def heaviest(run: StoredRun) -> list[str]:
    """Returns a line for each class. Commas can be terms, so a dot parts the terms."""
    terms = defaultdict(list)
    for name, term, _ in text_files.rows(run, WORDS):
        terms[name].append(shortened(term))
    count = 10 if len(terms) <= FEW_CLASSES else 5
    return [f"{shortened(name)}: {' · '.join(found[:count])}" for name, found in terms.items()]
