"""Turn a prompt into tokens through the model's own chat template. Generation, attention and caching all use this."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any

from jinja2 import TemplateError

from ctxlab.core import Block, InputError, Prompt, Tool, ToolCall
from ctxlab.core.text import digest
from ctxlab.models.local import tool_formats
from ctxlab.models.local.markup import Located, Markup
from ctxlab.models.local.tokens import Encoder, Rendered

Message = dict[str, Any]
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Renderer:
    def __init__(self, tokenizer: Any, separator: str, date: datetime, options: Mapping[str, Any]) -> None:
        self.tokenizer, self.separator, self.date, self.options = tokenizer, separator, date, dict(options)
        self.encoder = Encoder(tokenizer)
        self.has_template = bool(tokenizer.chat_template)

    def render(self, prompt: Prompt) -> Rendered:
        prompt.check_exchanges()
        if broken := next((block.name for block in prompt if _LONE_SURROGATE.search(block.text)), None):
            raise InputError(f"Block {broken!r} holds half of a character (a lone surrogate). Decode its source again.")
        markup = Markup(self.encoder.control_text, repr(prompt))
        native = self.native_tools and bool(prompt.tools or any(block.call for block in prompt))
        messages = self._messages(prompt, markup, native)
        if self.has_template:
            tools = [_declaration(tool) for tool in prompt.tools] if native else []
            located = markup.locate(self._apply(messages, markup.quote(tools)))
        else:
            located = markup.locate(self.separator.join(message["content"] for message in messages))
        return self._encode(prompt, located)

    def continuation(self, rendered: Rendered, text: str) -> list[int]:
        """The ids of `text` as the start of the reply."""
        runs_on = not rendered.text[-1:].isspace() and not text[:1].isspace()
        return self.encoder.continuation(rendered.text[-200:], self._reply_spacing * runs_on + text)

    @cached_property
    def _reply_spacing(self) -> str:
        """The white space that a model learns to write before its reply, as after Llama 2's `[/INST]`."""
        if not self.has_template:
            return " "
        ask = [{"role": "user", "content": "probe_request"}]
        with suppress(InputError):
            answered = self._apply([*ask, {"role": "assistant", "content": "probe_reply"}], [])
            between = answered.removeprefix(self._apply(ask, [])).partition("probe_reply")[0]
            return between if between.isspace() else ""
        return ""

    @cached_property
    def native_tools(self) -> bool:
        """Whether the template really shows tools and results, and writes a call that we can read back."""
        call = ToolCall("call00001", "probe_tool", {"topic": "probe_argument"})
        tool = Tool(call.name, "probe_description", {"type": "object", "properties": {"topic": {"type": "string"}}})
        messages: list[Message] = [
            {"role": "user", "content": "probe_request"},
            {"role": "assistant", "content": "", "tool_calls": [_native_call(call.id, call.name, call.arguments)]},
            {"role": "tool", "content": "probe_result", "name": call.name, "tool_call_id": _short_id(call.id)},
        ]
        with suppress(InputError):
            text = self._apply(messages, [_declaration(tool)]) if self.has_template else ""
            written = text[text.rfind("probe_request") : text.rfind("probe_result")]
            # What precedes the call on its line is the template's turn opening, which a model does not write.
            parsed = tool_formats.parse_native(written[max(written.find("{"), 0) :])
            shown = "probe_description" in text and "probe_result" in text
            return shown and parsed is not None and parsed[1] == [(call.name, call.arguments)]
        return False

    @cached_property
    def _keeps_system(self) -> bool:
        messages = [{"role": "system", "content": "probe_rule"}, {"role": "user", "content": "probe_request"}]
        with suppress(InputError):
            return not self.has_template or "probe_rule" in self._apply(messages, [])
        return False

    def _messages(self, prompt: Prompt, markup: Markup, native: bool) -> list[Message]:
        blocks = [block for block in prompt if block.kind != "opaque"]
        leading = next((index for index, block in enumerate(blocks) if block.role != "system"), len(blocks))
        parts = [self._part(block, prompt, markup, native, own=True) for block in blocks]
        if prompt.schema:
            wanted = f"Reply with JSON that fits this schema: {json.dumps(prompt.schema, ensure_ascii=False)}"
            parts.insert(leading, {"role": "system", "content": markup.quote(wanted)})
            leading += 1
        if prompt.tools and not native:
            example = prompt.tool_example or tool_formats.default_example(prompt.tools[0])
            parts[leading:leading] = [
                {"role": "system", "content": markup.quote(tool_formats.instructions(prompt.tools))},
                *(self._part(block, prompt, markup, native, own=False) for block in example),
            ]
        if not self._keeps_system:  # its text then opens the user's turn
            parts = [{**part, "role": "user"} if part["role"] == "system" else part for part in parts]

        messages: list[Message] = []
        for role, group in groupby(parts, key=lambda part: part["role"]):
            run = list(group)
            if role == "tool":
                messages += run
                continue
            messages.append({"role": role, "content": self.separator.join(p["content"] for p in run if p["content"])})
            if calls := [part["call"] for part in run if "call" in part]:
                messages[-1]["tool_calls"] = calls
        return messages

    def _part(self, block: Block, prompt: Prompt, markup: Markup, native: bool, *, own: bool) -> Message:
        """A block as a piece of a message. The blocks of a worked example are not `own`: the template owns them."""

        def mark(text: str) -> str:
            return markup.block(block, text) if own else str(markup.quote(text))

        if block.call and native:
            call = _native_call(block.call.id, mark(block.call.name), markup.quote(block.call.arguments))
            return {"role": "assistant", "content": "", "call": call}
        if block.call:
            return {"role": "assistant", "content": mark(tool_formats.call_line(block.call, prompt.tools))}
        if block.result_of and native:
            name = next(other.call.name for other in prompt if other.call and other.call.id == block.result_of)
            return {
                "role": "tool",
                "content": mark(block.text),
                "name": name,
                "tool_call_id": _short_id(block.result_of),
            }
        label = tool_formats.RESULT_LABEL if block.result_of else ""
        return {"role": block.role, "content": label + mark(block.text)}

    def _apply(self, messages: list[Message], tools: list[Any]) -> str:
        continues = bool(messages) and messages[-1]["role"] == "assistant"
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages,
                    tools=tools or None,
                    tokenize=False,
                    add_generation_prompt=not continues,
                    continue_final_message=continues,
                    chat_template=_pinned_clock(self.date) + self.tokenizer.get_chat_template(tools=tools or None),
                    **self.options,
                )
            )
        except (TemplateError, TypeError, ValueError) as error:
            roles = ", ".join(message["role"] for message in messages)
            raise InputError(
                f"The model's chat template rejects these turns ({roles}): {error}. Change the blocks' roles or order."
            ) from error

    def _encode(self, prompt: Prompt, located: Located) -> Rendered:
        for block in prompt:
            if block.name not in located.blocks and (block.call or (block.kind != "opaque" and block.text.strip())):
                raise InputError(f"The model's chat template drops block {block.name!r}. Give it another role.")
        rendered = self.encoder.encode(located, opening=not self.has_template)
        if not rendered.ids:
            raise InputError("The prompt is empty. Give at least one block some text.")
        found, cursor = dict(rendered.spans), 0
        rendered.spans.clear()
        for block in prompt:  # in the prompt's order, with an empty span for a block that has no tokens
            rendered.spans[block.name] = found.get(block.name, range(cursor, cursor))
            cursor = rendered.spans[block.name].stop
        return rendered


def _pinned_clock(date: datetime) -> str:
    """A macro that takes the place of the template's clock, with which the prefix would change overnight."""
    fields = {f"%{code}": date.strftime(f"%{code}") for code in "aAbBdHIjmMpSyY"}
    fields |= {"%-d": str(date.day), "%e": f"{date.day:2}", "%-m": str(date.month), "%F": date.date().isoformat()}
    filters = "".join(f" | replace('{code}', '{value}')" for code, value in fields.items())
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}{{ '' }}"


def _declaration(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": function}


def _native_call(call_id: str, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"id": _short_id(call_id), "type": "function", "function": {"name": name, "arguments": dict(arguments)}}


def _short_id(call_id: str) -> str:
    return digest(call_id)[:9]  # Mistral's template insists on nine letters or digits
