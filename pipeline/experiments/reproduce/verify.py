"""Rerunning the runs of exported files and of stores in memory, with a verdict for each."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath

from pipeline import stages
from pipeline.config import Config, Tracking
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import predicting
from pipeline.experiments.reproduce import consistency, recompute, run_checks, sweep_checks
from pipeline.experiments.sharing import archive, limits
from pipeline.reports.comparison import labels
from pipeline.runs import contents, run_files
from pipeline.runs.stored_run import JOB, PARENT, StoredRun, attempt_per_job
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import shortened
from pipeline.store import artifacts, loading, lookup, sqlite
from pipeline.store.store import Store, open_store


@dataclass(frozen=True)
class Submission:
    folder: Path  # the store's folder, or the one that the export is in
    runs: list[StoredRun]  # runs, sweeps and every attempt at a job, the oldest first
    load: Callable[[StoredRun], StoredRun]  # adds the curves, and the files that are checked
    own_data: Callable[[StoredRun, str], Path | None]  # the data that came with it, by stored path

    def places(self, run: StoredRun, path: str) -> list[Path]:
        """Where a run's data may be. If the submission brought its own, no other is looked at."""
        if (own := self.own_data(run, path)) and _is_data(own):
            return [own]
        stored = PureWindowsPath(path)
        found = [run_files.moved_with_store(run, path, self.folder), self.folder / stored.name]
        if not stored.drive.startswith("\\\\"):  # Windows would call the host of a network path
            found.append(Path(path))
        return [place for place in dict.fromkeys(found) if place and _is_data(place)]


def _is_data(path: Path) -> bool:
    """Pipes and devices are left out, because they could be read for ever."""
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 (Path's can raise)


@contextmanager
def opened(path: Path) -> Iterator[Submission]:
    """Nothing is written, except in the system's temporary folder."""
    if path.is_dir() or path.suffix == ".db":
        database = path / "mlflow.db" if path.is_dir() else path
        if not database.is_file():
            raise BadInput(f"There is no {database}. Name a store's folder, or exported files.")
        with open_store(Tracking(uri=sqlite.uri_of(database.resolve())), strict=True) as store:
            runs = list(lookup.recent(store, with_jobs=True))[::-1]
            yield Submission(
                store.folder, runs, partial(_load, store), partial(_data_in_store, store)
            )
        return
    temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with temporary as scratch, archive.reading(path) as file:
        head = file.load(file.ids[0])
        artifacts.write("", scratch, run_files.packed_among(head.files))
        yield Submission(
            folder=path.absolute().parent,
            runs=[file.get(run_id) for run_id in file.ids if file.holds(run_id)],
            load=lambda run: file.load(run.id),
            own_data=lambda _, stored: Path(scratch, run_files.packed_name(stored)),
        )


def _load(store: Store, run: StoredRun) -> StoredRun:
    names = sweep_checks.CHECKED_FILES if run.is_sweep else run_checks.CHECKED_FILES
    loaded = store.load(run, names)
    if not loaded.files:  # reading one raises the error that says where they should be
        store.read(run, min(names))
    limits.checked_size(loaded.files)
    return loaded


def _data_in_store(store: Store, run: StoredRun, path: str) -> Path | None:
    """A data file inside the store's folder, which was imported with the run or lies beside it."""
    moved = run_files.moved_with_store(run, path, store.folder)
    for own in (loading.packed_data(store, run, path), moved):
        if own and own.is_relative_to(store.folder) and _is_data(own):
            return own
    return None


IDENTICAL, DIFFERS, UNCHECKED = "identical", "differs", "can't be checked"
ON_PREDICTIONS = "judged on its predictions, as only our own learners promise the same bits"


@dataclass(frozen=True)
class Finding:
    """A row of the table that `verify` prints."""

    source: str  # the path, as it was given
    run: StoredRun | None  # None if the finding is about the whole file or store
    verdict: str = UNCHECKED
    reasons: Sequence[str] = ()
    tested_on: str = "test"

    @property
    def score(self) -> float | None:
        """The accuracy that the run claims."""
        return self.run.metrics.get("test/accuracy") if self.run and self.run.finished else None


def verify(names: Sequence[str]) -> Iterator[Finding]:
    """A finding for each run and job. A sweep or a file gets one only if it needs a remark."""
    memo = Memo()
    for name in dict.fromkeys(predicting.expanded(names)):
        try:
            with opened(Path(name).expanduser()) as submission:
                yield from _Verifier(name, submission, memo).findings()
        except Exception as error:  # whatever is wrong with one submission, the rest are checked
            yield _unchecked(Finding(name, None), error)


def _unchecked(finding: Finding, error: Exception) -> Finding:
    interrupts.check()  # some libraries wrap an interrupt in an error of their own
    return replace(finding, reasons=[describe(error)])


def _not_checked(things: Sequence[str]) -> list[str]:
    return [f"not checked: {thing}" for thing in things]


class _Verifier:
    def __init__(self, source: str, submission: Submission, memo: Memo) -> None:
        self.source, self.submission, self.memo = source, submission, memo
        self.done, self.total = 0, sum(not run.is_sweep for run in submission.runs)
        self.readable: set[str] = set()  # the ids of the runs whose files could be read
        self.predictions: dict[str, StoredPredictions] = {}  # of the jobs of the current sweep
        self.listener = progress.current()

    def findings(self) -> Iterator[Finding]:
        runs = self.submission.runs
        if not runs:
            raise BadInput("It holds no runs of Perceptron Lab.")
        attempts: dict[str, list[StoredRun]] = {run.id: [] for run in runs if run.is_sweep}
        for run in runs:
            attempts.get(run.tags.get(PARENT, ""), []).append(run)
        for run in runs:
            if run.is_sweep:
                yield from self._check_sweep(run, attempts[run.id])
            elif run.tags.get(PARENT) not in attempts:
                yield self._check_run(run)
            self.predictions.clear()

    def _check_sweep(self, sweep: StoredRun, attempts: list[StoredRun]) -> Iterator[Finding]:
        counting = {job.id for job in attempt_per_job(attempts).values()}
        jobs, verdicts = [job for job in attempts if job.finished or job.id in counting], set()
        for job in _ordered_by_data(jobs):
            of_job = self._check_run(job)
            verdicts.add(of_job.verdict)
            yield of_job
        finding = Finding(self.source, sweep)
        try:
            loaded = self.submission.load(sweep)
            if any(job.finished and job.id not in self.readable for job in attempts):
                raise BadInput("Not all of the sweep's jobs can be read.")
            if causes := sweep_checks.differences(loaded, attempts, self.predictions):
                yield replace(finding, verdict=DIFFERS, reasons=causes)
            elif verdicts == {IDENTICAL} and (claims := consistency.unchecked_claims(loaded)):
                yield replace(finding, verdict=IDENTICAL, reasons=_not_checked(claims))
        except Exception as error:
            yield _unchecked(finding, error)

    def _check_run(self, run: StoredRun) -> Finding:
        finding = Finding(self.source, run)
        try:
            finding = replace(finding, tested_on=run.tested_on)
            if not run.finished:
                raise BadInput(f"It is {run.status}, and has no result.")
            loaded = self.submission.load(run)
            self.readable.add(run.id)
            with suppress(ValueError):
                content = loaded.files.get(run_files.PREDICTIONS, b"")
                self.predictions[run.id] = StoredPredictions.from_bytes(content)
            with progress.listening(self._show_progress):
                return self._rerun(finding, loaded)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"{shortened(run.name)} in {self.source} was not checked, nor what comes after it."
            ) from None
        except Exception as error:
            return _unchecked(finding, error)
        finally:
            self.done += 1

    def _show_progress(self, task: str, done: float, total: float | None) -> None:
        """One bar covers all the runs of a submission, whichever stage they are in."""
        share = done / total if total and task == progress.TRAINING else 0
        if self.listener:
            self.listener(shortened(self.source), self.done + share, self.total)

    def _rerun(self, finding: Finding, old: StoredRun) -> Finding:
        config = self._config_with_data(old)
        proves = config.report.separability or bool(run_checks.PROOF.keys() & old.metrics)
        config, result = recompute.from_config(config, self.memo, separability=proves)
        new = contents.at_start(config, result.data) | contents.at_end(config, result)
        verdict = run_checks.compare(old, new, config, result)
        # The docs say that `verify` draws no plots, so it does not list their PCA variances.
        unchecked = [text for text in verdict.unchecked if text not in run_checks.PCA]
        remarks = [] if config.train.is_exact else [ON_PREDICTIONS]
        remarks += _not_checked([*unchecked, *consistency.unchecked_claims(old)])
        return replace(
            finding,
            verdict=DIFFERS if verdict.causes else IDENTICAL,
            # An old run may not have counted the rows that leak, so the rerun's count is shown.
            reasons=verdict.causes or [*remarks, *new.leak_warnings],
            tested_on=finding.tested_on if new.tested_on == "test" else new.tested_on,
        )

    def _config_with_data(self, run: StoredRun) -> Config:
        """Of several files that could be the run's data, it names the one that is, or the first."""
        plain = run_files.plain_config(run).get("dataset", {})
        paths = [plain.get(key.removeprefix("dataset.")) for key in labels.PATHS]
        places = {path: self.submission.places(run, path) for path in paths if path}
        for path in (path for path in places if not places[path]):
            raise BadInput(
                f"Its data, {shortened(labels.file_name(path))}, is not here. Put it in "
                f"{self.submission.folder}, or ask for an export made with --with-data."
            )

        def config(choice: int) -> Config:
            return run_files.config(run, lambda path: str(places[path][: choice + 1][-1]))

        for choice in range(max(map(len, places.values()), default=0)):
            with suppress(BadInput):
                if stages.load(config(choice), self.memo).sha256 == run.tags.get("data_sha256"):
                    return config(choice)
        return config(0)


def _ordered_by_data(jobs: Sequence[StoredRun]) -> list[StoredRun]:
    """Jobs on the same data follow one another, so that the data is prepared once."""
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: int(job.tags[JOB])):
        keys = (key for key in job.params if key.startswith(("dataset.", "features.")))
        groups[frozenset((key, job.params[key]) for key in keys)].append(job)
    return [job for group in groups.values() for job in group]
