"""The lines of a run's summary that say what `train.tune` chose."""

import json
from typing import Any

from pipeline.config import tuning
from pipeline.reports.comparison import labels
from pipeline.runs.stored_run import AUTO_METRIC, TIED_KEYS, StoredRun
from pipeline.runtime.text import listed

LISTS = "train.tune."


def lines(run: StoredRun) -> list[str]:
    """Returns a line for each key that a finished run has tuned, and one on how it chose."""
    found, params = [], run.params
    for key in (name.removeprefix(LISTS) for name in params if name.startswith(LISTS)):
        if tuning.PARAM_PREFIX + key not in params:  # it has no effect beside the other choices
            continue
        chosen, tried = _value(params[tuning.PARAM_PREFIX + key]), _value(params[LISTS + key])
        tried = tried if isinstance(tried, list) else [tried]
        among = listed(map(tuning.shown, tried), 12)
        is_tied = key in run.tags.get(TIED_KEYS, "").split()
        remark = ": the first of several that scored the same" if is_tied else _edge(chosen, tried)
        found.append(f"chose {tuning.in_words({key: chosen})} from {among}{remark}")
    if not found:
        return []
    name = params.get("train.tune_metric", "auto")
    metric = labels.of_metric(run.tags.get(AUTO_METRIC, name) if name == "auto" else name)
    how = f"by {metric} over {params.get('train.tune_folds')} folds inside the training part"
    if params.get("dataset.folds", "0") != "0":
        how += "; each validation fold made its own choice"
    return [*sorted(found), how]


def chosen_values(run: StoredRun) -> dict[str, Any]:
    """Returns the value that the run chose for each tuned key, as in `Result.tuned`."""
    params = labels.tuned_params(run).items()
    return {name.removeprefix(tuning.PARAM_PREFIX): _value(text) for name, text in params}


def _value(param: str) -> Any:
    try:
        return json.loads(param)
    except ValueError:
        return param


def _edge(chosen: Any, tried: list[Any]) -> str:
    """Returns a warning if the choice is the lowest or the highest of several numbers."""
    numbers = {value for value in tried if type(value) in (int, float)}
    if len(numbers) < 2 or type(chosen) not in (int, float) or min(numbers) < chosen < max(numbers):
        return ""
    if chosen == 0:  # hardly any key takes a value beyond that
        return ": the edge of the list"
    side = "higher" if chosen == max(numbers) else "lower"
    return f": the edge of the list, so a {side} value may do better"
