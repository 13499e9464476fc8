"""The trace viewer and the dashboard in real JupyterLab."""

import subprocess
import sys

import pytest

from tests.widgets.lab import PATIENCE_SECONDS, ROOT
from tests.widgets.scripted_runs import AWKWARD

expect = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright").expect
SETUP = "import ctxlab as cl\nfrom tests.widgets.scripted_runs import *\n"


def assert_inert(lab, widget):
    assert widget.locator("script, img, table:not(.cl-arms)").count() == 0
    assert lab.page.evaluate("window.ran") is None


def test_stepping_through_a_trace(lab):
    widget = lab.show(
        f"{SETUP}viewer = cl.trace_viewer([call('rules', 'note=It is red.'), call('brief', lane='subagent 1'), "
        "call('rules', 'note=It is red.', 'page=' + AWKWARD, read=200), "
        "call('rules', 'note=It is blue.', read=100)])\nviewer"
    )
    tile = {name: widget.locator(f"[data-tile={name}] .cl-figure") for name in ("window", "cache", "changes")}
    expect(widget.locator(".cl-lane-name > :first-child")).to_have_text(["main", "subagent 1"])
    expect(tile["cache"]).to_have_text("0%")

    widget.get_by_label("Next call").click()
    expect(widget.locator(".cl-lane.selected")).to_contain_text("subagent 1")
    lab.page.keyboard.press("ArrowRight")
    for name, text in {"window": "300 tokens", "cache": "67%", "changes": "1 added"}.items():
        expect(tile[name]).to_have_text(text)
    expect(widget.locator(".cl-passage.block .cl-text")).to_have_text(AWKWARD)
    assert_inert(lab, widget)

    widget.locator("[data-block=note]").click()
    lab.expect("[viewer.index, viewer.block]", [2, "note"])
    lab.page.keyboard.press("ArrowUp")
    lab.expect("viewer.block", "rules")

    widget.get_by_label("Next rewrite").click()
    expect(tile["changes"]).to_have_text("1 edited, 1 removed")
    expect(widget.locator("del, ins")).to_have_text(["red.", "blue."])
    widget.locator(".cl-lane-surface").click(position={"x": 5, "y": 20})
    lab.expect("viewer.index", 0)
    lab.execute("viewer.index = 1")
    expect(tile["window"]).to_have_text("100 tokens")
    boxes = [widget.locator(name).bounding_box() for name in (".cl-lane-cursor", ".cl-ticks span:text-is('1')")]
    assert boxes[0]["x"] + boxes[0]["width"] / 2 == pytest.approx(boxes[1]["x"] + boxes[1]["width"] / 2, abs=2)


def test_attention_shades_the_text(lab):
    widget = lab.show(
        f"{SETUP}from tests.support.tiny import tiny_local\n"
        "viewer = cl.trace_viewer([call('rules', 'note=It is red.')], tiny_local())\nviewer"
    )
    widget.get_by_role("button", name="Attention").click()
    expect(widget.locator(".cl-shade")).to_have_text(list("It is red."))
    share = lab.python("viewer.blocks['attention']['note']")
    expect(widget.locator("[data-block=note] .cl-number").last).to_have_text(f"{share:.1%}")


def test_selecting_a_failure_opens_its_trace(lab):
    widget = lab.show(f"{SETUP}result = comparison()\nboard = cl.dashboard(result)\nboard")
    expect(widget.locator("[data-arm=aot]")).to_contain_text(lab.python("result.report().sections[0].table.iloc[0, 1]"))
    expect(widget.locator(".cl-point circle")).to_have_count(3)
    expect(widget.locator(".cl-trace")).to_be_hidden()

    widget.get_by_title("jit: cut off, 1 of 8").click()
    expect(widget.locator(".cl-failure")).to_have_count(1)
    widget.locator(".cl-failure").click()
    expect(widget.locator(".cl-passage.reply .cl-text")).to_have_text("The code")
    expect(widget.locator(".cl-opened")).to_contain_text(AWKWARD)
    lab.expect("[board.arm, board.cause, board.failure, board.index]", ["jit", "cut off", "jit/q2", 1])
    widget.get_by_label("Previous call").click()
    expect(widget.locator(".cl-passage.reply")).to_contain_text("search_docs")
    assert_inert(lab, widget)

    widget.get_by_title("Show every failure").click()
    expect(widget.locator(".cl-failure")).to_have_count(22)
    widget.locator(".cl-failure").first.click()
    lab.page.keyboard.press("ArrowDown")
    lab.expect("board.failure == board.failures.index[1]", True)
    widget.get_by_role("button", name="Close", exact=True).click()
    expect(widget.locator(".cl-trace")).to_be_hidden()


def test_the_dashboard_fills_in_while_another_process_runs(lab, tmp_path):
    widget = lab.show(f"{SETUP}board = cl.dashboard({str(tmp_path)!r})\nboard")
    expect(widget).to_contain_text("Waiting for a run")
    code = f"{SETUP}comparison(lambda _: input(), strategies='aot', questions=3, out={str(tmp_path)!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdin=subprocess.PIPE, text=True) as run:
        print("No idea.", file=run.stdin, flush=True)
        widget.get_by_text("1 of 3 trials so far").wait_for()
        widget.locator(".cl-failure").click()
        expect(widget.locator(".cl-passage.reply")).to_contain_text("No idea.")
        run.communicate("Pass.\nPass.\n")
    expect(widget.locator(".cl-state")).to_have_text("3 trials")
    expect(widget.locator(".cl-failure")).to_have_count(3)
    expect(widget.locator(".cl-passage.reply")).to_contain_text("No idea.")
    lab.execute("board.close()")


def test_the_dashboard_fills_in_while_the_run_keeps_the_kernel_busy_and_keeps_a_click(lab, tmp_path):
    widget = lab.show(f"{SETUP}board = cl.dashboard({str(tmp_path)!r})\nboard")
    code = f"""
import os, time
replies, deadline = iter(["No idea.", "Pass."]), time.monotonic() + {PATIENCE_SECONDS}
def respond(_):
    reply = next(replies)
    while reply == "Pass." and not os.path.exists({str(tmp_path / "go")!r}) and time.monotonic() < deadline:
        time.sleep(0.05)
    return reply
comparison(respond, strategies="aot", questions=2, out={str(tmp_path)!r})"""
    start = "code => void jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code})"
    lab.page.evaluate(start, code)
    widget.get_by_text("1 of 2 trials so far").wait_for()
    widget.locator(".cl-failure").click()
    (tmp_path / "go").touch()
    expect(widget.locator(".cl-state")).to_have_text("2 trials")
    expect(widget.locator(".cl-passage.reply")).to_contain_text("No idea.")
    lab.execute("board.close()")
