"""The replay in real Chromium: in the MLflow UI's preview, and inside another page."""

import html
import re

import pytest

from tests.support import artifacts
from tests.system import test_ui

pytestmark = pytest.mark.system
# With so many updates, the replay has a frame for every tenth iteration.
LONG = ("report.replay=true", "dataset.flip_y=0.5")


def steps_in_sight(page, replay):
    from playwright.sync_api import expect

    frame, place = replay.locator("#frame"), replay.locator("#place")
    expect(place).to_have_text("1 / 11")
    expect(frame).to_be_in_viewport(ratio=0.99)
    box, window = frame.bounding_box(), page.viewport_size
    assert box["height"] > 150 and box["y"] + box["height"] <= window["height"]
    assert box["x"] + box["width"] <= window["width"]
    first = page.screenshot(clip=box)
    replay.get_by_label("Next frame").click()
    expect(place).to_have_text("2 / 11")
    second = page.screenshot(clip=box)
    replay.get_by_role("slider").press("End")
    expect(frame).to_have_attribute("alt", re.compile("^200 examples seen"))
    assert len({first, second, page.screenshot(clip=box)}) == 3
    replay.get_by_role("slider").press("Home")
    assert page.screenshot(clip=box) == first
    replay.get_by_role("button", name="Play").click()
    expect(place).to_have_text("11 / 11")


def test_it_can_be_stepped_through_in_the_ui(perceptron, page):
    run = perceptron(*LONG).id
    page.set_viewport_size({"width": 1366, "height": 768})
    with test_ui.ui() as links:
        address = links[0].partition("#")[0]
        page.goto(f"{address}#/experiments/1/runs/{run}/artifacts?workflowType=machine_learning")
        page.get_by_text("replay.html").click()
        steps_in_sight(page, page.frame_locator("iframe"))


def test_the_arrow_keys_step_after_a_click_on_play(perceptron, page):
    from playwright.sync_api import expect

    run = perceptron("dataset=and", "train=classic", "train.shuffle=false", "report.replay=true")
    page.clock.install(time=0)
    page.goto((artifacts(run.id) / "replay.html").absolute().as_uri())
    page.clock.pause_at(3600)
    place = page.locator("#place")
    page.get_by_role("button", name="Play").click()
    expect(place).to_have_text("2 / 13")
    page.keyboard.press("ArrowRight")
    page.clock.run_for(5000)  # a step also stops the playing
    expect(place).to_have_text("3 / 13")
    page.get_by_role("slider").press("ArrowLeft")  # the slider does not step a second time
    expect(place).to_have_text("2 / 13")
    for _ in range(2):
        page.keyboard.press("ArrowLeft")
    expect(place).to_have_text("1 / 13")


def test_it_fits_a_phone_inside_a_report_and_asks_for_nothing(perceptron, page):
    replay = (artifacts(perceptron(*LONG).id) / "replay.html").read_text("utf-8")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 360, "height": 640})
    look = 'sandbox="allow-scripts" style="width: 100%; height: 260px; border: 0"'
    page.set_content(f'<iframe {look} srcdoc="{html.escape(replay)}"></iframe>')
    steps_in_sight(page, page.frame_locator("iframe"))
    assert all(url.startswith("data:") for url in asked)
