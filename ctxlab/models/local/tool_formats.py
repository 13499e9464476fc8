"""How a local model is told about tools, and how its calls are read back."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ctxlab.core import Block, Tool, ToolCall

Parsed = tuple[str, list[tuple[str, dict[str, Any]]]] | None  # the text before the calls, and the calls; None if broken

RESULT_LABEL = "RESULT: "
_CALL_LINE = re.compile(r"^[ \t]*CALL\b[ \t]*([\w-]*)[ \t]*:?[ \t]*(.*)$", re.MULTILINE)
_NATIVE_OPENING = re.compile(r'<tool_call>|\[TOOL_CALLS\]|^\s*\[?\s*\{\s*"name"\s*:', re.MULTILINE)


def instructions(tools: Sequence[Tool]) -> str:
    """The text protocol, for a model whose template has no tool format: one line for each call."""
    lines = [f"CALL {tool.name}: {_placeholder(tool)}\n  {tool.description}" for tool in tools]
    return "\n".join(["To use a tool, reply with only its line, and wait for the RESULT. The tools:", *lines])


def default_example(tool: Tool) -> list[Block]:
    """A worked example for a prompt that brings none. Small models copy a pattern better than they follow a rule."""
    arguments = dict.fromkeys(tool.parameters.get("required", ()), "example")
    return [
        Block("request", f"Show me that {tool.name} works."),
        Block("call", role="assistant", call=ToolCall("example", tool.name, arguments)),
        Block("result", "It works.", result_of="example"),
        Block("answer", "It works.", role="assistant"),
    ]


def call_line(call: ToolCall, tools: Sequence[Tool]) -> str:
    sole = next((_sole_argument(tool) for tool in tools if tool.name == call.name), None)
    plain = list(call.arguments) == [sole] and "\n" not in str(call.arguments[sole or ""])
    return (
        f"CALL {call.name}: {call.arguments[sole or ''] if plain else json.dumps(call.arguments, ensure_ascii=False)}"
    )


def calls_are_over(text: str) -> bool:
    """Whether a call has been followed by anything but a call. Left to go on, a model invents the result."""
    *complete, current = text.split("\n")
    return any(map(_CALL_LINE.match, complete)) and not (
        _CALL_LINE.match(current) or "CALL".startswith(current.strip())
    )


def parse_lines(text: str, tools: Sequence[Tool]) -> Parsed:
    by_name, calls = {tool.name: tool for tool in tools}, []
    matches = list(_CALL_LINE.finditer(text))
    for match in matches:
        name, written = match.group(1), match.group(2).strip()
        if name not in by_name:
            return None
        arguments: Any = {}
        if sole := _sole_argument(by_name[name]):
            arguments = {sole: written} if written else {}
        if written.startswith("{"):
            with suppress(json.JSONDecodeError):
                arguments = json.loads(written)
        if not set(by_name[name].parameters.get("required", ())) <= set(arguments):
            return None
        calls.append((name, arguments))
    return text[: matches[0].start()] if matches else text, calls


def parse_native(text: str) -> Parsed:
    """Calls written as JSON objects with a name, as Qwen, Llama, Mistral and Hermes models write them."""
    opening = _NATIVE_OPENING.search(text)
    if not opening:
        return text, []
    calls, cursor = [], opening.start()
    while (cursor := text.find("{", cursor)) >= 0:
        try:
            value, cursor = json.JSONDecoder().raw_decode(text, cursor)
        except json.JSONDecodeError:
            return None
        arguments = value.get("arguments", value.get("parameters"))
        if not isinstance(value.get("name"), str) or not isinstance(arguments, dict):
            return None
        calls.append((value["name"], arguments))
    return (text[: opening.start()], calls) if calls else None


def _sole_argument(tool: Tool) -> str | None:
    properties = tool.parameters.get("properties", {})
    return next(iter(properties)) if [spec.get("type") for spec in properties.values()] == ["string"] else None


def _placeholder(tool: Tool) -> str:
    if sole := _sole_argument(tool):
        return f"<{sole}>"
    properties = tool.parameters.get("properties", {})
    return "{" + ", ".join(f'"{name}": <{spec.get("type", "value")}>' for name, spec in properties.items()) + "}"
