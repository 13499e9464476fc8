import gzip
import json

import anthropic.types
import pytest

from ctxlab.core import InputError, Prompt
from ctxlab.tasks.transcripts import read_transcripts

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


def call(id, arguments='{"order": 17}', name="track"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


OPENAI = {
    "tools": [{"type": "function", "function": {"name": "track", "description": "Find it.", "parameters": SCHEMA}}],
    "messages": [
        said("developer", "Run the café's depot."),
        said("user", [{"type": "text", "text": "Where is 17?"}]),
        said("assistant", None, tool_calls=[call("a")]),
        said("tool", "Leeds", tool_call_id="a"),
        said("assistant", "In Leeds."),
    ],
}
ANTHROPIC = {
    "tools": [{"name": "track", "description": "Find it.", "input_schema": SCHEMA}],
    "system": [{"type": "text", "text": "Run the café's depot.", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        said("user", "Where is 17?"),
        said("assistant", [{"type": "tool_use", "id": "b", "name": "track", "input": {"order": 17}}]),
        said("user", [{"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "Leeds"}]}]),
        said("assistant", [anthropic.types.TextBlock(type="text", text="In Leeds.")]),
    ],
}


def only(source):
    read = read_transcripts(source)
    [conversation] = read.conversations
    return conversation, " ".join(read.notes)


def test_both_formats_give_the_same_conversation():
    conversation, notes = only(OPENAI)
    assert (conversation, notes) == (only(ANTHROPIC)[0], "")
    assert [block.text for block in conversation.system] == ["Run the café's depot."]
    assert [block.text for block in conversation.blocks] == ["Where is 17?", "", "Leeds", "In Leeds."]
    assert conversation.blocks[1].call.arguments == {"order": 17}
    assert conversation.tools[0].parameters == SCHEMA


MESSAGES = OPENAI["messages"]


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("a.json", json.dumps(MESSAGES, indent=1), 1),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, MESSAGES)), 1),
        ("a.jsonl", f"\ufeff{json.dumps(MESSAGES)}\n{json.dumps(OPENAI)}", 2),
        ("a.json", json.dumps([MESSAGES, {"traj": MESSAGES}, {"request": OPENAI}]), 3),
        ("a.json.gz", json.dumps({"conversations": [OPENAI, OPENAI]}), 2),
    ],
    ids=["list", "message a line", "conversation a line", "mixed", "wrapped"],
)
def test_the_shapes_of_a_file(tmp_path, name, text, count):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    (tmp_path / "._a.json").write_bytes(b"\0")
    for source in (tmp_path / name, tmp_path):
        assert [each.blocks for each in read_transcripts(source).conversations] == [only(OPENAI)[0].blocks] * count


def test_a_log_of_requests_is_not_counted_once_for_each_step():
    conversation, notes = only([{"request": {**OPENAI, "messages": MESSAGES[:end]}} for end in (2, 4, 5)])
    assert len(conversation.blocks) == 4
    assert notes.endswith("as in a log of requests: 2.")


def test_a_ragged_log_becomes_a_valid_request():
    conversation, notes = only(
        [
            said("tool", "An orphan.", tool_call_id="gone"),
            said("User", [{"type": "image_url", "image_url": {"url": "x"}}, {"type": "text", "text": "Half \ud83d"}]),
            said("assistant", "", tool_calls=[call("a", "{broken"), call("a", '{"n": NaN}'), call("lost")]),
            said("system", "Be quick."),
            said("tool", {"city": "York"}, tool_call_id="a"),
            said("tool", [{"type": "van"}], tool_call_id="a"),
            said("assistant", None, function_call={"name": "track", "arguments": ""}),
            said("function", 7, name="track"),
            said("assistant", [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, "Done."]),
        ]
    )
    Prompt(conversation.blocks[:1]).extended(conversation.blocks[1:]).check_exchanges()
    assert [b.call.arguments for b in conversation.blocks if b.call][:2] == [{"arguments": "{broken"}, {"n": "NaN"}]
    assert [(b.result_of, b.text) for b in conversation.blocks if b.role == "user"] == [
        (None, "An orphan."),
        (None, "[image_url]"),
        (None, "Half ?"),
        ("call_1", '{"city": "York"}'),
        ("call_2", '[{"type": "van"}]'),
        ("call_3", "No result was recorded."),
        (None, "Be quick."),
        ("call_4", "7"),
    ]
    for mended in ("'image_url'", "'thinking'", "no recorded call", "no recorded result", "define none"):
        assert mended in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no conversation"),
        (json.dumps([said("user", "Hello?")]), "holds no conversation"),
        (json.dumps(OPENAI) + '\n{"messages": [', "line 2: not valid JSON: it ends too soon"),
        ('{"question": "Why?"}', r"the keys \['question'\] in place of a conversation"),
        (json.dumps([said("model", "Hi")]), "message 1: the role is 'model'"),
        (json.dumps([{"role": "user", "parts": ["Hi"]}]), 'there is no "content"'),
        (json.dumps([said("user", [{"text": "Hi"}])]), 'has no "type"'),
        (json.dumps([said("assistant", "", tool_calls=[call("a", name=None)])]), "needs a name"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        read_transcripts(tmp_path / "a.jsonl")


def test_tau_bench(data_dir):
    conversations = read_transcripts(data_dir / "tau-bench").conversations
    assert (len(conversations), len({each.task for each in conversations})) == (200, 50)
    assert sum(block.kind == "tool_result" for each in conversations for block in each.blocks) == 1164
