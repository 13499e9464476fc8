"""A trace keeps every call that a strategy made, so that instruments can read it afterwards."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, MISSING, asdict, dataclass, field, fields
from typing import Any

from ctxlab.core.prompt import Block, Prompt, Tool, ToolCall
from ctxlab.core.reply import Reply, Usage

_PROMPT_PARTS = ("blocks", "tools", "tool_example")


@dataclass(frozen=True)
class Call:
    """One request. `reply` is None if it failed, and `error` then says why."""

    prompt: Prompt
    reply: Reply | None
    _: KW_ONLY
    started: float = 0.0  # seconds since the epoch
    lane: str = "main"  # a subagent or a side call has a lane of its own
    error: str | None = None


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)

    def __iter__(self) -> Iterator[Call]:
        return iter(self.calls)

    def __len__(self) -> int:
        return len(self.calls)

    @property
    def usage(self) -> Usage:
        return sum((call.reply.usage for call in self.calls if call.reply), Usage())

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. Calls repeat most of their blocks, so each distinct block is stored once."""
        table: dict[str, int] = {}

        def indices(parts: Iterable[Block | Tool]) -> list[int]:
            return [table.setdefault(json.dumps(_without_defaults(part)), len(table)) for part in parts]

        calls = []
        for call in self.calls:
            prompt, reply = call.prompt, call.reply
            saved_prompt = {"schema": prompt.schema, **{key: indices(getattr(prompt, key)) for key in _PROMPT_PARTS}}
            saved_reply = reply and {**asdict(reply), "blocks": indices(reply.blocks)}
            calls.append({**vars(call), "prompt": saved_prompt, "reply": saved_reply})
        return {"parts": [json.loads(part) for part in table], "calls": calls}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Trace":
        parts = [_read_part(part) for part in saved["parts"]]
        calls = []
        for call in saved["calls"]:
            prompt_parts = {key: [parts[index] for index in call["prompt"][key]] for key in _PROMPT_PARTS}
            prompt = Prompt(**prompt_parts, schema=call["prompt"]["schema"])
            if reply := call["reply"]:
                blocks = tuple(parts[index] for index in reply["blocks"])
                reply = Reply(**{**reply, "blocks": blocks, "usage": Usage(**reply["usage"])})
            calls.append(Call(**{**call, "prompt": prompt, "reply": reply}))
        return cls(calls)


def _without_defaults(part: Block | Tool) -> dict[str, Any]:
    values = asdict(part)
    return {f.name: values[f.name] for f in fields(part) if f.default is MISSING or values[f.name] != f.default}


def _read_part(saved: Mapping[str, Any]) -> Any:
    if "parameters" in saved:
        return Tool(**saved)
    return Block(**{**saved, "call": ToolCall(**saved["call"]) if "call" in saved else None})
