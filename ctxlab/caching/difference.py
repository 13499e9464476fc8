"""Where two requests first differ, and how."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ctxlab.caching.prefix import Request
from ctxlab.caching.rules import SECTIONS, Rules
from ctxlab.core.text import shared_length

_CONTEXT = 24  # characters shown around a difference
_LONG_LINE = 200


@dataclass(frozen=True)
class Difference:
    cause: str
    place: str
    detail: str


def stable_text(text: str, other: str) -> str:
    """`text` without the lines that `other` lacks; where those are long, without only the words that differ."""
    lines, other_lines = text.split("\n"), other.split("\n")
    mine, theirs = set(lines), set(other_lines)
    kept = [line for line in lines if line in theirs]
    rest = " ".join(line for line in lines if line not in theirs)
    if len(rest) > _LONG_LINE:
        other_rest = " ".join(line for line in other_lines if line not in mine)
        head = shared_length(rest, other_rest)
        tail = shared_length(rest[head:][::-1], other_rest[head:][::-1])
        start, end = rest[:head], rest[len(rest) - tail :]
        # Out to whole words, so that 09:00:01 and 09:10:07 leave the same text. Some scripts have no spaces.
        kept.append(start[: max(start.rfind(" "), head - _CONTEXT, 0)])
        kept.append(end[end.find(" ", 0, _CONTEXT) + 1 or _CONTEXT :])
    return "\n".join(kept)


def describe(before: Request, after: Request, index: int, rules: Rules) -> Difference:
    """Why the two have the same key through `index` parts and different keys after one more."""
    if index >= len(after.parts):
        return Difference("changed_text", before.place(index), "the request ends before this block")
    reached = max(SECTIONS.index(request.section(index)) for request in (before, after))
    old, new = before.parts[index], after.parts[index]
    for name, section in rules.invalidates.items():
        was, now = (request.settings.get(name, "unset") for request in (before, after))
        if was != now and SECTIONS.index(section) <= reached and (old is new or old.role == new.role):
            return Difference("changed_parameter", name, f"{was:.80} became {now:.80}")

    place = after.place(index)
    if "tools" in (old.role, new.role):
        was_tools, now_tools = (request.parts[: request.starts[0]] for request in (before, after))
        was_names, now_names = ([str(tool.content.get("name")) for tool in ts] for ts in (was_tools, now_tools))
        if Counter(was_names) != Counter(now_names):
            added, removed = Counter(now_names) - Counter(was_names), Counter(was_names) - Counter(now_names)
            detail = "; ".join(f"{verb} {', '.join(ns)}" for verb, ns in (("added", added), ("removed", removed)) if ns)
            return Difference("changed_tools", "tools", detail)
        if was_names[index] != now_names[index]:
            was, now = (", ".join(names[index : index + 4]) for names in (was_names, now_names))
            return Difference("tool_order", place, f"order only: [{was}] became [{now}]")
    if (old.role, old.kind) != (new.role, new.kind):
        was, now = (f"{part.role} {part.kind} {part.text[: 2 * _CONTEXT]!r}" for part in (old, new))
        return Difference("changed_text", place, f"{was} became {now}")
    return _within(old.content, new.content, place)


def _within(old: Any, new: Any, place: str) -> Difference:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        if list(old) != list(new) and old == new:
            return Difference("key_order", place, f"order only: {{{', '.join(old)}}} became {{{', '.join(new)}}}")
        for key in new:
            if _written(old[key]) != _written(new[key]):
                return _within(old[key], new[key], f"{place}.{key}")
    if isinstance(old, list) and isinstance(new, list):
        for index, (was, now) in enumerate(zip(old, new, strict=False)):
            if _written(was) != _written(now):
                return _within(was, now, f"{place}[{index}]")
    if not (isinstance(old, str) and isinstance(new, str)):
        old, new = json.dumps(old, ensure_ascii=False), json.dumps(new, ensure_ascii=False)
    at = shared_length(old, new)
    return Difference("changed_text", place, f"at character {at}: {_around(old, at)!r} became {_around(new, at)!r}")


def _written(value: Any) -> Any:
    return (value,) if isinstance(value, str) else json.dumps(value)


def _around(text: str, at: int) -> str:
    start, end = max(0, at - _CONTEXT), at + _CONTEXT
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
