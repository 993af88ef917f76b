"""The report in real Chromium, on a phone and on a desktop. tests/reports reads it as a program."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pipeline.experiments import reporting
from tests.reports.test_page import CLEAR_WIN
from tests.support import QUICK, SAMPLE, client

pytestmark = pytest.mark.system

PHONE = {"width": 390, "height": 800}
# The smallest text of each layout, as a share of the picture's width: 9 of 768 points, 6.5 of 238.
SMALLEST_TEXT = {1280: 9 / 768, 726: 6.5 / (3.3 * 72)}


@pytest.fixture
def report(perceptron, page):
    def opened(*runs, screen=PHONE):
        perceptron("report", *runs, "--out", "a.html")
        page.set_viewport_size(screen)
        page.goto(Path("a.html").absolute().as_uri())
        return page

    return opened


@pytest.fixture
def ticks(perceptron, page):
    def of(name, pattern):
        """Returns where the browser puts those texts of a plot that match, by the last of each."""
        perceptron("plot", "last", name, "--out", "a.svg", "--width", 10)
        page.goto(Path("a.svg").absolute().as_uri())
        found = {}
        for text in page.locator("text").all():
            if re.fullmatch(pattern, text.text_content()):
                box = text.bounding_box()
                middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
                found[text.text_content()] = middle
        return found

    return of


def column(page, heading):
    headings = [text.strip() for text in page.locator("th").all_text_contents()]
    return page.locator(f"td:nth-child({headings.index(heading) + 1})")


def is_on_top(cell):
    """Whether both ends of the cell are on the screen, with no other cell over them."""
    return cell.evaluate(
        """cell => {
          const box = cell.getBoundingClientRect(), y = box.top + box.height / 2;
          return [box.left + 2, box.right - 2].every(x => document.elementFromPoint(x, y) == cell)
        }"""
    )


def check_table_on_a_phone(page, deciding):
    scroll = page.locator(".scroll")
    scroll.scroll_into_view_if_needed()
    assert scroll.evaluate("box => box.scrollWidth > box.clientWidth")
    assert is_on_top(column(page, deciding).first)
    for distance in (0, 70, 9999):
        scroll.evaluate(f"box => box.scrollLeft = {distance}")
        lefts = "cells => cells.map(cell => cell.getBoundingClientRect().left)"
        cells = page.locator("tbody tr:first-child td").evaluate_all(lefts)
        assert page.locator("th").evaluate_all(lefts) == cells
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def plots_as_shown(page):
    """Returns the widths of the pictures that the page chose, and checks the size of their text."""
    sizes = page.locator("picture img").evaluate_all(
        "all => all.map(i => [i.naturalWidth, i.width])"
    )
    assert min(SMALLEST_TEXT[natural] * shown for natural, shown in sizes) >= 8
    return {natural for natural, _ in sizes}


def test_the_plots_of_a_run_that_is_not_computed_again_keep_a_legible_size(perceptron, report):
    rows = ["x,y", *(f"{n * n / 7},{'ab'[n > 10]}" for n in range(20))]
    Path("t.csv").write_text("\n".join(rows), "utf-8")
    perceptron("dataset=file", "dataset.path=t.csv", "report.model=false")
    Path("t.csv").unlink()
    page = report()
    assert plots_as_shown(page) == {1280}
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.locator("picture").first.click()
    assert page.locator("picture img").first.bounding_box()["width"] < PHONE["width"]


def test_a_report_answers_first_sorts_replays_fits_a_phone_and_asks_for_nothing(
    perceptron, page, report, monkeypatch
):
    from playwright.sync_api import expect

    monkeypatch.setattr(reporting, "MAX_SECONDS", 600)  # however busy this machine is
    said = perceptron(*CLEAR_WIN, "report.model=false", "report.replay=true")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    report()
    answer = page.locator("#verdict p").first
    expect(answer).to_be_in_viewport(ratio=0.99)
    assert answer.text_content() == said.out.splitlines()[0]
    assert "kernel" in answer.text_content()

    check_table_on_a_phone(page, "val/accuracy")
    for order in (["kernel", "averaged"], ["averaged", "kernel"]):
        page.locator("th", has_text="val/accuracy").get_by_role("button").dispatch_event("click")
        expect(column(page, "learner")).to_have_text(order)

    assert plots_as_shown(page) == {726}

    page.locator("iframe").scroll_into_view_if_needed()
    replay = page.frame_locator("iframe")
    expect(replay.locator("#place")).to_contain_text("1 /")
    first = replay.locator("#frame").screenshot()
    replay.get_by_label("Next frame").click()
    assert replay.locator("#frame").screenshot() != first
    assert [url for url in asked if not url.startswith("data:")] == [page.url]


def test_the_deciding_score_is_in_view_behind_many_keys_or_among_many_configs(perceptron, report):
    keys = ("train.init=zeros,random", "train.learning_rate=0.1,1", "train.iterations=10,20")
    perceptron("-m", *keys, "train.init_scale=0.01,0.1", "dataset.val_fraction=0.3", *QUICK)
    check_table_on_a_phone(report(), "val/accuracy")

    learners = "train=lesson,classic,pocket,averaged,kernel"
    perceptron("-m", "dataset=moons,circles", "dataset.val_fraction=0.3", learners, *QUICK)
    page = report()
    check_table_on_a_phone(page, "kernel")
    assert "ranks" in page.locator("img").first.get_attribute("alt")


def test_long_names_leave_room_for_two_learners_and_are_not_covered(perceptron, report):
    for name in ("banknote_authentication.csv", "b.csv"):
        rows = ["x,y", *(f"{n * n / len(name)},{'ab'[n > 30]}" for n in range(40))]
        Path(name).write_text("\n".join(rows), "utf-8")
    data = ("dataset=file", "dataset.path=banknote_authentication.csv,b.csv", "dataset.folds=2")
    perceptron("-m", *data, "train=averaged,kernel,KNeighborsClassifier", *QUICK)
    page = report()
    page.locator(".scroll").scroll_into_view_if_needed()
    *whole, second_learner = page.locator("tbody tr:first-child td").all()[:4]
    assert all(map(is_on_top, whole))
    assert second_learner.bounding_box()["x"] < PHONE["width"] - 70  # its score is in view


def test_the_updates_are_in_view_where_every_score_is_the_same(perceptron, report):
    perceptron("+experiment=novikoff", "dataset.class_sep=2,4", "seed=0", *QUICK)
    check_table_on_a_phone(report(), "updates")


def test_all_pairs_has_its_maps_first_and_every_column_sorts_by_its_value(
    perceptron, report, ticks
):
    pairs = "dataset.pair=0v1,7v9,3v5,4v9,0v7,5v8,1v4"
    perceptron("+experiment=all_pairs", pairs, SAMPLE, *QUICK)
    page = report(screen={"width": 1280, "height": 900})
    maps = page.locator("img[alt*='each pair']")
    assert maps.first.bounding_box()["y"] < 450
    assert maps.nth(1).bounding_box()["y"] < page.locator("table").bounding_box()["y"]

    for heading in page.locator("th").all()[1:]:
        for is_descending in (True, False):
            heading.get_by_role("button").click()
            texts = column(page, heading.text_content().strip()).all_text_contents()
            numbers = [float(re.search(r"\d[\d.,]*", text)[0].replace(",", "")) for text in texts]
            assert numbers == sorted(numbers, reverse=is_descending), heading.text_content()

    words = ticks("pairs_margin", ".*")
    assert not any("$" in text for text in words)
    numbers = [x for text, (x, _) in words.items() if re.fullmatch(r"[\d.]+", text)]
    assert sum(x > max(numbers) - 25 for x in numbers) >= 3  # the colour bar is on the right


def test_a_proof_has_its_margin_and_bound_and_is_not_taken_for_the_runs_own_plane(
    perceptron, report
):
    run = perceptron("dataset=mnist_2v5", SAMPLE, "report.separability=true", *QUICK).id
    found = client().get_run(run).data.metrics
    text = report().locator("dl").text_content()
    assert f"margin is {found['data/max_margin']:.4g}" in text
    assert f"{found['data/mistake_bound']:,.0f} updates" in text
    assert f"own boundary is another, with training accuracy {found['train/accuracy']:.4f}" in text


def test_a_curve_shows_its_rise_from_chance(perceptron, report, ticks):
    perceptron("dataset=mnist_1v0", SAMPLE, "train=classic", "report.model=false")
    source = report().get_by_alt_text("The learning curve").get_attribute("src")
    picture = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).convert("L")
    is_black = np.asarray(picture)[130:625, 140:950] < 40  # inside the axes, whose line is black
    assert is_black.any(axis=1).mean() > 0.75
    assert {"50%", "100%"} <= ticks("learning_curve", r"\d+%").keys()


def test_sizes_and_curves_have_readable_logarithmic_axes(perceptron, ticks):
    sizes = ("dataset.n_samples=500", "dataset.train_size=10,30,100,300")
    perceptron("-m", "dataset=moons", "train=classic", *sizes, *QUICK)
    x = {int(text): x for text, (x, _) in ticks("accuracy", r"\d+").items()}
    assert x[100] - x[10] == pytest.approx(x[300] - x[30], abs=2)
    rows = json.loads(perceptron("compare", "--format", "json").out)
    assert rows[-1]["examples_seen"] > 10 * rows[0]["examples_seen"]
    x = {
        int(text.replace("k", "000")): x
        for text, (x, _) in ticks("learning_curves", r"\d+k?").items()
    }
    assert x[1000] - x[100] == pytest.approx(x[100] - x[10], abs=2)
