"""A generated log to try the audit on: a depot's help desk, with faults that can be planted in it."""

import heapq
import random
from collections.abc import Container, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from ctxlab.caching.simulator import simulate

_START = datetime(2026, 3, 2, 9, tzinfo=UTC).timestamp()
_MARKER = {"type": "ephemeral"}
_THINGS = ("pallet", "crate", "invoice", "parcel", "trailer", "label", "return", "permit", "manifest", "refund")
_ACTIONS = ("weigh", "inspect", "sign for", "reseal", "photograph", "log", "release", "hold", "count", "reroute")
_PLACES = ("the north gate", "the cold store", "the loading bay", "the customs desk", "the yard", "the mezzanine")


def sample_log(
    conversations: int = 12,
    *,
    turns: int = 5,
    model: str = "claude-sonnet-5-5",
    clock_in: Container[int] = (),
    tool_swap_in: Container[int] = (),
    pause_in: Container[int] = (),
    arrival_seconds: float = 60.0,
    seed: int = 0,
) -> Iterator[dict[str, Any]]:
    """Lines of {"time", "request"} in time order. Conversations interleave, and every other turn calls a tool.

    It is healthy by default. The conversations numbered in `clock_in` open their system prompt with the time. Halfway
    through, those in `tool_swap_in` swap two tools and those in `pause_in` fall idle for ten minutes.
    """
    shared = random.Random(seed)
    manual = "\n".join(f"Rule {number}. {_sentences(shared, 1)}" for number in range(1, 81))
    tools = [_tool(name, shared) for name in ("find_order", "open_ticket", "check_stock")]

    def conversation(number: int) -> Iterator[dict[str, Any]]:
        rng = random.Random(f"{seed} {number}")
        now = _START + number * arrival_seconds
        messages = [{"role": "user", "content": f"About order {number}: {_sentences(rng, 2)} What should I do?"}]
        for turn in range(turns):
            is_late = turn >= turns // 2
            now += 600 if number in pause_in and turn == turns // 2 else 0
            moment = datetime.fromtimestamp(now, UTC)
            clock = f"Clock: {moment:%H:%M:%S}\n" if number in clock_in else ""
            request = {
                "model": model,
                "max_tokens": 1024,
                "tools": [tools[1], tools[0], tools[2]] if number in tool_swap_in and is_late else tools,
                "system": [{"type": "text", "text": clock + manual, "cache_control": _MARKER}],
                "messages": messages,
                "cache_control": _MARKER,
            }
            yield {"time": moment.isoformat(timespec="milliseconds"), "request": request}
            messages = [*messages, *_exchange(rng, f"call_{number}_{turn}" if turn % 2 == 0 else None)]
            now += rng.uniform(15, 75)

    return heapq.merge(*map(conversation, range(conversations)), key=lambda line: line["time"])


def with_invented_latency(lines: Iterable[dict[str, Any]], seed: int = 0) -> list[dict[str, Any]]:
    """Adds a latency to try the plot with: 0.4 s, 0.2 s per 1,000 unread tokens, and noise. It measures nothing."""
    lines, rng = list(lines), random.Random(seed)
    usage = simulate(lines)
    unread = usage["input"] + usage["cache_write"]
    return [
        line | {"first_token_seconds": (0.4 + tokens / 5000) * rng.uniform(0.9, 1.1)}
        for line, tokens in zip(lines, unread, strict=True)
    ]


def _sentences(rng: random.Random, count: int) -> str:
    return " ".join(
        f"Staff {rng.choice(_ACTIONS)} each {rng.choice(_THINGS)} at {rng.choice(_PLACES)} before they "
        f"{rng.choice(_ACTIONS)} the {rng.choice(_THINGS)}."
        for _ in range(count)
    )


def _tool(name: str, rng: random.Random) -> dict[str, Any]:
    schema = {"type": "object", "properties": {"shelf": {"type": "string"}, "row": {"type": "integer"}}}
    return {"name": name, "description": _sentences(rng, 3), "input_schema": schema}


def _exchange(rng: random.Random, call_id: str | None) -> list[dict[str, Any]]:
    if call_id is None:
        return [{"role": "assistant", "content": _sentences(rng, 4)}, {"role": "user", "content": _sentences(rng, 2)}]
    arguments = {"shelf": rng.choice("ABCDEF"), "row": rng.randrange(40)}
    call = {"type": "tool_use", "id": call_id, "name": "find_order", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": _sentences(rng, 12)}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
