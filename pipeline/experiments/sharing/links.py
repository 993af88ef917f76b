"""The ids by which runs name one another.

MLflow gives an imported run a new id. An export always speaks of runs by the ids that they had
first, and a store by its own.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from pipeline.runs.stored_run import IMPORTED, PARENT, RERUN_OF, StoredRun
from pipeline.store import lookup
from pipeline.store.copying import Whole
from pipeline.store.loading import PLAN
from pipeline.store.store import Store

DESCRIPTION = "mlflow.note.content"
TAGS = (PARENT, RERUN_OF, DESCRIPTION)
FILES = (PLAN, "summary.csv", "summary.md")
# Whole, or as people are shown it. The digits of a fraction are none.
ID = re.compile(r"(?<![\w.])(?:[0-9a-f]{32}|[0-9a-f]{8})(?!\w)")
PAGE = re.compile(r"#/experiments/\w+(/runs/([0-9a-f]{32}))?")


class Links:
    """Which id to write in the place of which."""

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}
        self._experiments: dict[str, str] = {}  # by the new id

    def add(self, old_id: str, new: StoredRun) -> None:
        self._ids |= {old_id: new.id, old_id[:8]: new.id[:8]}
        self._experiments[new.id] = new.experiment_id

    def tags(self, tags: Mapping[str, str], experiment_id: str) -> dict[str, str]:
        """Those that hold links, of a run in that experiment."""

        def page(link: re.Match[str]) -> str:
            return f"#/experiments/{self._experiments.get(link[2], experiment_id)}{link[1] or ''}"

        return {key: PAGE.sub(page, self._text(tags[key])) for key in TAGS if key in tags}

    def file(self, content: bytes) -> bytes:
        return self._text(content.decode("latin-1")).encode("latin-1")  # any bytes come back

    def followed(self, whole: Whole, experiment_id: str) -> Whole:
        tags, files = whole.record.tags, whole.contents.files
        changed = {name: self.file(files[name]) for name in FILES if name in files}
        return whole.with_tags(tags | self.tags(tags, experiment_id)).with_files(files | changed)

    def _text(self, text: str) -> str:
        return ID.sub(lambda found: self._ids.get(found[0], found[0]), text)


def first_id(run: StoredRun) -> str:
    return run.tags.get(IMPORTED, run.id)


def imported(store: Store) -> list[StoredRun]:
    """In all of its experiments, the oldest first."""
    everywhere = lookup.experiments(store, everywhere=True)
    return list(store.search(everywhere, [f"tags.`{IMPORTED}` != ''"]))[::-1]


def outward(runs: list[StoredRun]) -> Links:
    """From the ids that these imported runs have here to their first."""
    links = Links()
    for run in runs:
        links.add(run.id, replace(run, id=first_id(run)))
    return links


def inward(runs: list[StoredRun]) -> Links:
    links = Links()
    for run in runs:
        links.add(first_id(run), run)
    return links
