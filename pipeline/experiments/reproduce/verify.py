"""Rerunning other people's runs in memory, with a verdict for each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import predicting
from pipeline.experiments.reproduce import run_checks, submissions, sweep_checks
from pipeline.experiments.reproduce.submissions import Family, Submission
from pipeline.model import Model
from pipeline.reports.comparison import labels
from pipeline.runs import contents
from pipeline.runs.contents import PREDICTIONS, Contents
from pipeline.runs.stored_run import JOB, StoredRun
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import shortened
from pipeline.store import loading

IDENTICAL, DIFFERS, UNCHECKED = "identical", "differs", "can't be checked"
ON_PREDICTIONS = "judged on its predictions, as only our own learners promise the same bits"
PROVEN = ("data/separable", "data/max_margin", "data/mistake_bound")


@dataclass(frozen=True)
class Finding:
    source: str  # the path, as it was given
    run: StoredRun | None  # None if the finding is of the whole file or store
    verdict: str = UNCHECKED
    reasons: Sequence[str] = ()
    tested_on: str = "test"

    @property
    def score(self) -> float | None:
        """The accuracy that the run claims."""
        return self.run.metrics.get("test/accuracy") if self.run and self.run.finished else None


def verify(names: Sequence[str]) -> Iterator[Finding]:
    """A finding for each run and job. A sweep or a file has its own only if something is amiss."""
    memo = Memo()
    for name in dict.fromkeys(predicting.expanded(names)):
        try:
            with submissions.opened(Path(name).expanduser()) as submission:
                yield from _Verifier(name, submission, memo).findings()
        except Exception as error:  # whatever is wrong with one, the rest are checked
            yield _unchecked(Finding(name, None), error)


def _unchecked(finding: Finding, error: Exception) -> Finding:
    interrupts.check()  # libraries rewrap an interrupt
    return replace(finding, reasons=[describe(error)])


class _Verifier:
    def __init__(self, source: str, submission: Submission, memo: Memo) -> None:
        self.source, self.submission, self.memo = source, submission, memo
        self.done = self.total = 0
        self.opened: set[str] = set()  # the runs whose files could be read
        self.listener = progress.current()

    def findings(self) -> Iterator[Finding]:
        families = self.submission.families()
        if not families:
            raise BadInput("It holds no runs of Perceptron Lab.")
        self.total = sum(len(family.jobs) or 1 for family in families)
        for family in families:
            if family.head.is_sweep:
                yield from self._of_sweep(family)
            else:
                yield self._of_run(family.head, {})

    def _of_sweep(self, family: Family) -> Iterator[Finding]:
        sweep, attempts = family
        latest = {job.id for job in sweep_checks.by_place(attempts).values()}
        held: dict[str, StoredPredictions] = {}
        for job in _by_data([job for job in attempts if job.finished or job.id in latest]):
            yield self._of_run(job, held)
        finding = Finding(self.source, sweep)
        try:
            files = self.submission.contents(sweep).files
            if any(job.finished and job.id not in self.opened for job in attempts):
                raise BadInput("Not all of the sweep's jobs can be read.")
            causes = sweep_checks.differences(sweep, attempts, files, held)
        except Exception as error:
            yield _unchecked(finding, error)
        else:
            if causes:
                yield replace(finding, verdict=DIFFERS, reasons=causes)

    def _of_run(self, run: StoredRun, held: dict[str, StoredPredictions]) -> Finding:
        """Its stored predictions are added to `held`, for its sweep's summary."""
        finding = Finding(self.source, run)
        try:
            finding = replace(finding, tested_on=run.tested_on)
            if not run.finished:
                raise BadInput(f"It is {run.status}, and has no result.")
            found = self.submission.contents(run)
            self.opened.add(run.id)
            with suppress(ValueError):
                held[run.id] = StoredPredictions.from_bytes(found.files.get(PREDICTIONS, b""))
            with progress.listening(self._moving):
                return self._judged(finding, self._claim(run, found))
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"{shortened(run.name)} in {self.source} was not checked, nor what comes after it."
            ) from None
        except Exception as error:
            return _unchecked(finding, error)
        finally:
            self.done += 1

    def _moving(self, task: str, done: float, total: float | None) -> None:
        """One bar for all the runs of a submission, whichever stage they are in."""
        share = done / total if total and task == progress.TRAINING else 0
        if self.listener:
            self.listener(shortened(self.source), self.done + share, self.total)

    def _claim(self, run: StoredRun, found: Contents) -> run_checks.Claim:
        """Of several files that could be its data, with the one that is, or else the first."""
        first = self._config(run, found, 0)
        paths = [run.params[key] for key in labels.PATHS if run.params.get(key, "null") != "null"]
        choices = max((len(self.submission.places(run, path)) for path in paths), default=0)
        for choice in range(choices):
            config = self._config(run, found, choice) if choice else first
            with suppress(BadInput):
                if stages.load(config, self.memo).sha256 == run.tags.get("data_sha256"):
                    return run_checks.Claim(run, config, found)
        return run_checks.Claim(run, first, found)

    def _config(self, run: StoredRun, found: Contents, choice: int) -> Config:
        lost = []

        def locate(path: str) -> str:
            places = self.submission.places(run, path)
            if not places:
                lost.append(shortened(labels.file_name(path)))
                return ""
            return str(places[min(choice, len(places) - 1)])

        def sound_weights() -> bytes | None:
            with suppress(ValueError):
                Model.from_bytes(found.files.get(loading.WEIGHTS, b""))
                return found.files[loading.WEIGHTS]
            return None

        content = found.files.get(loading.CONFIG, b"")
        config = loading.config_from(
            content, run.tags, f"Its {loading.CONFIG}", sound_weights, locate
        )
        if lost:
            raise BadInput(
                f"Its data, {lost[0]}, is not here. Put it in {self.submission.folder}, or ask "
                "for an export made with --with-data."
            )
        return config

    def _judged(self, finding: Finding, claim: run_checks.Claim) -> Finding:
        report = claim.config.report
        proves = report.separability or any(name in claim.record.metrics for name in PROVEN)
        lean = {"plots": False, "model": False, "replay": False, "separability": proves}
        config = claim.config.model_copy(update={"report": report.model_copy(update=lean)})
        start = contents.at_start(config, stages.load(config, self.memo))
        result = stages.run(config, self.memo)
        interrupts.check()
        causes = run_checks.differences(
            claim, config, result, start | contents.at_end(config, result)
        )
        now = replace(claim.record, tags=start.tags)  # a run of format 1 did not count its leaks
        remarks = [] if config.train.is_exact else [ON_PREDICTIONS]
        return replace(
            finding,
            verdict=DIFFERS if causes else IDENTICAL,
            reasons=causes or [*remarks, *now.leaks],
            tested_on=finding.tested_on if now.tested_on == "test" else now.tested_on,
        )


def _by_data(jobs: Sequence[StoredRun]) -> list[StoredRun]:
    """Jobs on the same data follow one another, so that it is prepared once."""
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: int(job.tags[JOB])):
        keys = (key for key in job.params if key.startswith(("dataset.", "features.")))
        groups[frozenset((key, job.params[key]) for key in keys)].append(job)
    return [job for group in groups.values() for job in group]
