"""A run, or a sweep with its jobs, as one file to hand over."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config.file import File
from pipeline.experiments import finding
from pipeline.experiments.sharing import archive, limits, links, redaction
from pipeline.reports.comparison import labels
from pipeline.runs import run_files, text_files
from pipeline.runs.stored_run import IMPORTING, JOB, KIND, PARENT, StoredRun
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import shortened
from pipeline.store import loading, lookup
from pipeline.store.store import Store


@dataclass(frozen=True)
class Exported:
    run: StoredRun
    jobs: int
    data: list[str]  # the names of the user's files that it was trained on, packed or not
    loaders: list[str]  # the plugin's functions that gave its data, which can't be packed
    has_text: bool  # it was trained on free text
    modules: list[str]  # the user's modules that it holds, beside the plugin


def export(store: Store, word: str, path: Path, with_data: bool = False) -> Exported:
    head = finding.find(store, word)
    jobs = lookup.attempts(store, head) if head.is_sweep else []
    family = [head, *sorted(jobs, key=lambda job: (int(job.tags[JOB]), job.started))]
    if head.status == "RUNNING":
        raise BadInput(f"{head.id[:8]} is still running. Export it when it has ended.")
    if any(IMPORTING in run.tags for run in family):
        raise BadInput(f"The import of {head.id[:8]} was interrupted. Import its file again.")
    imported = lookup.imported(store)
    _check_target(store, path, imported)
    data = _data(store, family) if with_data else {}
    first_ids = links.to_first_ids(imported)
    private = redaction.private_words(store.uri, loading.with_earlier_commands(store, family))
    modules: set[str] = set()
    with archive.writing(path, [links.first_id(run) for run in family]) as add:
        for done, run in enumerate(family):
            progress.report("Exporting", done, len(family))
            with store.guarded():
                loaded = store.load(run)
                _check_complete(store, loaded)
            modules.update(run_files.plugin_modules(loaded))
            exported = as_exported(redaction.scrubbed(loaded, private), first_ids, run is head)
            files = _own_files(exported, with_data) | (data if run is head else {})
            add(replace(exported, files=files))
    paths = {run.params.get(key, "null") for run in family for key in labels.PATHS} - {"null"}
    names = sorted(map(labels.file_name, paths))
    if _of_source(family, "python"):
        names.append("the rows of data=")
    loaders = sorted({run.params["dataset.loader"] for run in _of_source(family, "plugin")})
    has_text = any(run.params.get("dataset.text", "[]") != "[]" for run in family)
    count = len({job.tags[JOB] for job in jobs})
    return Exported(head, count, names, loaders, has_text, sorted(modules))


def _of_source(family: Sequence[StoredRun], name: str) -> list[StoredRun]:
    return [run for run in family if run.params.get("dataset.name") == name]


def as_exported(run: StoredRun, first_ids: links.IdMap, is_head: bool) -> StoredRun:
    """Returns the run as any store would export it. A job without its sweep becomes a run."""
    tags = {key: value for key, value in run.tags.items() if key not in archive.LOCAL_TAGS}
    if is_head and not run.is_sweep:
        tags = {key: tags[key] for key in tags if key not in (PARENT, JOB)} | {KIND: "run"}
    status = run.stored_status if run.stored_status in ("FINISHED", "FAILED") else "KILLED"
    return first_ids.applied_to(
        replace(run, id=links.first_id(run), tags=tags, stored_status=status)
    )


def _own_files(run: StoredRun, with_data: bool) -> dict[str, bytes]:
    files, private = {}, () if with_data else text_files.QUOTING
    for name, content in run.files.items():
        if limits.is_mlflow_model_file(name):
            progress.tell(f"Left out {shortened(name)}: MLflow could run it as a model.")
        elif not name.startswith(run_files.PACKED) and name not in private:
            files[name] = content
    return files


def _check_complete(store: Store, run: StoredRun) -> None:
    guaranteed = {run_files.PLAN} if run.is_sweep else run.format.files - {run_files.PLUGIN_COPY}
    for name in sorted(guaranteed - run.files.keys()) if run.finished else ():
        store.read(run, name)  # this raises the error that says where the file should be


def _check_target(store: Store, path: Path, imported: Sequence[StoredRun]) -> None:
    """An existing file may be replaced only if it could be exported again from this store."""
    if path.suffix.lower() != ".zip":
        raise BadInput(f"An export is a ZIP file, so end its name with .zip, not {path.name}.")
    if not os.path.lexists(path):
        return
    with suppress(BadInput), archive.reading(path) as old:
        if old.ids[0] in map(links.first_id, imported) or lookup.by_id(store, old.ids[0]):
            return
    raise BadInput(f"{path} exists, and is no export of a run in this store. Choose another name.")


def _data(store: Store, family: Sequence[StoredRun]) -> dict[str, bytes]:
    """Returns the data files to pack. Each is checked, as a stored config could name any file."""
    from pipeline import stages

    on_files, on_passed = _of_source(family, "file"), _of_source(family, "python")
    distinct = {tuple(map(run.params.get, labels.PATHS)): run for run in on_files}
    by_digest = {run.params["dataset.sha256"]: run for run in on_passed}
    found = run_files.passed_files(loading.config(store, run) for run in by_digest.values())
    memo = Memo()
    for paths, run in distinct.items():
        config = loading.config(store, run)
        assert isinstance(config.dataset, File)
        if stages.split(config, memo).sha256 != run.tags.get("data_sha256"):
            raise BadInput(
                f"{config.dataset.path} is no longer the data of run {run.id[:8]}. Put the old "
                "file back, or leave out --with-data."
            )
        for then, now in zip(paths, (config.dataset.path, config.dataset.test_path), strict=True):
            if then and now:
                found |= _packed(run_files.packed_name(then), Path(now))
    return found


def _packed(name: str, path: Path) -> dict[str, bytes]:
    if path.is_dir():  # only its IDX files are part of the data
        parts = (part for part in path.glob("[!.]*") if part.name.endswith(("ubyte", "ubyte.gz")))
        return {f"{name}/{part.name}": part.read_bytes() for part in parts if part.is_file()}
    return {name: path.read_bytes()}
