"""Is a sweep whole, and does its summary say what its jobs do? Each job is checked by itself."""

import json
from collections.abc import Iterator, Mapping, Sequence

from pipeline.config.file import File
from pipeline.config.reading import Reading
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments.reproduce import summary_checks
from pipeline.reports.comparison import comparison, labels
from pipeline.runs.stored_run import JOB, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed
from pipeline.store import loading
from pipeline.validation import validate

# A job stores these as it found them in its file, whatever the plan has.
SETTLED = {*File.automatic(), *Reading.model_fields, "guessed", "read_as", "test_read_as"} - {
    "scale"
}

Line = Mapping[str, str]


def by_place(attempts: Sequence[StoredRun]) -> dict[int, StoredRun]:
    """Each job's finished run, or else its latest."""
    best_last = sorted(attempts, key=lambda run: (run.finished, run.started))
    return dict(sorted({int(run.tags[JOB]): run for run in best_last}.items()))


def differences(
    sweep: StoredRun,
    attempts: Sequence[StoredRun],
    files: Mapping[str, bytes],
    held: Mapping[str, StoredPredictions],
) -> list[str]:
    """Raises BadInput if nothing differs, and yet there is less than was planned."""
    if sweep.stored_status not in ("FINISHED", "FAILED") or (
        not sweep.finished and "sweep/jobs" not in sweep.metrics
    ):
        raise BadInput(f"The sweep is {sweep.status}, so it may lack jobs.")
    plan, jobs = _plan(sweep, files), by_place(attempts)
    found = [*_counts(sweep, len(plan), attempts), *_planned(plan, jobs)]
    if not found:
        found += summary_checks.differences(comparison.SweepJobs(sweep, plan, jobs), files, held)
    if not found and len(jobs) < len(plan):
        raise BadInput(f"The sweep has no run for {counted(len(plan) - len(jobs), 'job')}.")
    return found


def _plan(sweep: StoredRun, files: Mapping[str, bytes]) -> list[dict[str, str]]:
    loading.check_format(sweep.tags, "The sweep")
    try:
        return [validate(job["config"]).params() for job in json.loads(files[loading.PLAN])]
    except loading.DAMAGE as error:
        raise BadInput(f"Its {loading.PLAN} can't be used: {str(error).rstrip('.')}.") from None


def _counts(sweep: StoredRun, planned: int, attempts: Sequence[StoredRun]) -> Iterator[str]:
    finished = sum(run.finished for run in attempts)
    said_planned, said_finished = (sweep.metrics.get(f"sweep/{n}", 0) for n in ("jobs", "finished"))
    if said_planned != planned:
        yield f"it says that it had {said_planned:,.0f} jobs, but {loading.PLAN} has {planned:,}"
    if said_finished != finished:
        yield f"it says that {said_finished:,.0f} jobs finished, but it holds {finished:,}"
    elif sweep.finished and finished != planned:
        yield f"it is FINISHED, but holds {finished:,} of its {counted(planned, 'job')}"


def _planned(plan: Sequence[Line], jobs: Mapping[int, StoredRun]) -> Iterator[str]:
    for place, job in jobs.items():
        if not 0 <= place < len(plan):
            yield f"job {job.id[:8]} is not in its {loading.PLAN}"
            continue
        keys = plan[place].keys() & job.params.keys()
        if changed := sorted(k for k in keys if not _as_planned(k, plan[place][k], job.params[k])):
            yield f"job {job.id[:8]} has another {listed(changed, 3)} than its {loading.PLAN}"


def _as_planned(key: str, planned: str, found: str) -> bool:
    if key in labels.PATHS:
        return labels.file_name(planned) == labels.file_name(found)
    section, name, *_ = *key.split("."), ""
    return planned == found or (section == "dataset" and (name in SETTLED or planned == "auto"))
