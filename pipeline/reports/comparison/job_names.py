"""Names that tell the jobs of a sweep apart, in a legend and on a command line."""

import re
from collections.abc import Collection, Mapping, Sequence

from pipeline.config import Config
from pipeline.reports.comparison import labels

# A single run's name shows these keys of its data.
DATA_KEYS = (*labels.DATASET_NAMES, "features.degree", "features.deskew")
MAX_LENGTH = 48  # of a name, not counting its seed


def of_jobs(configs: Sequence[Config], searched: Collection[str] = ()) -> list[str]:
    """Returns a different name for each job.

    A job is named as a single run would be if that name is unique, and else by its swept values.
    `searched` are keys that will vary, though the first trials of a search may not show it.
    """
    params = [config.params() for config in configs]
    known = {key for one in params for key in one}
    keys = labels.in_order({*labels.varying(params), *known.intersection(searched)})
    others = [key for key in keys if key not in (*DATA_KEYS, *labels.LEARNER_NAMES, "seed")]
    names: dict[str, None] = {}
    for place, (config, values) in enumerate(zip(configs, params, strict=True)):
        name = _name(config, values, keys, others) if others else config.run_name
        names[f"{name}-job{place}" if name in names else name] = None
    return list(names)


def _name(
    config: Config, values: Mapping[str, str], keys: Sequence[str], others: Sequence[str]
) -> str:
    words = []
    if any(key in DATA_KEYS for key in keys):
        words.append(config.run_name.removesuffix(f"-{config.train.title}-s{config.seed}"))
    if any(key in labels.LEARNER_NAMES for key in keys):
        words.append(config.train.title)
    for key in others:
        if key in values:
            value = labels.shown(key, values[key], digits=3)
            words.append(_short(key, others) + (value if value[:1].isdigit() else f"-{value}"))
    # With `=` in it, a command line would take the name for a setting.
    swept = re.sub(r"[^\w.-]+", "_", "-".join(words or [config.train.title]).replace("e+", "e"))
    return f"{swept[:MAX_LENGTH]}-s{config.seed}"


def _short(key: str, keys: Sequence[str]) -> str:
    """Returns the last word of a key, or its whole field if another key ends in that word.

    >>> _short("train.learning_rate", []), _short("dataset.val_fraction", ["dataset.test_fraction"])
    ('rate', 'val_fraction')
    """
    if key == "dataset.seed":
        return "data"
    field = key.rpartition(".")[2]
    word = field.rpartition("_")[2]
    is_shared = any(other != key and other.endswith(word) for other in keys)
    return field if is_shared else word
