"""The ids by which runs name one another.

MLflow gives an imported run a new id. An export always names runs by the ids that they had first,
and a store names them by its own.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from pipeline.runs.run_files import PLAN, SUMMARY_CSV, SUMMARY_MARKDOWN
from pipeline.runs.stored_run import DESCRIPTION, IMPORTED, PARENT, RERUN_OF, RUN_ID, StoredRun

TAGS_WITH_IDS = (PARENT, RERUN_OF, DESCRIPTION)
FILES_WITH_IDS = (PLAN, SUMMARY_CSV, SUMMARY_MARKDOWN)


class IdMap:
    """Which id to write in the place of which."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._ids: dict[str, str] = {}
        for old, new in pairs:
            self.add(old, new)

    def add(self, old: str, new: str) -> None:
        self._ids |= {old: new, old[:8]: new[:8]}

    def applied_to(self, run: StoredRun) -> StoredRun:
        tags = {key: self._text(run.tags[key]) for key in TAGS_WITH_IDS if key in run.tags}
        files = {  # Latin-1 gives back any bytes as they were
            name: self._text(run.files[name].decode("latin-1")).encode("latin-1")
            for name in FILES_WITH_IDS
            if name in run.files
        }
        return replace(run, tags=run.tags | tags, files=run.files | files)

    def _text(self, text: str) -> str:
        return re.sub(RUN_ID, lambda found: self._ids.get(found[0], found[0]), text)


def first_id(run: StoredRun) -> str:
    return run.tags.get(IMPORTED, run.id)


def to_first_ids(imported: Iterable[StoredRun]) -> IdMap:
    return IdMap((run.id, first_id(run)) for run in imported)


def to_local_ids(imported: Iterable[StoredRun]) -> IdMap:
    return IdMap((first_id(run), run.id) for run in imported)
