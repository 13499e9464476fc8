import re

import pytest

from tests.widgets.prompts import HOSTILE_NAME, HOSTILE_TEXT

expect = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright").expect

SETUP = """
import ctxlab as cl, pandas as pd
from tests.support.tiny import tiny_local
from tests.widgets.prompts import hostile, shed
model = tiny_local()
"""
ORDER = "[block.name for block in studio.prompt]"


def show(lab, arguments):
    return lab.show(f"{SETUP}studio = cl.studio(model, {arguments}, answer='5821', max_tokens=4)\nstudio")


def row(widget, name):
    return widget.get_by_role("listitem", name=name, exact=True)


def readings(widget):
    expect(widget).to_have_attribute("aria-busy", "false")
    found = widget.locator("[data-reading]").evaluate_all("all => all.map(it => [it.dataset.reading, it.textContent])")
    return dict(found)


def number(text):
    return float(re.sub("[$,]", "", text).replace("−", "-"))


def drag(lab, widget, name, to):
    start, end = row(widget, name).bounding_box(), row(widget, to).bounding_box()
    lab.page.mouse.move(start["x"] + 200, start["y"] + start["height"] / 2)
    lab.page.mouse.down()
    lab.page.mouse.move(start["x"] + 200, end["y"] + end["height"] / 2, steps=3)


def test_dragging_a_block_changes_all_three_readings(lab):
    widget = show(lab, "shed()")
    row(widget, "clock").focus()  # the selected block is always among those on the attention card
    before = readings(widget)
    drag(lab, widget, "clock", to="question")
    lab.page.keyboard.press("Escape")
    lab.page.mouse.up()
    expect(widget.get_by_role("button", name="Undo")).to_be_disabled()

    drag(lab, widget, "clock", to="shed")
    lab.page.mouse.up()
    lab.expect(ORDER, ["rules", "manual", "shed", "clock", "question"])
    after = readings(widget)
    assert {name for name in before if before[name] != after[name]} >= {"logprob", "attention", "reused", "cost"}
    assert number(after["logprob"]) == pytest.approx(
        lab.python("tiny_local().logprob(studio.prompt, '5821')"), abs=0.01
    )
    assert number(after["reused"]) == lab.python("model.render(studio.prompt).spans['clock'].start")
    mass = lab.python("tiny_local().attention(studio.prompt, answer='5821').by_block()['mass']['manual']")
    expect(row(widget, "manual")).to_contain_text(f"{mass:.1%}")
    expect(widget.locator(".cl-delta").last).to_contain_text("▼ −$")
    assert lab.python("studio.selected") == "clock"

    widget.get_by_role("button", name="Reset").click()
    assert readings(widget) == before


def test_the_keyboard_moves_switches_and_edits_and_the_buttons_run_and_export(lab):
    widget = show(lab, "shed(10), data=pd.DataFrame({'question': ['Which?', 'When?'], 'answer': ['5821', '9']})")
    keys = lab.page.keyboard
    row(widget, "rules").focus()
    for key in ("ArrowDown", "Shift+ArrowDown", "v", "b", "b", "z", "ArrowUp", "Space", "End", "Enter"):
        keys.press(key)
    keys.type(" Be brief, bvz")
    keys.press("Escape")
    lab.expect("studio.prompt['question'].text", "What is the shed code? Be brief, bvz")
    assert lab.python(ORDER) == ["rules", "clock", "shed", "question"]
    assert lab.python("[studio.prompt['clock'].volatility, studio.prompt['clock'].cache]") == ["static", "5m"]
    assert "question, was clock" in readings(widget)["invalidated"]
    assert lab.page.locator(".jp-Cell").count() == 1  # JupyterLab has shortcuts on the same keys

    widget.get_by_role("button", name="Python").click()
    assert widget.locator("pre").text_content() == lab.python("studio.code")
    widget.get_by_role("button", name="Run questions").click()
    expect(widget.locator(".cl-run")).to_contain_text("No detectable difference")
    assert lab.python("len(studio.result.trials)") == 4
    widget.get_by_role("button", name="Pin as baseline").click()
    lab.expect("studio.baseline == studio.prompt", True)
    expect(widget.locator(".cl-run")).to_contain_text("from before your last change")


def test_markup_stays_text_and_stale_readings_are_marked_busy(lab):
    widget = show(lab, "hostile()")
    expect(row(widget, HOSTILE_NAME)).to_contain_text(HOSTILE_TEXT)
    widget.get_by_role("button", name="Python").click()
    lab.execute("import threading; go = threading.Event(); studio._background.submit(go.wait)")
    row(widget, HOSTILE_NAME).get_by_role("button", name="Edit").click()
    expect(widget.locator("textarea")).to_have_value(HOSTILE_TEXT)
    widget.locator("textarea").fill(HOSTILE_TEXT * 40)
    expect(widget).to_have_attribute("aria-busy", "true")
    lab.execute("go.set()")
    expect(widget.get_by_role("alert")).to_contain_text("window")
    assert widget.locator("script, img").count() == 0 and lab.page.evaluate("window.ran") is None
    widget.get_by_role("button", name="Undo").click()
    assert number(readings(widget)["logprob"]) < 0
