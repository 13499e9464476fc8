"""Every policy gives a request that the API's rules accept, at every cut of any history."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxlab.core import Block, Prompt, Tool, ToolCall
from ctxlab.models.claude.request import to_request
from ctxlab.strategies.history import History, Rejected, Trigger, clip, compact, escalate, mask, summarise, truncate
from ctxlab.strategies.history.cuts import SUMMARY, cut_at, cut_points, with_breakpoints
from ctxlab.strategies.history.policies import reload_index
from ctxlab.strategies.memory import Memory
from tests.support import anthropic_rules as rules
from tests.support.perfect_reader import PerfectReader

TOOL = Tool("look", "Look something up.", {"type": "object", "properties": {}})
PREFIX = (Block("rules", "Be brief.", "system"), Block("manual", "Page one.", volatility="static", cache="1h"))
POLICIES = {
    "truncate": truncate,
    "mask": lambda keep: mask(round(5 * keep)),
    "clip": clip,
    "summarise": summarise,
    "compact": compact,
    "reload_index": lambda keep: reload_index(Memory("no notes here"), keep),
    "escalate": lambda keep: escalate(mask(1), compact(keep), truncate(keep), until=keep),
}
# A step thinks or not, talks or not, and makes parallel calls whose results have these lengths.
STEPS = st.tuples(st.booleans(), st.booleans(), st.lists(st.integers(0, 400), min_size=1, max_size=3))
# A turn has steps, and then ends on a reply, a reply after thinking, or the user's interruption.
TURNS = st.lists(st.tuples(st.lists(STEPS, max_size=3), st.sampled_from(["reply", "think", "none"])), max_size=4)


def body_of(prompt):
    return to_request(prompt, "claude-sonnet-5-5", 100)


def assert_valid(prompt):
    rules.check(body := body_of(with_breakpoints(prompt)))
    assert body["messages"][0]["role"] == "user"


class Checking(PerfectReader):
    def generate(self, prompt, max_tokens=None):
        assert_valid(prompt)
        return super().generate(prompt, max_tokens)


def signed(blocks, name):
    before = rules.parts_of(body_of(Prompt(blocks, tools=[TOOL])))
    thought = {"type": "thinking", "thinking": "Hm.", "signature": rules.signature(before, "Hm.")}
    return Block(name, role="assistant", opaque=thought)


def step_blocks(before, step, label):
    thinks, talks, lengths = step
    ids = [f"{label}_{number}" for number in range(len(lengths))]
    return [
        *([signed(before, f"thinking {label}")] if thinks else []),
        *[Block(f"aside {label}", "Looking.", "assistant")] * talks,
        *(Block(f"call {id}", role="assistant", call=ToolCall(id, "look", {})) for id in ids),
        *(Block(f"result {id}", "x" * length, result_of=id) for id, length in zip(ids, lengths, strict=True)),
    ]


@st.composite
def histories(draw):
    blocks = list(PREFIX)
    for number, (steps, ending) in enumerate([*draw(TURNS), (draw(st.lists(STEPS, max_size=3)), "none")]):
        blocks.append(Block(f"user {number}", f"Message {number}."))
        for index, step in enumerate(steps):
            blocks += step_blocks(blocks, step, f"t{number}s{index}")
        if ending == "think":
            blocks.append(signed(blocks, f"thinking {number}"))
        if ending != "none":
            blocks.append(Block(f"reply {number}", "Done.", "assistant"))
    return Prompt(blocks, tools=[TOOL])


@given(histories())
def test_every_cut_is_valid_with_or_without_a_summary(history):
    assert_valid(history)
    for point in cut_points(history.blocks):
        assert_valid(cut_at(history, point))
        assert_valid(summarised := cut_at(history, point, [Block(SUMMARY, "So far.")]))
        assert_valid(history.with_blocks(history.blocks[:point]).extended([Block("instruction", "Summarise.")]))
        for again in cut_points(summarised.blocks):
            assert_valid(cut_at(summarised, again))


@pytest.mark.parametrize("name", POLICIES)
@given(histories(), st.floats(0, 0.99))
def test_a_policy_keeps_the_request_valid_and_the_prefix_and_request_whole(name, history, keep):
    try:
        shorter = POLICIES[name](keep)(history, Checking(400, lambda facts: "Short."))
    except Rejected:
        return
    assert_valid(shorter)
    assert (shorter.blocks[:2], shorter.tools) == (PREFIX, history.tools)
    assert [block for block in history if block.name.startswith("user")][-1] in shorter.blocks
    originals = {block.name: block for block in history}
    for block in shorter:
        if block.name in originals and not block.result_of:
            assert block == originals[block.name]


@pytest.mark.parametrize("name", POLICIES)
@given(histories(), st.floats(0, 0.99))
def test_a_final_unanswered_call_can_still_be_answered(name, history, keep):
    waiting = history.extended([Block("last call", role="assistant", call=ToolCall("last", "look", {}))])
    try:
        shorter = POLICIES[name](keep)(waiting, Checking(400, lambda facts: "Short."))
    except Rejected:
        return
    assert shorter.blocks[-1] == waiting.blocks[-1]
    assert_valid(shorter.extended([Block("last result", "Found.", result_of="last")]))


@pytest.mark.parametrize("name", POLICIES)
@given(st.lists(st.lists(STEPS, max_size=3), min_size=1, max_size=5), st.floats(0, 0.99))
def test_requests_stay_valid_through_repeated_edits(name, turns, keep):
    model = Checking(300, lambda facts: "Short.")
    history = History(Prompt(PREFIX, tools=[TOOL]), model, POLICIES[name](keep), Trigger(turns=2))
    for number, steps in enumerate(turns):
        history.add(Block("user", f"Message {number}."))
        for index, step in enumerate(steps):
            assert_valid(sent := history.prompt())
            history.add(*step_blocks([replace(block, cache=None) for block in sent], step, f"t{number}s{index}"))
        assert_valid(history.prompt())
        history.add(Block("reply", "Done.", "assistant"))


def test_the_rules_do_reject_what_the_policies_avoid():
    blocks = [*PREFIX, Block("user", "Go.")]
    blocks += step_blocks(blocks, (False, False, [99]), "a")
    blocks += step_blocks(blocks, (True, False, [99]), "b")
    naively_masked = [replace(block, text="Gone.") if block.result_of == "a_0" else block for block in blocks]
    with pytest.raises(rules.Rejected, match="bound to a different conversation"):
        assert_valid(Prompt(naively_masked, tools=[TOOL]))
    assert_valid(mask(1)(Prompt(blocks, tools=[TOOL]), PerfectReader()))
