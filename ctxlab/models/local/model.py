"""`LocalModel`: any transformers causal language model, with its attention and its KV cache in view."""

import math
import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from numbers import Integral, Real
from typing import Any

from ctxlab.core import DoesNotFit, InputError, Prompt, Reply
from ctxlab.core.intervention import Intervention, as_intervention
from ctxlab.core.text import digest
from ctxlab.models.local import loading, memory
from ctxlab.models.local.alteration import Alterer
from ctxlab.models.local.attention_map import ANSWER, AttentionMap, is_answer
from ctxlab.models.local.checksum import checksum
from ctxlab.models.local.engine import Engine
from ctxlab.models.local.jobs import Job, Result
from ctxlab.models.local.prefix_tree import PrefixTree
from ctxlab.models.local.reading import Reading, attention_of, cacheable
from ctxlab.models.local.renderer import Renderer
from ctxlab.models.local.replies import Replies
from ctxlab.models.local.template import Template
from ctxlab.models.local.tokens import Rendered
from ctxlab.models.local.turns import Ask, Query, Turns

DEFAULT_MAX_TOKENS = 64
DEFAULT_THINKING_TOKENS = 2048


class LocalModel:
    """An open-weights model on this machine. Decoding is greedy, and prefixes are reused across calls.

    Args:
        model: A Hugging Face id, a folder, or a loaded model, which is never moved or cast. By default Granite 4.0
            350M on a CPU, and SmolLM3-3B on a GPU.
        tokenizer: That of a loaded model.
        device: By default CUDA, then MPS, then the CPU.
        device_map: Spreads a large model over several GPUs, as in transformers.
        dtype: By default bfloat16 where it is supported, and otherwise float16 on a GPU or float32 on a CPU.
        revision: Pins a commit on the hub.
        window: Overrides the limit in the model's config.
        cache_bytes: Bounds the prefix cache, which is otherwise sized from free memory. 0 turns it off.
        separator: Joins adjacent blocks of one role.
        template_date: The day that a chat template sees as today.
        template_options: Further variables for the template, such as `{"reasoning_effort": "low"}`.
        thinking: Let the model think before it answers.
        thinking_tokens: The room for a thought, on top of a call's `max_tokens`. A model that cannot be stopped from
            thinking gets it too.

    Example:
        `cl.LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32").generate(prompt).text`
    """

    def __init__(
        self,
        model: Any = None,
        tokenizer: Any = None,
        *,
        device: str | None = None,
        device_map: str | Mapping[str, Any] | None = None,
        dtype: Any = None,
        revision: str | None = None,
        window: int | None = None,
        cache_bytes: int | None = None,
        separator: str = "\n\n",
        template_date: str = "2026-01-01",
        template_options: Mapping[str, Any] | None = None,
        thinking: bool = False,
        thinking_tokens: int = DEFAULT_THINKING_TOKENS,
    ) -> None:
        if not isinstance(thinking, bool):
            raise InputError(f"thinking is {thinking!r}; give True or False, and its limit as thinking_tokens.")
        if not isinstance(thinking_tokens, int | Integral) or thinking_tokens < 1:
            raise InputError(f"thinking_tokens is {thinking_tokens!r}; give a whole number, 1 or more.")
        if cache_bytes is not None and not (isinstance(cache_bytes, Real) and 0 <= cache_bytes < math.inf):
            raise InputError(f"cache_bytes is {cache_bytes!r}; give a number of bytes, such as 2**30, or 0 for none.")
        commit = None
        if isinstance(model, tuple):
            model, tokenizer = model
        if model is None or isinstance(model, str | os.PathLike):
            model, own_tokenizer, commit = loading.load(model, device, dtype, revision, device_map)
            tokenizer = own_tokenizer if tokenizer is None else tokenizer
        elif tokenizer is None:
            raise InputError("A loaded model needs its tokenizer too: LocalModel(model, tokenizer).")
        elif (
            (dtype and loading.pick_dtype(dtype, model.device) != model.dtype)
            or (device and device not in (str(model.device), model.device.type))
            or device_map
        ):
            raise InputError("ctxlab does not move or cast a loaded model. Call model.to(...) yourself first.")
        self.model, self.tokenizer = model, tokenizer
        self.name = loading.display_name(model)
        self.window, self._window_source = (window, "the window= setting") if window else loading.find_window(model)
        self._revision = commit or getattr(model.config, "_commit_hash", None)
        self.engine = Engine(model, loading.end_tokens(model, tokenizer))
        self.cache_bytes = cache_bytes  # as it was given; `cache.max_bytes` is the size in force
        if cache_bytes is None:
            cache_bytes = memory.cache_bytes(memory.devices(model), (self.window or 0) * self.kv_bytes_per_token)
        self.cache = PrefixTree(int(cache_bytes))
        template = Template(tokenizer, datetime.fromisoformat(template_date), template_options or {}, thinking)
        self._renderer = Renderer(template, separator, self.engine.end_tokens)
        vocabulary = max(len(tokenizer), model.config.get_text_config(decoder=True).vocab_size)
        self.replies = Replies(self._renderer, self.engine.end_tokens, vocabulary)
        self.turns = Turns(self._renderer, self.replies, self.require_fit, self.window, int(thinking_tokens))
        self._weights_version = loading.weights_version(model)
        self._computed_from: str | None = None  # the checksum of the weights behind the cache and the packed copy
        self.lock = threading.RLock()  # one device and one cache: threads take turns

    @property
    def device(self) -> str:
        return str(self.engine.device)

    @property
    def dtype(self) -> str:
        return loading.dtype_name(self.model.dtype)

    @property
    def why_no_attention(self) -> str | None:
        """Why this architecture's attention cannot be read, or None if it can."""
        return self.engine.support.why_no_attention

    @property
    def why_no_reuse(self) -> str | None:
        """Why every prompt is recomputed from its start, or None if prefixes are reused."""
        return self.engine.support.why_no_reuse

    @property
    def heads_by_layer(self) -> Mapping[int, int]:
        """How many heads each layer has, of those whose attention can be read."""
        return self.engine.support.heads

    @property
    def kv_bytes_per_token(self) -> int:
        return self.engine.support.kv_bytes_per_token

    @property
    def thinking(self) -> bool:
        """Whether thinking was asked for, by that setting or through `template_options`."""
        return self._renderer.template.thinking

    @property
    def prompt_settings(self) -> dict[str, Any]:
        """The arguments with which another `LocalModel` of these weights renders and answers as this one does."""
        template = self._renderer.template
        return {
            "separator": self._renderer.separator,
            "template_date": template.date.isoformat(),
            "template_options": template.options,
            "thinking": template.thinking,
            "thinking_tokens": self.turns.thinking_tokens,
        }

    def render(self, prompt: Prompt) -> Rendered:
        """The prompt as the model reads it: its `text`, its token `ids`, and their `spans` by block."""
        if not isinstance(prompt, Prompt):
            raise InputError(f'Expected a Prompt, not {type(prompt).__name__}: write Prompt([Block("name", text)]).')
        return self._renderer.render(prompt)

    def count_tokens(self, prompt: Prompt) -> int:
        """The prompt's size, with the chat template."""
        return len(self.render(prompt).ids)

    def generate(
        self, prompt: Prompt, max_tokens: int = DEFAULT_MAX_TOKENS, *, intervention: Intervention | None = None
    ) -> Reply:
        """The greedy reply. A prompt that leaves no room for `max_tokens` raises `DoesNotFit`."""
        return self.read([prompt], max_tokens=max_tokens, intervention=as_intervention(intervention))[0].reply

    def logprob(self, prompt: Prompt, answer: str, *, intervention: Intervention | None = None) -> float:
        """The log-probability, in nats, that the reply starts with `answer`: after its thought, if it has one."""
        (reading,) = self.read([prompt], answer=answer, max_tokens=0, intervention=as_intervention(intervention))
        return reading.logprob or 0.0

    def attention(
        self,
        prompt: Prompt,
        query: str | None = None,
        *,
        answer: str | None = None,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        intervention: Intervention | None = None,
    ) -> AttentionMap:
        """Attention from the tokens of the block named `query`, or else from the answer.

        The answer is `answer` if given, and otherwise the model's own. Its rows are the positions that predict its
        tokens, from the prompt's last token on.
        """
        ask, query = self._ask(prompt, None, intervention), query or ANSWER
        on_answer = is_answer(query, ask.context)
        if on_answer and answer is None:
            (own,) = self.turns.take(self.run, [ask], None, max_tokens)
            turn = self.turns.looking_back(self.run, ask, own, query)
        else:
            (turn,) = self.turns.take(self.run, [ask._replace(answer=answer if on_answer else None)], query, 0)
        attention = attention_of(turn, ask.context, query, self.name)
        assert attention
        return attention

    def read(
        self,
        prompts: Sequence[Prompt],
        *,
        answer: str | Sequence[str] | None = None,
        query: str | None = None,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        intervention: Intervention | Sequence[Intervention | None] | None = None,
        keep: bool = True,
    ) -> list[Reading]:
        """Generate from each prompt, score `answer` and probe `query`, all from one prefill each.

        The prompts share their common prefixes and are decoded as a batch, so a reply's `seconds` is the whole batch's.
        `answer` and `intervention` are one for all, or one for each prompt. Without `keep`, the prompts use the cache
        and add nothing to it.

        Example:
            `model.read([prompt] * 2, answer="5821", intervention=[None, cl.knock_out("note")])`
        """
        answers, changes = _each(answer, "answers", len(prompts)), _each(intervention, "interventions", len(prompts))
        began = time.perf_counter()
        return self._read(list(map(self._ask, prompts, answers, changes)), query, max_tokens, began, keep=keep)

    def probe(
        self,
        prompt: Prompt,
        query: Query,
        *,
        rising: bool = False,
        depth: int | None = None,
        cache: PrefixTree | None = None,
        keep: bool = True,
    ) -> Reading:
        """Attention alone, from a block or a range of positions, with the choices that a method of reading it needs.

        `rising` weighs the query's tokens 1, 2, 3 and so on. `depth` ends the pass after so many layers. Such a pass
        cannot use the model's cache; several of one depth can share a `cache` of their own.
        """
        depth = None if self.why_no_reuse else depth
        cache = PrefixTree(0) if depth and cache in (None, self.cache) else cache
        asks = [self._ask(prompt, None, None)]
        return self._read(asks, query, 0, time.perf_counter(), cache, keep=keep, rising=rising, depth=depth)[0]

    def _ask(self, prompt: Prompt, answer: str | None, intervention: Intervention | None) -> Ask:
        rendered = self.render(prompt)
        if (intervention := as_intervention(intervention)) is None:
            return Ask(prompt, rendered, answer)
        self.engine.require_attention("change")
        layers = self.model.config.get_text_config(decoder=True).num_hidden_layers
        alterer = Alterer(self.heads_by_layer, layers, self.engine.device)
        return Ask(prompt, rendered, answer, alterer.alteration(intervention.resolved(self, prompt), prompt, rendered))

    def _read(
        self,
        asks: Sequence[Ask],
        query: Query | None,
        max_tokens: int,
        began: float,
        cache: PrefixTree | None = None,
        **job_settings: Any,
    ) -> list[Reading]:
        def run(jobs: Sequence[Job]) -> list[Result]:
            return self.run([replace(job, **job_settings) for job in jobs], cache)

        turns = self.turns.take(run, asks, query, max_tokens)
        seconds = time.perf_counter() - began
        return [
            Reading(
                self.replies.read(prompt, rendered, turn.result, self.name, seconds, turn.thought),
                turn.result.logprob,
                attention_of(turn, rendered, str(query), self.name),
                cacheable(rendered, turn, alteration),
            )
            for (prompt, rendered, _, alteration), turn in zip(asks, turns, strict=True)
        ]

    def reset(self) -> None:
        """Forget all that was computed from the weights. Call it after editing a few of them through `.data`."""
        with self.lock:
            self.cache.clear()
            self.engine.packed = self._computed_from = None

    def require_fit(self, prompt_tokens: int, reply_tokens: int) -> None:
        if self.window is not None and prompt_tokens + reply_tokens > self.window:
            raise DoesNotFit(
                f"The prompt has {prompt_tokens:,} tokens and the reply may take {reply_tokens:,}, but the window of "
                f"{self.name} is {self.window:,} ({self._window_source}). Nothing was cut. Shorten the prompt, choose "
                "a model with a larger window, or pass window= if this one really handles more.",
                prompt_tokens,
            )

    def describe(self) -> dict[str, Any]:
        """What decides the replies. Any edit to the weights shows here, and what was computed before it is dropped."""
        settings = self.prompt_settings
        with self.lock:
            if self._computed_from not in (None, weights := checksum(self.model)):
                self.reset()
        return {
            "kind": "local",
            "name": self.name,
            "revision": self._revision,
            "weights": weights,
            **loading.identity(self.model, self.tokenizer),
            "device": self.engine.device.type,
            "dtype": self.dtype,
            "window": self.window,
            "decoding": "greedy",
            "end_tokens": sorted(self.engine.end_tokens),
            "template": digest([self.tokenizer.chat_template, settings["template_options"], settings["separator"]]),
            **{name: settings[name] for name in ("template_date", "thinking", "thinking_tokens")},
            "tool_protocol": self._renderer.tool_protocol.name,
            **({"hooks": hooked} if (hooked := loading.hooked_modules(self.model)) else {}),
        }

    def __repr__(self) -> str:
        return f"LocalModel({self.name!r}, device={self.device!r}, dtype={self.dtype!r}, window={self.window})"

    def run(self, jobs: Sequence[Job], cache: PrefixTree | None = None) -> list[Result]:
        """The engine's own interface, over token ids. Every reading goes through it."""
        with self.lock:
            if (version := loading.weights_version(self.model)) != self._weights_version:
                self.reset()
                self._weights_version = version
            elif loading.has_hooks(self.model):  # what a hook does may have changed since the last call
                self.cache.clear()
            self._computed_from = self._computed_from or checksum(self.model)
            return self.engine.run(jobs, cache or self.cache)


def _each(given: Any, what: str, count: int) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise InputError(f"There are {len(given)} {what} for {count} prompts. Give one, or one for each.")
    return given
