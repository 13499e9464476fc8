"""Steer decoding for tools and schemas, and read the decoded tokens as a reply."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ctxlab.core import Block, InputError, Prompt, Reply, ToolCall, Usage
from ctxlab.core.reply import Stop
from ctxlab.models.local import tool_formats
from ctxlab.models.local.engine import Job, Result
from ctxlab.models.local.renderer import Renderer
from ctxlab.models.local.tokens import Rendered

_THINKING = re.compile(
    r"\s*(?:<think>|<\|channel\|>analysis)(.*?)(?:</think>\s*|<\|channel\|>final<\|message\|>|\Z)", re.DOTALL
)


class Replies:
    def __init__(self, renderer: Renderer, end_tokens: Collection[int], vocabulary: int) -> None:
        self._renderer, self._end_tokens, self._vocabulary = renderer, end_tokens, vocabulary

    def steer(self, job: Job, prompt: Prompt) -> Job:
        if prompt.schema and not prompt.tools:
            return replace(job, choose=self._constrained_choice(prompt.schema))
        if prompt.tools and not self._renderer.native_tools:
            return replace(job, finished=lambda tokens: tool_formats.calls_are_over(self._decode(tokens)))
        return job

    def read(self, prompt: Prompt, rendered: Rendered, result: Result, model: str, seconds: float) -> Reply:
        text, blocks = self._decode(result.tokens), []
        opened = "<think>" if rendered.text.rstrip().endswith("<think>") else ""  # by the template
        if thinking := _THINKING.match(opened + text):
            blocks.append(Block("thinking", role="assistant", opaque={"type": "local_thinking", "text": thinking[1]}))
            text = (opened + text)[thinking.end() :]

        stop: Stop = "end" if result.ended else "cut_off"
        calls: list[tuple[str, dict[str, Any]]] = []
        if prompt.tools and result.ended:
            native = self._renderer.native_tools
            parsed = tool_formats.parse_native(text) if native else tool_formats.parse_lines(text, prompt.tools)
            if parsed is None:
                stop = "malformed"
            elif parsed[1]:
                text, calls, stop = parsed[0].strip(), parsed[1], "tool_use"
        if text:
            blocks.append(Block("reply", text, role="assistant"))
        for number, (name, arguments) in enumerate(calls, 1):
            call = ToolCall(f"call_{len(rendered.ids)}_{number}", name, arguments)
            blocks.append(Block(call.id, role="assistant", call=call))

        fresh = len(rendered.ids) - result.reused - result.written
        usage = Usage(input=fresh, cache_read=result.reused, cache_write=result.written, output=len(result.tokens))
        return Reply(
            tuple(blocks), usage, stop, model=model, seconds=seconds, first_token_seconds=result.first_token_seconds
        )

    def _decode(self, tokens: list[int]) -> str:
        kept = [token for token in tokens if token not in self._end_tokens]
        return str(self._renderer.tokenizer.decode(kept, clean_up_tokenization_spaces=False))

    def _constrained_choice(self, schema: Mapping[str, Any]) -> Callable[[Tensor, list[int]], int]:
        """Greedy among the tokens that keep the reply valid under the schema."""
        from llguidance import LLMatcher

        spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), defaults=spacing)  # type: ignore[arg-type]
        if problem := LLMatcher.validate_grammar(grammar):
            raise InputError(f"The prompt's schema cannot be enforced: {problem}. Simplify it.")
        matcher = LLMatcher(self._grammar_tokenizer, grammar)

        def choose(logits: Tensor, tokens: list[int]) -> int:
            if not tokens:  # a job starts again after running out of memory
                matcher.reset()
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
            token = int(logits.cpu().masked_fill(allowed[: len(logits)] == 0, -torch.inf).argmax())
            matcher.consume_token(token)
            return token

        return choose

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        from llguidance.hf import from_tokenizer

        return from_tokenizer(self._renderer.tokenizer, n_vocab=self._vocabulary, eos_token=sorted(self._end_tokens))
