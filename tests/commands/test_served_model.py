"""A table's MLflow model checks its own rows, in Python and behind MLflow's server."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

from pipeline.model import Model
from pipeline.model.encoding import Encoding
from pipeline.model.linear import Linear
from pipeline.runs import mlflow_model

# The columns are in another order than in training, and one is spare. A gap counts as 5 or as red.
RECORDS = [
    {"colour": "red", "note": "a", "weight": 39},
    {"colour": "green", "note": None, "weight": 9.5},
    {"colour": None, "note": "c", "weight": 11},
    {"colour": "green", "note": "d", "weight": None},
    {"colour": "red", "note": "e", "weight": 2},
]
CLASSES = ["apple", "apple", "apple", "lime", "lime"]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    colours = {"colour": ["green", "red"]}
    encoding = Encoding(["weight", "colour"], named=True, categories=colours, fill=[5, 1])
    model = Model(encoding, ("apple", "lime"), Linear(np.array([[1.0, 2, 0, -10]]), 1.0))
    folder = tmp_path_factory.mktemp("model")
    for name, content in mlflow_model.files(model, model.to_bytes()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return mlflow.pyfunc.load_model(str(folder))


def post(served, body, kind="application/json"):
    body = body if isinstance(body, str) else json.dumps(body)
    answer = invocations(body, kind, served, served.metadata.get_input_schema())
    return json.loads(answer.response)["predictions"]


@pytest.mark.parametrize("rows", [pd.DataFrame(RECORDS), RECORDS, COLUMNS])
def test_columns_are_matched_by_name(served, rows):
    assert served.predict(rows).tolist() == CLASSES


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": RECORDS},
        {"dataframe_split": {"columns": [*COLUMNS], "data": [[*r.values()] for r in RECORDS]}},
        {"instances": RECORDS},
        {"inputs": RECORDS},
        {"inputs": COLUMNS},
    ],
)
def test_the_server_takes_each_form_of_json(served, body):
    assert post(served, body) == CLASSES


def test_the_server_takes_csv(served):
    assert post(served, pd.DataFrame(RECORDS).to_csv(index=False), "text/csv") == CLASSES


def test_one_record_with_a_whole_number(served):
    assert served.predict(RECORDS[0]).tolist() == ["apple"]
    assert served.predict(pd.DataFrame(RECORDS[:1])).tolist() == ["apple"]
    assert post(served, {"inputs": RECORDS[0]}) == ["apple"]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"colour": "red", "wait": 1}, "The column weight is missing"),
        ({"colour": "red", "weight": "heavy"}, "The column weight must hold numbers.*heavy"),
        ({"colour": "red", "weight": "1_0"}, "The column weight must hold numbers.*1_0"),
        ({"colour": "red", "weight": "inf"}, "Row 1 has a missing or infinite value"),
    ],
)
def test_the_client_is_told_what_is_wrong(served, record, words):
    with pytest.raises(MlflowException, match=words) as caught:
        post(served, {"dataframe_records": [record]})
    assert caught.value.get_http_status_code() == 400


@pytest.mark.parametrize(
    "weight", [pd.Timestamp("2020-01-01"), 20 + 1j, 10**400], ids=["date", "complex", "huge"]
)
def test_what_is_no_real_number_is_refused(served, weight):
    cells = pd.Series([weight], dtype=object if isinstance(weight, int) else None)
    with pytest.raises(MlflowException, match="The column weight must hold numbers"):
        served.predict(pd.DataFrame({"weight": cells, "colour": "red"}))


def test_numbers_may_come_as_text_among_gaps():
    rows = [["10"], ["not_known"], [" 2.5"], ["none"]]
    encoding = Encoding(["a"], missing=["not_known"], fill=[7])
    assert encoding.encode(encoding.numbers(rows)).tolist() == [[10], [7], [2.5], [7]]


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame])
@pytest.mark.parametrize(
    ("rows", "words"),
    [([[0, 9], [255, -1]], "row 2 has a negative one"), ([[True, False]], "not true or false")],
)
def test_what_is_no_pixel_is_refused(form, rows, words):
    with pytest.raises(ValueError, match=f"Give pixels from 0 to 255.*{words}"):
        Encoding(["a", "b"], image=[1, 2], unit=255).numbers(form(rows))


def test_images_that_were_trained_on_signed_or_binary_values_take_those():
    assert Encoding(["a", "b"], image=[1, 2]).numbers([[-2, 3]]).tolist() == [[-2, 3]]
    assert Encoding(["a", "b"], image=[1, 2], white=1).numbers([[True, False]]).tolist() == [[1, 0]]


def test_a_missing_duration_is_a_gap():
    durations = pd.DataFrame({"wait": np.array([3, "NaT"], "timedelta64[s]")})
    encoding = Encoding(["wait"], named=True, fill=[5])
    assert encoding.encode(encoding.numbers(durations)).tolist() == [[3], [5]]


def test_a_repeated_column_is_named(served):
    rows = pd.DataFrame([[1, "red", 39]], columns=["weight", "colour", "weight"])
    with pytest.raises(MlflowException, match="The column weight is there more than once"):
        served.predict(rows)


def test_a_registry_finds_a_signature_and_the_columns(served):
    assert served.metadata.signature.outputs.input_types() == [mlflow.types.DataType.string]
    assert served.metadata.metadata == {"columns": ["weight", "colour"]}
