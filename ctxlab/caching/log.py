"""Reads a log of requests: JSON Lines, each a Messages request body or {"time", "request", "usage"}."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from numbers import Real
from pathlib import Path
from typing import Any

from ctxlab.caching.cache import Record
from ctxlab.caching.parts import plain
from ctxlab.caching.prefix import Count, Reader
from ctxlab.caching.rules import RULES, Rules
from ctxlab.core import InputError, Usage

Source = str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Mapping[str, Any]]

MAX_LINE_BYTES = 64 * 2**20  # twice the largest request that the API accepts
_LATEST_SECONDS = 1e11  # the year 5138; a larger epoch time is in milliseconds or finer
_PRICE_FIELDS = ("service_tier", "speed", "inference_geo", "server_tool_use")
_SHAPE = (
    'Each line must be one whole Messages request body, or {"time": ..., "request": ..., "usage": ...}, and end in a '
    "line feed. A JSON array or indented JSON needs converting first, as with `jq -c`."
)


@dataclass(frozen=True)
class BadLine:
    source: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.source} line {self.line}: {self.reason}".strip()


@dataclass
class Log:
    records: list[Record] = field(default_factory=list)  # in the order of the lines
    bad_lines: list[BadLine] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was assumed in reading it


def read_log(source: Source, *, rules: Rules = RULES, count: Count | None = None) -> Log:
    """`source` is a path, several paths, or the lines as dicts. A bad line is named and the rest are read."""
    log, reader = Log(), Reader(rules, count)
    with_id: dict[str, list[Record]] = {}
    zones: set[bool] = set()
    for name, number, raw in _lines(source):
        try:
            line = _decoded(raw)
            record = _record(line, reader, zones)
        except InputError as error:
            log.bad_lines.append(BadLine(name, number, str(error)))
            continue
        except RecursionError:
            log.bad_lines.append(BadLine(name, number, "it is nested too deeply to be a request"))
            continue
        record.source, record.line = name, number
        log.records.append(record)
        if message_id := _message_id(line):
            with_id.setdefault(message_id, []).append(record)
    if not log.records:
        found = f"No line could be read; the first is {log.bad_lines[0]}." if log.bad_lines else "The log is empty."
        raise InputError(f"{found} {_SHAPE}")

    _merge_repeats(log, with_id)
    if untimed := sum(record.time is None for record in log.records):
        log.notes.append(
            f"Requests with no time: {untimed:,}. Each is taken to follow the line before it at once, so their "
            "expiry and concurrency cannot be seen."
        )
    if len(zones) > 1:
        log.notes.append("Some times have no zone and others do. Those without one are read as UTC.")
    return log


def _lines(source: Source) -> Iterator[tuple[str, int, Any]]:
    items: Any = [source] if isinstance(source, str | os.PathLike | Mapping) else source
    for position, item in enumerate(items, 1):
        if not isinstance(item, str | os.PathLike):
            yield "", position, item
            continue
        path = Path(item)
        try:
            with path.open("rb", buffering=2**20) as file:
                for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                    rest = raw
                    while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
                        rest = file.readline(MAX_LINE_BYTES + 1)
                    if not raw.isspace():
                        yield path.name, number, raw
        except OSError as error:
            raise InputError(f"Cannot read {item!s:.200}: {error.strerror}. Give the path of a JSONL log.") from None


def _decoded(raw: Any) -> Mapping[str, Any]:
    if isinstance(raw, bytes):
        if len(raw) > MAX_LINE_BYTES:
            raise InputError(f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        try:
            raw = json.loads(raw.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8; save the log in that encoding") from None
        except ValueError as error:
            reason = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"it is not valid JSON ({reason})") from None
    if not isinstance(raw, Mapping):
        raise InputError(f"it holds a {type(raw).__name__}, where one object belongs")
    return raw


def _record(line: Mapping[str, Any], reader: Reader, zones: set[bool]) -> Record:
    body = line.get("request", line)
    record = Record(
        reader.read(body),
        _time(line.get("time", line.get("timestamp")), zones),
        seconds=_duration(line, "seconds"),
        first_token_seconds=_duration(line, "first_token_seconds"),
    )
    details = {name: body[name] for name in ("speed", "inference_geo") if body.get(name)}
    if usage := plain(line.get("usage") or _response(line).get("usage")):
        passes = _field(usage, "iterations", list) or [usage]
        record.usage = _usage(passes[0]) if len(passes) == 1 else sum(map(_usage, passes), Usage())
        record.lifetimes_logged = all(one.get("cache_creation") for one in passes)
        server_calls = _field(usage, "server_tool_use", dict) or {}
        record.several_passes = len(passes) > 1 or sum(_tokens(server_calls, name) for name in server_calls) > 0
        details |= {name: usage[name] for name in _PRICE_FIELDS if usage.get(name)}
        if any(one.get("type") in ("advisor_message", "fallback_message") for one in passes):
            details["unpriced"] = True  # another model did part of the work, at its own price
    record.details = details
    return record


def _response(line: Mapping[str, Any]) -> Mapping[str, Any]:
    response = plain(line.get("response"))
    return response if isinstance(response, dict) else {}


def _message_id(line: Mapping[str, Any]) -> str | None:
    found = line.get("id") or line.get("message_id") or _response(line).get("id")
    return found if isinstance(found, str) else None


def _merge_repeats(log: Log, with_id: Mapping[str, list[Record]]) -> None:
    replaced: dict[Record, Record | None] = {}
    repeats = reused = 0
    for message_id, records in with_id.items():
        if len(records) > 1:
            responses = _responses(message_id, records)
            repeats += len(records) - len(responses)
            reused += len(responses) if len(responses) > 1 else 0
            for rows in responses:
                replaced |= dict.fromkeys(rows[1:]) | {rows[0]: reduce(_merged, rows)}
    log.records = [kept for record in log.records if (kept := replaced.get(record, record))]
    if repeats:
        log.notes.append(f"Lines that repeat a message id: {repeats:,}. Each response counts once, at its final usage.")
    if reused:
        log.notes.append(
            f"Requests that share an id but differ in prompt, usage or time: {reused:,}. Each counts by itself; "
            "log the id of the response, not that of a conversation."
        )


def _responses(message_id: str, records: list[Record]) -> list[list[Record]]:
    """The lines of one id, grouped by response. An id of the user's own may name a whole conversation."""
    prompts = {record.request.keys[-1] for record in records}
    # Server tools add to the prompt's usage while the response streams.
    usages = {_prompt_usage(record) for record in records if record.usage and not record.several_passes}
    times = {record.time for record in records} - {None}
    # Transcripts stamp each block of a response with its own time, under the id that the API gave it.
    if len(prompts) == 1 and len(usages) <= 1 and (len(times) <= 1 or message_id.startswith("msg_")):
        return [records]
    groups: dict[object, list[Record]] = {}
    for record in records:
        key = record if record.time is None else (record.time, record.request.keys[-1], _prompt_usage(record))
        groups.setdefault(key, []).append(record)
    return list(groups.values())


def _prompt_usage(record: Record) -> tuple[int, int, int] | None:
    return (record.usage.input, record.usage.cache_read, record.usage.cache_write) if record.usage else None


def _merged(first: Record, second: Record) -> Record:
    """Repeated rows of one response are cumulative: it began at the earliest, and the largest output is the last."""
    final = max(second, first, key=lambda record: record.usage.output if record.usage else -1)
    times = [record.time for record in (first, second) if record.time is not None]
    return replace(final, time=min(times, default=None), line=first.line, source=first.source)


def _usage(logged: Any) -> Usage:
    if not isinstance(logged, dict) or logged.get("input_tokens") is None:
        raise InputError('its usage has no "input_tokens"; log the usage object of the response as it is')
    lifetimes = _field(logged, "cache_creation", dict) or {}
    hour = _tokens(lifetimes, "ephemeral_1h_input_tokens")
    written = _tokens(logged, "cache_creation_input_tokens") or hour + _tokens(lifetimes, "ephemeral_5m_input_tokens")
    if hour > written:
        raise InputError(f"its usage has {hour:,} tokens written for an hour, but only {written:,} written in all")
    read = _tokens(logged, "cache_read_input_tokens")
    return Usage(_tokens(logged, "input_tokens"), read, written, _tokens(logged, "output_tokens"), hour)


def _field(usage: Any, name: str, kind: type) -> Any:
    if not isinstance(usage, dict) or not isinstance(usage.get(name) or kind(), kind):
        raise InputError(f"its usage is {usage!r:.60}; log the usage object of the response as it is")
    return usage.get(name)


def _tokens(counts: Mapping[str, Any], name: str) -> int:
    value = counts.get(name)
    if type(value) is int and 0 <= value < 10**12:
        return value
    number = 0.0 if value is None else _number(value)
    if number is None or not number.is_integer() or not 0 <= number < 10**12:
        raise InputError(f"{name} is {value!r:.40}, where a whole number of tokens belongs")
    return int(number)


def _duration(line: Mapping[str, Any], name: str) -> float | None:
    if _is_blank(line.get(name)):
        return None
    seconds = _number(line[name])
    if seconds is None or seconds < 0:
        raise InputError(f"{name} is {line[name]!r:.40}, where a number of seconds belongs")
    return seconds


def _is_blank(value: Any) -> bool:
    """NaN is how a table that was exported to JSON says that a value is missing."""
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def _number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _time(value: Any, zones: set[bool]) -> float | None:
    """Seconds since the epoch. `zones` collects whether each time said which zone it is in."""
    if _is_blank(value):
        return None
    if (seconds := _number(value)) is not None:
        while abs(seconds) > _LATEST_SECONDS:
            seconds /= 1000
        zones.add(True)
        return seconds
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value.strip().upper())
    except (ValueError, AttributeError, TypeError):
        raise InputError(f"its time is {value!r:.40}; write it as 2026-03-01T09:30:00Z or as epoch seconds") from None
    zones.add(moment.tzinfo is not None)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
