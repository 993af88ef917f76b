"""Free text: its words and their TF-IDF, which columns hold it, and how its rows are split."""

import csv
import hashlib
import math
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from pipeline import stages
from pipeline.config.file import Reading
from pipeline.datasets import new_rows, sources
from pipeline.datasets.texts import Texts
from pipeline.model import Model, text
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.datasets.support import drawn, file_config, folds, measured, split, table, write
from tests.support import config, result

FILLERS = [
    "the",
    "a",
    "film",
    "plot",
    "was",
    "is",
    "very",
    "quite",
    "and",
    "but",
    "with",
    "story",
    "scene",
    "actor",
    "music",
    "end",
]
Y = np.array(["good", "bad"] * 60)


def sentences(labels=Y, seed=0):
    """Only one word of each sentence tells its label."""
    stream, telling = np.random.default_rng(seed), {"good": "superb", "bad": "awful"}
    return [" ".join(stream.permutation([*stream.choice(FILLERS, 7), telling[y]])) for y in labels]


def words_of(*texts):
    words = text.split_words(texts)
    every = words.spellings.take(words.ids).to_pylist()
    return [every[start:end] for start, end in zip(words.starts, words.starts[1:], strict=False)]


def trained(*words):
    return result("dataset=file", "dataset.path=table.csv", *words)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("Don’t PAY $5!", "don ' t pay $ 5 !"),
        ("STRASSE Straße ＡＢＣ ΟΔΟΣ οδος", "strasse strasse abc οδοσ οδοσ"),
        ("cafe\u0301 CAFÉ", "café café"),
        ("我爱Python。", "我 爱 python 。"),
        ("か\u3099ｶﾞ", "が ガ"),
        ("ดีมากok", "ดี ม า ก ok"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("so😀😀 ❤\ufe0f", "so 😀 😀 ❤"),
        ("soft\u00adware\u00a0a\u200bb\r\nc", "software a b c"),
        ("\u0301 \t", ""),
    ],
)
def test_words(written, words):
    assert words_of("x", written, "y") == [["x"], words.split(), ["y"]]


@given(st.lists(st.text(), max_size=5))
def test_the_words_of_a_text_do_not_depend_on_its_neighbours(texts):
    assert words_of(*texts) == [words_of(one)[0] for one in texts]


def test_characters_that_a_newer_python_knows_better_are_left_alone():
    assert unicodedata.normalize("NFKC", "\u1d2c") == "A"  # it came with Unicode 4
    assert words_of("b\u1d2c \U0001e030") == [["b\u1d2c", "\U0001e030"]]


@pytest.mark.system
def test_every_character_gives_the_words_that_stored_runs_saw():
    characters = [chr(code) for code in range(0x32000) if not 0xD800 <= code < 0xE000]
    found = "\n".join(map(" ".join, words_of(*(f"a{c}b" for c in characters))))
    assert hashlib.sha256(found.encode()).hexdigest()[:16] == "38ba84033a2d8553"


def test_log_is_accurate():
    x = np.concatenate([np.arange(1, 2000), 10**7 / np.arange(1, 2000)])
    assert text.log(x) == pytest.approx(list(map(math.log, x)), rel=1e-15)


@pytest.mark.parametrize("ngrams", [1, 2, 3])
def test_features_are_those_of_scikit_learn_fitted_on_the_training_part(ngrams, monkeypatch):
    monkeypatch.setattr(text, "TEXTS_PER_BLOCK", 50)
    texts = np.array([f"{s} only{n}" if n % 9 else "" for n, s in enumerate(sentences())])
    write(texts, Y, header="review,label")
    keys = config("dataset=file", "dataset.path=table.csv", f"features.ngrams={ngrams}")
    data = stages.load(keys, Memo())
    peer = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, ngrams), sublinear_tf=True)
    peer.fit(texts[data.train.rows])
    assert sorted(data.encoding.features) == sorted(peer.vocabulary_)
    order = [peer.vocabulary_[term] for term in data.encoding.features]
    for part in (data.train, data.test):
        expected = peer.transform(texts[part.rows]).toarray()[:, order]
        np.testing.assert_allclose(part.x.toarray(), expected, atol=1e-7)


def test_each_fold_has_its_own_vocabulary_and_the_texts_are_split_once(monkeypatch):
    write([f"{s} only{n}" for n, s in enumerate(sentences())], Y, header="review,label")
    calls = []
    for name in ("split_words", "count_terms"):
        real = getattr(text, name)
        monkeypatch.setattr(text, name, lambda *a, real=real: calls.append(real) or real(*a))
    found = folds(file_config(folds=3))
    assert len(calls) == 2
    for fold in found:
        own = {
            term for term in fold.encoding.features if term.startswith("only") and " " not in term
        }
        assert own == {f"only{n}" for n in fold.train.rows}


@pytest.mark.parametrize("largest", [9, 2**62])
def test_keys_are_numbered_as_numpy_does(largest):
    keys = np.array([5, largest, 0, 5, largest, 7])
    different, numbers = text.numbered(keys)
    assert different.tolist() == [0, 5, 7, largest]
    assert numbers.tolist() == [1, 3, 0, 1, 3, 2]


def test_the_rarest_terms_go_if_there_are_too_many():
    counts = text.count_terms(text.split_words(["a b c", "b c", "c d"]), 1)
    assert text.fit(counts, 1, max_terms=2)[0]["terms"] == "b\nc"


def test_the_test_texts_do_not_change_the_weights():
    texts = sentences()
    write(texts, Y, header="review,label")
    first = trained()
    for row in first.data.test.rows:
        texts[row] = f"aardvark {texts[row]}"
    write(texts, Y, header="review,label")
    assert trained().model.sha256 == first.model.sha256


def test_the_weights_are_the_same_on_every_machine():
    examples = Path(__file__).parents[2] / "examples"
    found = result("dataset=file", f"dataset.path={examples / 'messages.tsv'}")
    assert found.model.sha256[:16] == "19bc6f51ec84e091"


def letters(alphabet, length, seed=0):
    stream = np.random.default_rng(seed)
    return ["".join(stream.choice(list(alphabet), length)) for _ in Y]


FIRST, LAST = (map(str.title, letters("abdeilmnorst", 6, seed)) for seed in (1, 2))
NAMES = [f"{last} Mrs. {first} van Dyke" for first, last in zip(FIRST, LAST, strict=True)]
CHINESE, THAI = "的一是不了人我在有他这中大来上国", "กขคงจชดตทนบปมยรล"


@pytest.mark.parametrize(
    "cells",
    [
        sentences(),
        [s.upper() for s in sentences()],
        [s if n % 3 == 0 else "" for n, s in enumerate(sentences())],
        sentences()[:30] * 4,
        letters(CHINESE, 12),
        letters(THAI, 30),
    ],
)
def test_sentences_are_text(cells):
    assert table(cells, measured(120), Y, header="a,b,label").encoding.text_columns == ["a"]


@pytest.mark.parametrize(
    "cells",
    [
        NAMES,
        letters(CHINESE, 3),
        letters("abcdef0123456789", 32),
        [f"AB {n} x{n} {n}-k" for n in range(120)],
        [f"data/my files/{name}.png" for name in letters("abcdef", 8)],
        [f"{n} {name.title()} Street Leeds" for n, name in enumerate(letters("abcdef", 8))],
        drawn(sentences()[:5], 120),
    ],
)
def test_names_codes_and_categories_are_not(cells):
    assert table(cells, measured(120), Y, header="a,b,label").encoding.text_columns == []


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("mark", [", ", ",\n", '; "so"\n\n'])
def test_texts_may_hold_delimiters_quotes_and_line_breaks(delimiter, mark):
    texts = [s.replace(" ", mark, 2) for s in sentences()]
    pd.DataFrame({"review": texts, "label": Y}).to_csv("table.csv", sep=delimiter, index=False)
    found = sources.read(file_config(), Memo())
    assert found.texts.cells["review"].to_pylist() == texts


def test_the_key_decides():
    columns = NAMES, sentences(), measured(120), Y
    assert table(*columns, header="a,b,c,label", text="a").encoding.columns == ["a", "c"]
    assert table(*columns, header="a,b,c,label", text=[]).encoding.columns == ["c"]
    assert table(*columns, header="a,b,c,label", drop="b").encoding.columns == ["c"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text": "a", "drop": "a"}, "dataset.text and dataset.drop both name a"),
        ({"text": "a", "label": "a"}, "dataset.text and dataset.label both name a"),
        ({"text": "b"}, "dataset.text is b, but table.csv has no such column"),
        ({"text": []}, "dataset.text=a"),
        ({"scale": "pixels"}, "has free text"),
    ],
)
def test_keys_that_do_not_fit_text_are_refused(keys, message):
    with pytest.raises(BadInput, match=message):
        table(sentences(), Y, header="a,label", **keys)


def test_copies_of_a_text_stay_on_one_side_whatever_their_case_and_other_columns():
    texts = sentences()
    texts += [f"{s.upper().replace(' ', '  ')}" for s in texts]
    write(texts, measured(240), [*Y, *Y], header="review,size,label")
    for data in (split(file_config()), *folds(file_config(folds=3))):
        assert not {*(data.train.rows % 120)} & {*(data.test.rows % 120)}


def test_empty_texts_are_no_copies():
    texts = [s if n % 3 else "" for n, s in enumerate(sentences())]
    assert table(texts, measured(120), Y, header="review,size,label").train.groups is None


def test_a_common_title_does_not_tie_all_rows_together():
    titles = drawn(["hello", "again"], 120)
    data = table(titles, sentences(), Y, header="title,body,label", text=["title", "body"])
    assert data.train.groups is None


@pytest.mark.parametrize(("overlap", "tested", "leaked"), [("set_aside", 20, 0), ("keep", 30, 10)])
def test_a_test_file_is_checked_for_copies(overlap, tested, leaked):
    texts = sentences()[:10] + sentences(seed=1)[10:30]
    write(Y[:30], texts, header="label,review", name="test.csv")
    keys = {"test_path": "test.csv", "test_overlap": overlap}
    data = table(sentences(), Y, header="review,label", **keys)
    assert (len(data.test), data.leaked) == (tested, leaked)


def test_text_and_ordinary_columns_both_count():
    """Half of the rows tell their label in the text, and half in one of many large numbers."""
    y = np.tile(Y, 4)
    in_text = np.arange(480) % 4 < 2
    texts = [
        s if told else s.replace("superb", "").replace("awful", "")
        for s, told in zip(sentences(y), in_text, strict=True)
    ]
    price = 1000 * (measured(480) + 5 * ~in_text * np.where(y == "good", 1, -1))
    noise = [1000 * measured(480, seed) for seed in range(1, 9)]
    write(texts, price, *noise, y, header="review,price,c,d,e,f,g,h,i,j,label")
    assert trained().metrics["test/accuracy"] > 0.93


def test_a_stored_model_gives_new_rows_the_features_of_its_run():
    frame = pd.DataFrame({"title": sentences(seed=1), "size": measured(120), "body": sentences()})
    frame["colour"] = drawn(["red", "blue"], 120)
    frame.loc[::7, ["size", "title"]] = None
    frame.assign(label=Y).to_csv("table.csv", index=False)
    run = trained()
    model, test = Model.from_bytes(run.model.to_bytes()), run.data.test
    from_frame = model.encoding.numbers(frame[frame.columns[::-1]])
    from_file = new_rows.load(Path("table.csv"), model, Reading()).numbers
    for numbers in (from_frame, from_file):
        assert np.array_equal(model.encoding.encode(numbers[test.rows]).toarray(), test.x.toarray())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "reviews.csv"
    write(Y, sentences(), header="label,review", name=path)
    return result("dataset=file", f"dataset.path={path}").model


def test_a_model_takes_a_list_of_texts(model):
    assert model.predict(["Superb!", "awful", None, "😀"]).tolist()[:2] == ["good", "bad"]


@pytest.mark.parametrize(
    "content",
    [
        "well, superb\nso, awful\n",
        "review\nwell, superb\nso, awful",
        'Review\r\n"well, superb"\r\n"so, awful"\r\n',
        'id,review\n1,"well, superb"\n2,"so, awful"\n',
    ],
)
def test_a_file_to_predict_on_may_be_plain_lines(model, content):
    Path("new.txt").write_bytes(content.encode())
    found = new_rows.load(Path("new.txt"), model, Reading()).numbers
    assert found.tolist() == [["well, superb"], ["so, awful"]]


def test_a_first_row_with_a_sentence_is_no_header(model):
    Path("new.tsv").write_text(
        "good\twell, it is quite superb\nbad\tso, it is awful, awful\n", "utf-8"
    )
    assert new_rows.load(Path("new.tsv"), model, Reading()).y.tolist() == [0, 1]
    assert len(table(sentences(), ["rare", *Y[1:]], test_fraction=0).train) == 120


def test_an_open_quote_swallows_no_line(model):
    Path("new.txt").write_text('"superb\nawful\nso "good" it is\n', "utf-8")
    assert len(new_rows.load(Path("new.txt"), model, Reading()).numbers) == 3


@pytest.mark.parametrize("label_first", [True, False])
def test_messages_without_a_header_may_have_copies(label_first):
    texts = ["Sorry, I'll call later" if n % 20 == 7 else s for n, s in enumerate(sentences())]
    write(*([Y, texts] if label_first else [texts, Y]), delimiter="\t")
    assert len(sources.read(file_config(), Memo()).part) == 120


def test_a_document_may_be_longer_than_pythons_csv_allows():
    limit, texts = csv.field_size_limit(), sentences()
    texts[0] = f'"{"the plot, the end" * 10_000} unheard"'
    write(texts, Y, header="a,label")
    assert sources.read(file_config(), Memo()).texts.of_row(0).endswith("unheard")
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(("header", "found"), [("headline", ["headline"]), ("author", [])])
def test_short_texts_in_capitals_are_told_from_names_by_their_header(header, found):
    cells = [" ".join(s.title().split()[:5]) for s in sentences()]
    data = table(cells, measured(120), Y, header=f"{header},b,label")
    assert data.encoding.text_columns == found


def test_punctuation_does_not_tell_copies_apart_unless_it_is_all_there_is():
    cells = ["Call me, now.", "call me now!!", "call me", "", "?", "!", "?", "好 😀", "好。😡"]
    [numbers] = Texts.of([{"a": pa.array(cells)}]).copies(np.arange(len(cells)))
    assert pd.factorize(numbers)[0].tolist() == [0, 0, 1, 2, 3, 4, 3, 5, 6]


@pytest.mark.parametrize("sparse", [True, False])
def test_asking_for_dense_text_gets_a_notice(sparse):
    write(sentences(), Y, header="review,label")
    with progress.collected() as notices:
        stages.load(
            config("dataset=file", "dataset.path=table.csv", f"dataset.sparse={sparse}"), Memo()
        )
    assert any("dataset.sparse=false" in notice for notice in notices) != sparse
