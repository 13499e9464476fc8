import json
import subprocess
import sys
from types import MappingProxyType

import pytest

from ctxlab.core import Block, InputError, Prompt, Tool, ToolCall
from ctxlab.models.claude.request import to_request

MODEL = "claude-sonnet-5-5"
FIVE_MINUTES, ONE_HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
THINKING = {"type": "thinking", "thinking": "", "signature": "abc"}
OBJECT = {"type": "object"}
ASK, AGAIN = Block("ask", "Why?"), Block("again", "And?")
ANSWER, RULE = Block("answer", "Because.", "assistant"), Block("rule", "Be brief.", "system")


def call(name="call", id="c1", arguments=MappingProxyType({})):
    return Block(name, role="assistant", call=ToolCall(id, "search", arguments))


def result(name="result", id="c1"):
    return Block(name, "found", result_of=id)


def test_every_kind_of_block_is_sent_in_order():
    prompt = Prompt(
        [
            Block("rules", "Be brief.", "system", "1h"),
            ASK,
            Block("thinking", role="assistant", opaque=MappingProxyType(THINKING)),
            call(arguments={"z": 1, "a": (2,)}),
            Block("result", "no such page", cache="5m", result_of="c1", is_error=True),
        ],
        tools=[Tool("search", "Finds.", OBJECT, cache="1h")],
        schema=OBJECT,
    )
    expected = {
        "model": MODEL,
        "max_tokens": 9,
        "tools": [{"name": "search", "description": "Finds.", "input_schema": OBJECT, "cache_control": ONE_HOUR}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": ONE_HOUR}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Why?"}]},
            {
                "role": "assistant",
                "content": [THINKING, {"type": "tool_use", "id": "c1", "name": "search", "input": {"z": 1, "a": [2]}}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c1",
                        "content": "no such page",
                        "is_error": True,
                        "cache_control": FIVE_MINUTES,
                    }
                ],
            },
        ],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": OBJECT}},
    }
    request = to_request(prompt, MODEL, 9, extra={"output_config": {"effort": "low"}})
    assert json.dumps(request) == json.dumps(expected)


def test_the_salt_comes_before_everything():
    plain = to_request(Prompt([RULE, ASK]), MODEL, 9, salt="s1")
    assert [block["text"] for block in plain["system"]] == ["[run s1]\n", "Be brief."]
    tools = [Tool("a", "First.", OBJECT, cache="5m"), Tool("b", "Second.", OBJECT)]
    with_tools = to_request(Prompt([ASK], tools=tools), MODEL, 9, salt="s1")
    assert [tool["description"] for tool in with_tools["tools"]] == ["[run s1]\nFirst.", "Second."]
    assert "system" not in with_tools


def test_blank_blocks_are_left_out_and_their_breakpoints_kept():
    prompt = Prompt([RULE, Block("none", "", cache="1h"), ASK, Block("silence", " \n", "assistant"), AGAIN])
    request = to_request(prompt, MODEL, 9)
    assert request["system"] == [{"type": "text", "text": "Be brief.", "cache_control": ONE_HOUR}]
    assert [[block["text"] for block in turn["content"]] for turn in request["messages"]] == [["Why?", "And?"]]


def test_an_empty_tool_result_still_answers_its_call():
    request = to_request(Prompt([ASK, call(), Block("result", result_of="c1")]), MODEL, 9)
    assert request["messages"][-1]["content"] == [{"type": "tool_result", "tool_use_id": "c1"}]


def test_a_system_turn_is_sent_only_to_models_that_read_it():
    prompt = Prompt([ASK, RULE, ANSWER, AGAIN])
    assert [turn["role"] for turn in to_request(prompt, MODEL, 9)["messages"]] == [
        "user",
        "system",
        "assistant",
        "user",
    ]
    with pytest.raises(InputError, match="claude-haiku-4-5-20251001 does not support"):
        to_request(prompt, "claude-haiku-4-5-20251001", 9)


@pytest.mark.parametrize(
    "blocks, tools, message",
    [
        ([Block(f"b{i}", "x", cache="5m") for i in range(4)], [Tool("t", "", OBJECT, cache="5m")], "5 cache break"),
        ([Block("b", "x", cache="1h")], [Tool("t", "", OBJECT, cache="5m")], "1h breakpoint on 'b' comes after"),
        ([ASK, Block("t", role="assistant", cache="5m", opaque=THINKING), AGAIN], [], "thinking block 't'"),
        ([ASK, call(), AGAIN], [], "has no result"),
        ([ASK, call(), AGAIN, result()], [], "has no result"),
        ([ASK, result()], [], "not an open call"),
        ([ASK, call(), result(), call("call2"), result("result2")], [], "2 tool calls have the id"),
        ([ASK, call(id="a.b"), result(id="a.b")], [], "rejects the tool call id"),
        ([ASK, call(arguments={"x": {1}}), result()], [], "cannot be written as JSON"),
        ([ASK, ANSWER], [], "ends with the assistant block"),
        ([ASK, ANSWER, Block("blank")], [], "ends with the assistant block"),
        ([RULE], [], "at least one user block"),
        ([Block("blank", " ")], [], "is blank"),
        ([ASK, RULE, AGAIN], [], "must follow a user turn"),
        ([ASK, ANSWER, RULE], [], "must follow a user turn"),
        ([Block("torn", "ab\ud83d")], [], "not valid Unicode at character 2"),
        ([ASK], [Tool("a b", "", OBJECT)], "cannot call a tool named"),
        ([ASK], [Tool("t", "", {"type": "string"})], "JSON Schema with"),
        ([ASK], [Tool("t", "", OBJECT, cache="2h")], "use '5m', '1h' or None"),
    ],
)
def test_what_the_api_would_reject_is_refused(blocks, tools, message):
    with pytest.raises(InputError, match=message):
        to_request(Prompt(blocks, tools=tools), MODEL, 9)


@pytest.mark.parametrize(
    "breakpoints, max_tokens, extra, message",
    [
        (1, 128_001, {}, "at most 128,000"),
        (1, 2.5, {}, "whole number"),
        (1, 9, {"system": "x"}, "set by ctxlab"),
        (4, 9, {"cache_control": FIVE_MINUTES}, "5 cache breakpoints"),
        (1, 9, {"cache_control": ONE_HOUR}, "which is marked 5m"),
    ],
)
def test_settings_are_checked_with_the_prompt(breakpoints, max_tokens, extra, message):
    prompt = Prompt(Block(f"b{i}", "x", cache="5m") for i in range(breakpoints))
    with pytest.raises(InputError, match=message):
        to_request(prompt, MODEL, max_tokens, extra=extra)


def test_requests_and_prices_need_neither_the_sdk_nor_torch():
    modules = "sys, ctxlab.models.claude.request, ctxlab.caching.prices"
    code = f"import {modules}; print('anthropic' in sys.modules, 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False False\n"
