import pytest

from ctxlab.caching.prices import cost_usd
from ctxlab.core import Block, CallFailed, DoesNotFit, InputError, Prompt, Usage
from ctxlab.models.claude import batch
from ctxlab.models.claude.model import Claude
from tests.support.fake_anthropic import thinking

MODEL = "claude-sonnet-5-5"


def prompts(*keys):
    return {key: Prompt([Block("question", f"say {key}")]) for key in keys}


def test_another_process_collects_each_reply_under_its_key_at_half_price(server, claude):
    server.respond = lambda body: [thinking(), body["messages"][0]["content"][0]["text"][4:]]
    batch_id = claude.submit_batch(prompts("a", "b", "c"), max_tokens=50)
    replies = Claude("claude-opus-5", server.client()).batch_replies(batch_id, poll_seconds=0)
    assert {key: reply.text for key, reply in replies.items()} == {"a": "a", "b": "b", "c": "c"}
    reply = replies["a"]
    assert (reply.usage, reply.seconds) == (Usage(input=2, output=13), None)
    assert reply.blocks[0].opaque == server.messages[0]["content"][0]
    assert cost_usd(reply.model, reply.usage, details=reply.details) == pytest.approx((4 + 130) / 2e6)
    assert claude.batch_replies(batch_id, poll_seconds=0) == replies
    assert len(server.batches) == 1


def test_the_salt_and_betas_go_with_a_batch(server):
    claude = Claude(MODEL, server.client(), betas=["b"], extra={"context_management": {"edits": []}}).salted("s")
    summary = {"type": "compaction", "content": "So far: little."}
    server.respond = lambda body: [summary, body["system"][0]["text"]]
    reply = claude.batch_replies(claude.submit_batch(prompts("a")), poll_seconds=0)["a"]
    assert (reply.blocks[0].opaque, reply.text) == (summary, "[run s]\n")


def test_each_request_fails_in_its_own_way(server, claude):
    server.batch_outcomes = {"late": "expired", "stopped": "canceled", "busy": 529, "bad": 400}
    everything = prompts("fine", *server.batch_outcomes) | {"long": Prompt([Block("corpus", "x" * 18_000)])}
    replies = claude.batch_replies(claude.submit_batch(everything), poll_seconds=0)
    assert replies.pop("fine").text == "ok"
    assert {key: type(error) for key, error in replies.items()} == {
        "late": CallFailed,
        "stopped": CallFailed,
        "busy": CallFailed,
        "bad": InputError,
        "long": DoesNotFit,
    }
    assert (replies["late"].usage, replies["long"].tokens) == (Usage(), 6_000)


@pytest.mark.parametrize("fault", ["early_end", "disconnect"])
def test_partial_results_are_never_passed_off_as_whole(server, claude, fault):
    batch_id = claude.submit_batch(prompts("a", "b"))
    server.fail(fault)
    with pytest.raises(CallFailed):
        claude.batch_replies(batch_id, poll_seconds=0)
    assert set(claude.batch_replies(batch_id, poll_seconds=0)) == {"a", "b"}


def test_waiting_can_be_given_up_and_an_unknown_id_is_an_input_error(server, claude):
    server.polls_until_ended = 10**6
    with pytest.raises(CallFailed, match="still running"):
        claude.batch_replies(claude.submit_batch(prompts("a")), timeout_seconds=0)
    with pytest.raises(InputError, match="batch id"):
        claude.batch_replies("msgbatch_none")


def test_a_submission_is_never_repeated_unasked(server, claude):
    server.fail(500)
    with pytest.raises(CallFailed, match="may have started"):
        claude.submit_batch(prompts("a"))
    assert server.batches == {}


@pytest.mark.parametrize(
    "given, extra, message",
    [
        ({}, {}, "not 0"),
        (prompts("a", "b", "c"), {}, "not 3"),
        (prompts("aot/q1"), {}, "cannot use the key"),
        (prompts("a" * 65), {}, "cannot use the key"),
        (prompts("a"), {"speed": "fast"}, "cannot set `speed`"),
        ({"a": Prompt([Block("corpus", "雪" * 400)])}, {}, "split it"),
        ({"a": Prompt([Block("rules", "r", "system")])}, {}, "Prompt 'a' of the batch"),
    ],
)
def test_limits_are_checked_before_sending(server, monkeypatch, given, extra, message):
    monkeypatch.setattr(batch, "MAX_REQUESTS", 2)
    monkeypatch.setattr(batch, "MAX_BYTES", 1_000)
    with pytest.raises(InputError, match=message):
        Claude(MODEL, server.client(), extra=extra).submit_batch(given)
    assert server.batches == {}
