"""Tables shaped like well-known ones: the label is found, or asked for, and is never wrong."""

import numpy as np
import pandas as pd
import pytest

from pipeline.datasets import sources
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.datasets.support import file_config

ROWS = 400


class Maker:
    """Makes columns that depend on one hidden class, or on nothing."""

    def __init__(self, seed, classes=2):
        self.random = np.random.default_rng(seed)
        self.y = self.random.integers(classes, size=ROWS)

    def label(self, *names):
        return np.array(names)[self.y]

    def noise(self, *values):
        return self.random.choice(values, ROWS)

    def category(self, *values, strength=0.5):
        typical = self.random.permutation(np.resize(values, max(len(values), self.y.max() + 1)))
        return np.where(self.random.random(ROWS) < strength, typical[self.y], self.noise(*values))

    def number(self):
        return (self.random.normal(size=ROWS) + self.y).round(3)


def ionosphere(seed):
    m = Maker(seed)
    start = {"a1": np.maximum(m.y, m.noise(0, 1, 1)), "a2": 0}
    return {**start, **{f"a{n}": m.number() for n in range(3, 35)}, "kind": m.label("b", "g")}


def adult(seed):
    m = Maker(seed)
    return {
        "age": m.noise(*range(17, 45)),
        "work": m.category("private", "state", "own"),
        "years": m.category(*range(1, 17)),
        "sex": m.category("Male", "Female"),
        "hours": m.number(),
        "country": m.noise("US", "Peru", "Cuba"),
        "pay": m.label("<=50K", ">50K"),
    }


def telco(seed):
    m = Maker(seed)
    return {
        "gender": m.noise("Male", "Female"),
        "Senior": m.category(0, 1),
        **{name: m.category("Yes", "No") for name in ("Partner", "Phone", "Paperless")},
        "Contract": m.category("month", "year", "two years"),
        "Charges": m.number(),
        "Left": m.label("No", "Yes"),
    }


def zoo(seed):
    m = Maker(seed, 7)
    traits = {f"trait{n}": m.category(0, 1, strength=0.8) for n in range(14)}
    return {**traits, "legs": m.category(0, 2, 4, 6), "tail": m.category(0, 1), "kind": m.y + 1}


def votes(seed):
    m = Maker(seed)
    return {"party": m.label("left", "right"), **{f"v{n}": m.category("y", "n") for n in range(16)}}


def scans(seed):
    m = Maker(seed)
    return {"ill": m.y, **{f"f{n}": m.category(0, 1) for n in range(20)}}


def relapse(seed):
    m = Maker(seed)
    texts = {"size": m.category("s", "m", "l"), "side": m.noise("left", "right")}
    return {"relapse": m.label("none so far", "seen"), **texts, "rays": m.category("yes", "no")}


def bodies(seed):
    m = Maker(seed)
    measures = {f"girth{n}": m.number() for n in range(14)}
    return {"ill": m.category(0, 1, strength=0.3), **measures, "sex": m.label("F", "M")}


def survey(seed):
    m = Maker(seed)
    answers = {f"q{n}": m.category(0, 1) for n in range(15)}
    return {"ill": m.y, **answers, "band": m.category(*range(1, 8), strength=0.2)}


def in_the_middle(seed):
    m = Maker(seed, 3)
    kind = m.label("oak", "elm", "ash")
    return {"height": m.number(), "tree": kind, "girth": m.number(), "wet": m.noise("yes", "no")}


def amid_its_signs(seed):
    m = Maker(seed, 3)
    signs = {f"sign{n}": m.category("p", "q", "r", strength=0.6) for n in range(4)}
    kind, wet = m.label("oak", "elm", "ash"), m.category("yes", "no", strength=0.35)
    return {"height": m.number(), "tree": kind, **signs, "wet": wet}


def encoding_of(columns, header=True):
    pd.DataFrame(columns).to_csv("table.csv", index=False, header=header)
    return sources.read(file_config(header=header), Memo()).encoding


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", [ionosphere, adult, telco, zoo])
def test_a_last_column_with_no_real_rival_is_the_label(shape, seed):
    columns = shape(seed)
    assert encoding_of(columns, header=bool(seed)).label_position == len(columns) - 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "shape", [votes, scans, relapse, bodies, survey, in_the_middle, amid_its_signs]
)
def test_a_label_that_stands_elsewhere_is_asked_for(shape, seed):
    with pytest.raises(BadInput, match=r"Which column .* dataset\.label="):
        encoding_of(shape(seed), header=bool(seed))


def test_a_name_that_suggests_a_label_settles_a_table_too_small_to_measure():
    weather = {
        "outlook": ["sunny", "overcast", "rainy"] * 4,
        "windy": [True, True, False, False] * 3,
        "play": ["yes", "no"] * 6,
    }
    assert encoding_of(weather).label == "play"
    with pytest.raises(BadInput, match="outlook or marital_status"):
        encoding_of(pd.DataFrame(weather).rename(columns={"play": "marital_status"}))


@pytest.mark.parametrize("position", [0, 784])
def test_the_label_of_images_is_the_end_that_is_no_corner_pixel(position):
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(60, 784)) * (random.random((60, 784)) < 0.1)
    pixels[:, 400] = np.arange(60)  # it looks like a row counter
    rows = np.insert(pixels, position, np.arange(60) % 10, axis=1)
    found = encoding_of(rows, header=False)
    assert found.label_position == position
    assert len(found.columns) == 784


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("name", ["species", "diagnosis", "class", "variety"])
def test_a_name_that_features_have_too_is_the_label_only_if_it_is_better_predicted(name, position):
    m = Maker(0)
    frame = pd.DataFrame({"age": m.number(), "size": m.number(), "taken": m.label("no", "yes")})
    frame.insert(position, name, m.noise("cat", "dog"))
    with pytest.raises(BadInput, match=f"{name} or taken"):
        encoding_of(frame)
    assert encoding_of(frame.assign(**{name: frame.taken, "taken": frame[name]})).label == name


def test_a_last_column_of_measurements_gets_a_question_that_offers_the_classes():
    m = Maker(0, 3)
    with pytest.raises(BadInput, match=r"Is the label column 1 \(3 classes\)\?"):
        encoding_of({"kind": m.y, "size": m.number(), "price": m.number()}, header=False)
