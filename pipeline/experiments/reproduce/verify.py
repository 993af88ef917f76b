"""Rerunning the runs of exported files and of stores in memory, with a verdict for each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.config import Config
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import predicting
from pipeline.experiments.reproduce import consistency, recheck, submissions, sweep_checks
from pipeline.experiments.reproduce.expectations import Expectations
from pipeline.experiments.reproduce.isolation import CheckingProcess
from pipeline.experiments.reproduce.recheck import Outcome, not_checked
from pipeline.experiments.sharing import links
from pipeline.runs import run_files
from pipeline.runs.run_files import PLUGIN_COPY
from pipeline.runs.stored_run import JOB, PARENT, PLUGIN, RERUN_OF, ROWS, StoredRun, attempt_per_job
from pipeline.runtime import interrupts, plugins, progress
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import shortened

IDENTICAL, DIFFERS, UNCHECKED = "identical", "differs", "can't be checked"
UNEXPECTED = "not as expected"
TIME_LIMIT = 60  # the seconds that a run with its own plugin gets, unless others are asked for


@dataclass(frozen=True)
class Options:
    expect: Sequence[str] = ()  # words such as `dataset.pair=2v5` and `data=FILE`
    run_plugins: bool = False  # whether to run the copy of its plugin that a run holds
    time_limit: float | None = None  # in seconds. If it is given, it holds for every run


@dataclass(frozen=True)
class Finding:
    """A row of the table that `verify` prints."""

    source: str  # the path, as it was given
    run: StoredRun | None  # None if the finding is about the whole file or store
    verdict: str = UNCHECKED
    reasons: Sequence[str] = ()
    tested_on: str = "test"
    rows_sha256: str = ""  # the digest of the data's rows, however they were prepared and split

    @property
    def score(self) -> float | None:
        """The accuracy that the run claims."""
        return self.run.metrics.get("test/accuracy") if self.run and self.run.finished else None


def verify(names: Sequence[str], options: Options) -> Iterator[Finding]:
    """Yields a finding for each run and job, and for each sweep or file that needs a remark."""
    found = (one for name in predicting.expanded(names) for one in submissions.within(name))
    names, memo = list(dict.fromkeys(found)), Memo()
    expectations = Expectations(options.expect, lambda: _submitted_keys(names))
    for name in names:
        process = CheckingProcess(options.time_limit or TIME_LIMIT)  # it starts on first use
        try:
            with submissions.opened(Path(name).expanduser()) as submission, closing(process):
                verifier = _Verifier(name, submission, memo, options, expectations, process)
                yield from verifier.findings()
        except Exception as error:  # whatever is wrong with one submission, the rest are checked
            yield _unchecked(Finding(name, None), error)


def _submitted_keys(names: Sequence[str]) -> set[str]:
    keys: set[str] = set()
    for name in names:
        with suppress(Exception), submissions.opened(Path(name).expanduser()) as submission:
            keys.update(*(run.params for run in submission.runs))
    return keys


def _unchecked(finding: Finding, error: Exception) -> Finding:
    interrupts.check()  # some libraries wrap an interrupt in an error of their own
    return replace(finding, reasons=[describe(error)])


def same_runs(findings: Sequence[Finding]) -> list[list[str]]:
    """Returns, for each finding, the other sources that hold the very same run.

    A run keeps its first id through export and import. Should that id have been edited, the run is
    still known by its model, together with the milliseconds at which it started and ended.
    """

    def fingerprints(run: StoredRun | None) -> list[object]:
        if not run or run.is_sweep:
            return []
        weights = run.tags.get("weights_sha256")
        return [links.first_id(run), *([(run.started, run.ended, weights)] if weights else [])]

    holders: dict[object, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        for key in fingerprints(finding.run):
            holders[key][finding.source] = None

    def other_sources(finding: Finding) -> list[str]:
        sources = dict.fromkeys(
            source for key in fingerprints(finding.run) for source in holders[key]
        )
        return [source for source in sources if source != finding.source]

    return list(map(other_sources, findings))


def originals(findings: Sequence[Finding]) -> list[list[str]]:
    """Returns, for each finding, the other sources that hold the run that it is a rerun of."""
    holders: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        if finding.run:
            holders[links.first_id(finding.run)].append(finding.source)

    def other_sources(finding: Finding) -> list[str]:
        sources = holders[finding.run.tags.get(RERUN_OF, "")] if finding.run else []
        return [] if finding.source in sources else sources

    return list(map(other_sources, findings))


@dataclass
class _Verifier:
    """Checks the runs of one submission."""

    source: str
    submission: submissions.Submission
    memo: Memo
    options: Options
    expectations: Expectations
    process: CheckingProcess
    readable: set[str] = field(default_factory=set)  # the ids of the runs that could be loaded
    predictions: dict[str, StoredPredictions] = field(default_factory=dict)  # of the current sweep

    def __post_init__(self) -> None:
        self.done, self.total = 0, sum(not run.is_sweep for run in self.submission.runs)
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
                yield replace(finding, verdict=IDENTICAL, reasons=not_checked(claims))
        except Exception as error:
            yield _unchecked(finding, error)

    def _check_run(self, run: StoredRun) -> Finding:
        finding = Finding(self.source, run, rows_sha256=run.tags.get(ROWS, ""))
        unmet: list[str] = []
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
                progress.report("Checking", 0, None)
                unmet, given_data = self.expectations.check(loaded)
                outcome = self._rerun(loaded, self.submission.config(loaded, self.memo, given_data))
            finding = replace(
                finding,
                verdict=DIFFERS if outcome.causes else IDENTICAL,
                reasons=outcome.causes or outcome.remarks,
                tested_on=finding.tested_on if outcome.tested_on == "test" else outcome.tested_on,
                rows_sha256=outcome.rows_sha256,
            )
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"{shortened(run.name)} in {self.source} was not checked, nor what comes after it."
            ) from None
        except Exception as error:
            finding = _unchecked(finding, error)
        finally:
            self.done += 1
        return _not_as_expected(finding, unmet) if unmet else finding

    def _show_progress(self, task: str, done: float, total: float | None) -> None:
        """One bar covers all the runs of a submission, whichever stage they are in."""
        share = done / total if total and task == progress.TRAINING else 0
        if self.listener:
            self.listener(shortened(self.source), self.done + share, self.total)

    def _rerun(self, old: StoredRun, config: Config) -> Outcome:
        plugin = plugins.current()
        if PLUGIN in old.tags and self.options.run_plugins:
            return self.process.check(old, config, submissions.own_plugin(old))
        try:
            if self.options.time_limit:
                return self.process.check(old, config, plugin)
            return recheck.check(old, config, self.memo)
        except BadInput:
            if PLUGIN not in old.tags or plugin:
                raise
            raise BadInput(
                f"It was made with a plugin. Add --run-plugins to run the {PLUGIN_COPY} that it "
                "holds, if you trust that code, or name a file with --plugin."
            ) from None


def _not_as_expected(finding: Finding, unmet: Sequence[str]) -> Finding:
    """This verdict takes the place of any other, which is then named among the reasons."""
    reasons = list(finding.reasons)
    if finding.verdict != IDENTICAL:
        reasons[0] = f"it also {finding.verdict}: {reasons[0]}"
    return replace(finding, verdict=UNEXPECTED, reasons=[*unmet, *reasons])


def _ordered_by_data(jobs: Sequence[StoredRun]) -> list[StoredRun]:
    """Jobs on the same data follow one another, so that the data is prepared once."""
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: int(job.tags[JOB])):
        keys = (key for key in job.params if key.startswith(("dataset.", "features.")))
        groups[frozenset((key, job.params[key]) for key in keys)].append(job)
    return [job for group in groups.values() for job in group]
