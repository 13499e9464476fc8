import socket
import traceback

import anthropic
import pytest

from ctxlab.core import Block, CallFailed, DoesNotFit, InputError, Prompt, Usage
from ctxlab.models.claude.model import Claude
from tests.support.fake_anthropic import KEY, STREAM_FAULTS, Rejected

MODEL = "claude-sonnet-5-5"
ASK = Prompt([Block("notes", "n" * 300, cache="1h"), Block("question", "q" * 30)])


def test_passing_errors_are_retried_and_counted(server, claude):
    server.fail(429, 529)
    assert claude.generate(ASK).details["retries"] == 2
    assert claude.generate(ASK).details["retries"] == 0


@pytest.mark.parametrize("status", [408, 429, 500, 529])
def test_exhausted_retries_fail_one_call_and_bill_nothing(server, claude, status):
    server.fail(status, status, status)
    with pytest.raises(CallFailed, match=str(status)) as caught:
        claude.generate(ASK)
    assert (caught.value.usage, len(server.requests)) == (Usage(), 3)


@pytest.mark.parametrize("fault", STREAM_FAULTS)
def test_a_broken_stream_fails_with_the_usage_known_and_frees_its_slot(server, fault):
    claude = Claude(MODEL, server.client(), max_concurrency=1)
    server.fail(fault)
    with pytest.raises(CallFailed) as caught:
        claude.generate(ASK)
    assert caught.value.usage == Usage(input=10, cache_write=100, cache_write_1h=100, output=1)
    assert claude.generate(ASK).text == "ok"


def test_garbled_arguments_fail_one_call(server, claude):
    server.respond = lambda body: {"type": "tool_use", "name": "search", "input": "{query: no}"}
    with pytest.raises(CallFailed, match="could not be read") as caught:
        claude.generate(ASK)
    assert caught.value.usage.prompt == 110


def test_an_unreachable_server_fails_with_unknown_usage():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = anthropic.Anthropic(api_key=KEY, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}", max_retries=0)
        with pytest.raises(CallFailed, match=r"connection to 127\.0\.0\.1 failed") as caught:
            Claude(MODEL, client).generate(ASK)
    assert caught.value.usage is None


def test_a_prompt_beyond_the_window_does_not_fit_and_reports_its_size(claude):
    with pytest.raises(DoesNotFit) as caught:
        claude.generate(Prompt([Block("corpus", "x" * 18_000)]))
    assert caught.value.tokens == 6_000


def test_a_request_of_too_many_bytes_does_not_fit(server, claude):
    server.fail(413)
    with pytest.raises(DoesNotFit):
        claude.generate(ASK)


@pytest.mark.parametrize(
    "fault, remedy",
    [
        (400, "Change the"),
        (401, "valid key"),
        (402, "billing"),
        (403, "may use"),
        (404, "model"),
        ("spend_cap", "Raise"),
    ],
)
def test_configuration_errors_stop_an_experiment(server, claude, fault, remedy):
    server.fail(fault, fault, fault)
    with pytest.raises(InputError, match=remedy) as caught:
        claude.generate(ASK)
    assert type(caught.value) is InputError


@pytest.mark.parametrize("extra", [{"temperature": 0}, {"tool_choice": {"type": "any"}}])
def test_a_rejected_field_is_named(server, extra):
    with pytest.raises(InputError, match=next(iter(extra))):
        Claude(MODEL, server.client(), extra=extra).generate(ASK)


def test_a_missing_key_says_how_to_set_one(server, claude):
    claude.client.api_key = None
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        claude.generate(ASK)
    assert server.requests == []


@pytest.mark.parametrize("status", [400, 401, 500])
def test_a_key_quoted_by_the_server_reaches_no_message_or_traceback(server, claude, status):
    def echo(body):
        raise Rejected(f"bad header {server.headers[-1]['authorization']} and key={KEY}", status)

    server.respond = echo
    with pytest.raises((InputError, CallFailed), match="bad header") as caught:
        claude.generate(ASK)
    assert KEY not in "".join(traceback.format_exception(caught.value))
