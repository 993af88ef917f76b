"""Names that tell the jobs of a sweep apart, in a legend and on a command line."""

import re
from collections.abc import Collection, Mapping, Sequence

from pipeline.config import Config
from pipeline.reports.comparison import labels

OF_THE_DATA = (*labels.DATASET_NAMES, "features.degree", "features.deskew")  # as run names have it
OF_THE_LEARNER = ("train.name", "train.estimator")
MAX_LENGTH = 48  # without the seed


def of_jobs(configs: Sequence[Config], searched: Collection[str] = ()) -> list[str]:
    """Each has the name of a single run if that tells all, and else only what was swept.

    `searched` are keys that will vary, though the first trials of a search may not show it.
    """
    params = [config.params() for config in configs]
    known = {key for one in params for key in one}
    keys = labels.in_order({*labels.varying(params), *known.intersection(searched)})
    others = [key for key in keys if key not in (*OF_THE_DATA, *OF_THE_LEARNER, "seed")]
    names: dict[str, None] = {}
    for place, (config, values) in enumerate(zip(configs, params, strict=True)):
        name = _name(config, values, keys, others) if others else config.run_name
        names[f"{name}-job{place}" if name in names else name] = None
    return list(names)


def _name(
    config: Config, values: Mapping[str, str], keys: Sequence[str], others: Sequence[str]
) -> str:
    words = []
    if any(key in OF_THE_DATA for key in keys):
        words.append(config.run_name.removesuffix(f"-{config.train.title}-s{config.seed}"))
    if any(key in OF_THE_LEARNER for key in keys):
        words.append(config.train.title)
    for key in others:
        if key in values:
            value = labels.shown(key, values[key], digits=3)
            words.append(_short(key, others) + (value if value[:1].isdigit() else f"-{value}"))
    # With `=` in it, a command line would take the name for a setting.
    swept = re.sub(r"[^\w.-]+", "_", "-".join(words or [config.train.title]).replace("e+", "e"))
    return f"{swept[:MAX_LENGTH]}-s{config.seed}"


def _short(key: str, keys: Sequence[str]) -> str:
    """
    >>> _short("train.learning_rate", []), _short("dataset.val_fraction", ["dataset.test_fraction"])
    ('rate', 'val_fraction')
    """
    if key == "dataset.seed":
        return "data"
    field = key.rpartition(".")[2]
    word = field.rpartition("_")[2]
    is_shared = any(other != key and other.endswith(word) for other in keys)
    return field if is_shared else word
