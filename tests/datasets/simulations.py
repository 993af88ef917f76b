"""Made-up populations, from which a table and a fresh sample can both be drawn.

Each takes a random generator and a number of rows, and returns the columns by name. The labels of
the dependent ones follow the features only in part, so a learner can score by remembering rows.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.neighbors import KNeighborsClassifier

from pipeline.evaluation import metrics
from pipeline.evaluation.predictions import Predictions
from tests.datasets.support import file_config, split


def named(x, label, **others):
    return pd.DataFrame(
        {**others, **{f"f{j}": v.round(2) for j, v in enumerate(x.T)}, "label": label}
    )


def noisy_label(random, x, classes=2):
    score = x[:, 0] + 1.5 * random.normal(size=len(x))
    return np.digitize(score, {2: [0], 3: [-0.8, 0.8]}[classes])


def independent(random, rows):
    x = random.normal(size=(rows, 4))
    return named(x, noisy_label(random, x))


def sorted_by_class(random, rows):
    return independent(random, rows).sort_values("label", kind="stable")


def sorted_by_a_feature(random, rows):
    x = random.normal(size=(rows, 1)) + 0.3 * random.normal(size=(rows, 3))
    return named(x, noisy_label(random, x)).sort_values("f1")


def natural_repeats(random, rows):
    x = random.integers(10, size=(rows, 2))
    return named(x, (x.sum(axis=1) % 2) ^ (random.random(rows) < 0.05))


def correlated_answers(random, rows):
    party = random.integers(2, size=rows)
    return named(party[:, None] ^ (random.random((rows, 10)) < 0.15), party)


def useful_count(random, rows):
    x, age = random.normal(size=(rows, 2)), random.integers(20, 70, rows)
    return named(x, (age > 45) ^ (random.random(rows) < 0.05), age=age)


def individuals(random, rows, sizes=(2, 9), spread=0.15, slips=0.0, classes=2):
    """Returns a table in which each individual's rows follow each other, and each row's owner."""
    owner = np.repeat(np.arange(rows), random.integers(sizes[0], sizes[1] + 1, rows))[:rows]
    centres = random.normal(size=(rows, 6))
    label = noisy_label(random, centres, classes)[owner]
    label = (label + (random.random(rows) < slips)) % classes
    return named(centres[owner] + spread * random.normal(size=(rows, 6)), label), owner


def copies(random, rows):
    return individuals(random, rows, spread=0)[0].iloc[random.permutation(rows)]


def numbered_ids(random, rows, **options):
    frame, owner = individuals(random, rows, **options)
    frame.insert(2, "k", random.choice(10**6, rows, replace=False)[owner])
    return frame.iloc[random.permutation(rows)]


def ids_with_slips(random, rows):
    return numbered_ids(random, rows, sizes=(2, 30), slips=0.1, classes=3)


def text_ids(random, rows):
    frame, owner = individuals(random, rows, spread=1)
    frame.insert(0, "file", [f"{n:x}.wav" for n in random.integers(2**40, size=rows)[owner]])
    return frame.iloc[random.permutation(rows)]


def takes(random, rows):
    return individuals(random, rows)[0]


def long_takes(random, rows):
    return individuals(random, rows, sizes=(2, 50), slips=0.05)[0]


def time_series(random, rows):
    walks = lfilter([0.3], [1, -0.95], random.normal(size=(rows + 100, 6)), axis=0)[100:]
    return named(walks[:, :5], walks[:, 0] + 1.5 * walks[:, 5] > 0)


INDEPENDENT = (
    *(independent, sorted_by_class, sorted_by_a_feature),
    *(natural_repeats, correlated_answers, useful_count),
)
DEPENDENT = (copies, numbered_ids, ids_with_slips, text_ids, takes, long_takes, time_series)


def loaded(frame, **changes):
    frame.to_csv("table.csv", index=False)
    return split(file_config(**{"label": "label"} | changes))


def is_covered(population, seed, rows=600, **changes):
    """Tells if the test score's 95% interval holds the score on a fresh sample."""
    random = np.random.default_rng(seed)
    data = loaded(population(random, rows), seed=seed, **changes)
    learner = KNeighborsClassifier(1).fit(data.train.x, data.train.y)
    groups = data.test.rows if data.test.groups is None else data.test.groups
    test, predicted = data.test, learner.predict(data.test.x)
    held_out = Predictions(test.rows, groups, 0 * groups, test.y, predicted, 0.0 * groups)
    low, high = metrics.interval(np.mean(predicted == test.y), held_out.effective_rows())
    fresh = population(random, 4000)
    x = data.encoding.encode(data.encoding.numbers(fresh))
    predicted = np.array(data.classes)[learner.predict(x)]
    truth = np.mean(predicted == fresh["label"].astype(str))
    return low <= truth <= high
