"""A Messages response, as plain JSON, turned into a Reply."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ctxlab.core import Block, Reply, ToolCall, Usage
from ctxlab.core.reply import Stop

_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tool_use",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refusal",
    "schema_enforcement_failed": "malformed",
}
_MESSAGE_DETAILS = ("id", "model", "stop_reason", "stop_sequence", "stop_details", "context_management", "diagnostics")
_USAGE_DETAILS = ("service_tier", "speed", "inference_geo", "server_tool_use", "output_tokens_details", "iterations")


def to_usage(reported: Mapping[str, Any]) -> Usage:
    """Everything billed. Compaction is reported only in `iterations`, so that list replaces the totals."""
    if iterations := reported.get("iterations"):
        return sum(map(to_usage, iterations), Usage())
    return Usage(
        input=reported.get("input_tokens") or 0,
        cache_read=reported.get("cache_read_input_tokens") or 0,
        cache_write=reported.get("cache_creation_input_tokens") or 0,
        cache_write_1h=(reported.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        output=reported.get("output_tokens") or 0,
    )


def to_reply(message: Mapping[str, Any], model: str, known: Mapping[str, Any]) -> Reply:
    """`known` holds details from the request, which stand unless the response says otherwise."""
    content, reported = message["content"], message["usage"]
    details = dict(known)
    for source, names in ((message, _MESSAGE_DETAILS), (reported, _USAGE_DETAILS)):
        details |= {name: source[name] for name in names if source.get(name) is not None}

    iterations = reported.get("iterations") or ()
    if passes := [one for one in iterations if one.get("type") in ("message", "fallback_message")]:
        details["context_tokens"] = to_usage(passes[-1]).prompt
    if any(one.get("type") in ("advisor_message", "fallback_message") for one in iterations):
        details["unpriced"] = "another model wrote part of the reply"

    stop = _stop(message["stop_reason"], [part for part in content if part["type"] == "tool_use"])
    if stop != "tool_use":
        # A call that will never be run would have no result, and every later request would be rejected for it.
        if unfinished := [part["name"] for part in content if part["type"] == "tool_use"]:
            details["dropped_calls"] = unfinished
        content = [part for part in content if part["type"] != "tool_use"]
    return Reply(tuple(_blocks(content)), to_usage(reported), stop, model=model, details=details)


def _stop(reason: str, calls: Sequence[Mapping[str, Any]]) -> Stop:
    stop = _STOPS.get(reason, "other")
    if stop == "tool_use" or (reason == "end_turn" and calls):
        return "tool_use" if calls and all(isinstance(call["input"], dict) for call in calls) else "malformed"
    return stop


def _blocks(content: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    seen: Counter[str] = Counter()
    for part in content:
        stem = {"text": "reply", "tool_use": "call"}.get(part["type"], part["type"])
        seen[stem] += 1
        name = stem if seen[stem] == 1 else f"{stem}#{seen[stem]}"
        if part["type"] == "text":
            yield Block(name, part["text"], "assistant")
        elif part["type"] == "tool_use":
            yield Block(name, role="assistant", call=ToolCall(part["id"], part["name"], part["input"]))
        else:
            yield Block(name, role="assistant", opaque=part)
