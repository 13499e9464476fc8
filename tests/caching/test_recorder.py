import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest

from ctxlab.caching.audit.requests.result import audit_requests as audit
from ctxlab.caching.recorder import record
from ctxlab.core import InputError
from tests.caching.bodies import MODEL, assistant, body, tool_call, tool_result, usage, user

KEY = "dummy-secret-key"


class Chunks(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Arrives in pieces that split its lines, as a real response does."""

    def __init__(self, content):
        self.pieces = [content[start : start + 37] for start in range(0, len(content), 37)]

    def __iter__(self):
        yield from self.pieces

    async def __aiter__(self):
        for piece in self.pieces:
            yield piece


def respond(request):
    sent = json.loads(request.content)
    if request.url.path.endswith("count_tokens"):
        return httpx2.Response(200, json={"input_tokens": 5})
    if sent["max_tokens"] == 1:
        return httpx2.Response(400, json={"type": "error", "error": {"type": "invalid_request_error", "message": "no"}})
    message = {"id": f"msg_{sent['max_tokens']}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    if not sent.get("stream"):
        return httpx2.Response(200, json=message | {"usage": usage(write=2000, output=60)})
    events = [
        {"type": "message_start", "message": message | {"usage": usage(write=2000, output=2)}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Shut."}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 60, "input_tokens": None},
        },
        {"type": "message_stop"},
    ]
    content = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
    return httpx2.Response(200, stream=Chunks(content), headers={"content-type": "text/event-stream"})


def make_client(kind=anthropic.Anthropic, http=httpx2.Client):
    return kind(api_key=KEY, base_url="http://127.0.0.1:9", http_client=http(transport=httpx2.MockTransport(respond)))


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_calls_and_both_kinds_of_stream_are_recorded_with_their_final_usage(tmp_path):
    client = record(make_client(), path := tmp_path / "log.jsonl")
    assert client.messages.create(**body(max_tokens=10)).usage.output_tokens == 60
    with client.messages.stream(**body(max_tokens=11)) as stream:
        assert "".join(stream.text_stream) == "Shut."
    assert len(list(client.messages.create(**body(max_tokens=12), stream=True))) == 6
    client.beta.messages.create(**body(max_tokens=13))
    lines = lines_of(path)
    assert [line["usage"] for line in lines] == [usage(write=2000, output=60)] * 4
    assert ["first_token_seconds" in line for line in lines] == [False, True, True, False]
    assert audit(path).cost_usd == pytest.approx(4 * (3 * 3 + 2000 * 3.75 + 60 * 15) / 1e6)


def test_an_abandoned_stream_is_recorded_with_the_usage_so_far(tmp_path):
    client = record(make_client(), path := tmp_path / "log.jsonl")
    with client.messages.stream(**body()) as stream:
        next(stream)
    assert [line["usage"] for line in lines_of(path)] == [usage(write=2000, output=2)]


def test_an_async_client(tmp_path):
    client = record(make_client(anthropic.AsyncAnthropic, httpx2.AsyncClient), path := tmp_path / "log.jsonl")

    async def converse():
        await client.messages.create(**body())
        async with client.messages.stream(**body()) as stream:
            await stream.until_done()

    with ThreadPoolExecutor(1) as pool:  # the browser tests may have left a loop running in this thread
        pool.submit(asyncio.run, converse()).result()
    assert [line["usage"]["output_tokens"] for line in lines_of(path)] == [60, 60]


def test_key_order_is_kept_and_no_secret_is_saved(tmp_path):
    client = record(make_client(), path := tmp_path / "log.jsonl")
    request = body(user("why"), assistant(tool_call("c", shelf="A", row=3)), user(tool_result("c")))
    client.messages.create(
        **request, extra_body={"mcp_servers": [{"authorization_token": KEY}]}, extra_headers={"x-key": KEY}
    )
    saved = path.read_text(encoding="utf-8")
    assert '{"shelf": "A", "row": 3}' in saved and KEY not in saved


def test_only_answered_messages_of_the_wrapped_copy_are_recorded(tmp_path):
    client = record(original := make_client(), path := tmp_path / "log.jsonl")
    original.messages.create(**body())
    client.messages.count_tokens(model=MODEL, messages=[user("a")])
    with pytest.raises(anthropic.BadRequestError):
        client.messages.create(**body(max_tokens=1))
    assert lines_of(path) == []


def test_a_log_that_cannot_be_written_never_costs_a_response(tmp_path):
    with pytest.raises(InputError, match="Cannot write"):
        record(make_client(), tmp_path / "missing" / "log.jsonl")
    client = record(make_client(), path := tmp_path / "log.jsonl")
    path.unlink()
    path.mkdir()
    with pytest.warns(UserWarning, match="not recorded"):
        assert client.messages.create(**body()).id == "msg_50"
