"""Other tests pass only because the fake accepts their requests, so its strictness is tested too."""

from contextlib import suppress

import anthropic
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ctxlab.core import Block, InputError, Prompt, ToolCall
from ctxlab.models.claude.request import to_request
from tests.support import anthropic_rules
from tests.support.fake_anthropic import thinking

MODEL = "claude-sonnet-5-5"
CALL = {"type": "tool_use", "id": "c1", "name": "search", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "c1"}


def text(words="x", ttl=None):
    return {"type": "text", "text": words} | ({"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {})


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


@pytest.fixture
def send(server):
    client = server.client()
    return lambda *messages: client.messages.create(model=MODEL, max_tokens=99, messages=list(messages))


@pytest.mark.parametrize(
    "messages, fragment",
    [
        ([user(text()), assistant(text())], "prefill"),
        ([user(text(" "))], "must be non-empty"),
        ([user(*[text(ttl="5m")] * 5)], "maximum of 4"),
        ([user(text(ttl="5m"), text(ttl="1h"))], "must not come after"),
        ([user(text()), assistant(CALL), user(text())], "ids were found without"),
        ([user(text()), assistant(CALL), user(text(), RESULT)], "ids were found without"),
        ([user(RESULT)], "unexpected `tool_use_id`"),
        ([user(text()), {"role": "system", "content": "x"}, user(text())], "system message"),
    ],
)
def test_invalid_requests_are_rejected(send, messages, fragment):
    with pytest.raises(anthropic.BadRequestError, match=fragment):
        send(*messages)


def test_only_the_oldest_or_newest_thinking_may_be_left_out(server, send):
    server.respond = lambda body: [thinking("hm"), "x"]
    thoughts = []

    def history(kept):
        turns = [assistant(*[thought] * (i in kept), text()) for i, thought in enumerate(thoughts)]
        return [user(text()), *(turn for reply in turns for turn in (reply, user(text())))]

    for _ in range(3):
        thoughts.append(send(*history({0, 1, 2})).content[0].to_dict())
    for kept in ({0, 1}, {1, 2}, set()):
        send(*history(kept))
    with pytest.raises(anthropic.BadRequestError, match="different conversation"):
        send(*history({0, 2}))
    thoughts[0]["thinking"] = "altered"
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        send(*history({0}))


@pytest.mark.parametrize("size, added, read", [(100, 19, 100), (100, 20, 0), (99, 1, 0)])
def test_the_cache_has_a_minimum_and_a_lookback(send, size, added, read):
    send(user(text("abc" * size, "5m")))
    usage = send(user(text("abc" * size), *[text()] * (added - 1), text(ttl="5m"))).usage
    assert (usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (read, size + added - read)


def test_a_run_of_calls_or_results_is_one_position(send):
    send(user(text("abc" * 100, "5m")))
    calls = [CALL | {"id": f"c{i}"} for i in range(12)]
    results = [RESULT | {"tool_use_id": f"c{i}"} for i in range(12)]
    reply = send(user(text("abc" * 100)), assistant(*calls), user(*results, text(ttl="5m")))
    assert reply.usage.cache_read_input_tokens == 100


SHAPES = {
    "s": {"text": "x", "role": "system"},
    "u": {"text": "x"},
    "a": {"text": "x", "role": "assistant"},
    "_": {"text": " "},
    "c": {"role": "assistant", "call": ToolCall("c1", "search", {})},
    "r": {"result_of": "c1"},
}


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from([*SHAPES]), st.sampled_from([None, None, "5m", "1h"])), min_size=1))
@example([("u", "1h"), ("c", None), ("r", None), ("_", "5m"), ("s", None)])
def test_whatever_ctxlab_is_willing_to_send_is_accepted(shapes):
    prompt = Prompt(Block(f"b{i}", cache=cache, **SHAPES[shape]) for i, (shape, cache) in enumerate(shapes))
    with suppress(InputError):
        anthropic_rules.check(to_request(prompt, MODEL, 9, salt="s"))
