"""`LocalModel`: any transformers causal language model, with its attention and its KV cache in view."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from numbers import Integral
from typing import Any

from ctxlab.core import DoesNotFit, InputError, Prompt, Reply
from ctxlab.core.text import digest
from ctxlab.models.local import loading
from ctxlab.models.local.attention_map import ANSWER, AttentionMap
from ctxlab.models.local.engine import Engine, Job, Result
from ctxlab.models.local.prefix_tree import PrefixTree
from ctxlab.models.local.renderer import Renderer
from ctxlab.models.local.replies import Replies
from ctxlab.models.local.tokens import Rendered

DEFAULT_MAX_TOKENS = 64


@dataclass(frozen=True)
class Reading:
    """What one prefill gave. `logprob` is in nats, summed over the tokens of the answer that was passed in."""

    reply: Reply
    logprob: float | None
    attention: AttentionMap | None


class LocalModel:
    """An open-weights model on this machine. Decoding is greedy, and prefixes are reused across calls.

    `model` is a Hugging Face id, a folder, or a loaded model together with its `tokenizer`; a loaded model is left as
    it was found. `device_map` spreads a large one over several GPUs, as in transformers.
    `window` overrides the limit in the model's config. `cache_bytes` bounds the prefix cache, and 0 turns
    it off. `separator` joins adjacent blocks of one role. `template_date` is the day that a chat template sees as
    today, and `template_options` are further variables for it, such as `{"enable_thinking": False}`.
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
        cache_bytes: int = 2**30,
        separator: str = "\n\n",
        template_date: str = "2026-01-01",
        template_options: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(model, tuple):
            model, tokenizer = model
        if model is None or isinstance(model, str | os.PathLike):
            model, own_tokenizer = loading.load(model, device, dtype, revision, device_map)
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
        self.cache = PrefixTree(cache_bytes)
        self._renderer = Renderer(tokenizer, separator, datetime.fromisoformat(template_date), template_options or {})
        self._engine = Engine(model, loading.end_tokens(model, tokenizer))
        vocabulary = max(len(tokenizer), model.config.get_text_config(decoder=True).vocab_size)
        self._replies = Replies(self._renderer, self._engine.end_tokens, vocabulary)
        self._weights_version = loading.weights_version(model)
        self._lock = threading.RLock()  # one device and one cache: threads take turns

    @property
    def device(self) -> str:
        return str(self._engine.device)

    @property
    def dtype(self) -> str:
        return loading.dtype_name(self.model.dtype)

    @property
    def why_no_attention(self) -> str | None:
        """Why this architecture's attention cannot be read, or None if it can."""
        return self._engine.support.why_no_attention

    @property
    def why_no_reuse(self) -> str | None:
        """Why every prompt is recomputed from its start, or None if prefixes are reused."""
        return self._engine.support.why_no_reuse

    @property
    def kv_bytes_per_token(self) -> int:
        return self._engine.support.kv_bytes_per_token

    def render(self, prompt: Prompt) -> Rendered:
        if not isinstance(prompt, Prompt):
            raise InputError(f'Expected a Prompt, not {type(prompt).__name__}: write Prompt([Block("name", text)]).')
        return self._renderer.render(prompt)

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self.render(prompt).ids)

    def generate(self, prompt: Prompt, max_tokens: int = DEFAULT_MAX_TOKENS) -> Reply:
        return self.read([prompt], max_tokens=max_tokens)[0].reply

    def logprob(self, prompt: Prompt, answer: str) -> float:
        """The log-probability, in nats, that the reply starts with `answer`."""
        return self.read([prompt], answer=answer, max_tokens=0)[0].logprob or 0.0

    def attention(
        self,
        prompt: Prompt,
        query: str | None = None,
        *,
        answer: str | None = None,
        max_tokens: int = DEFAULT_MAX_TOKENS,
    ) -> AttentionMap:
        """Attention from the tokens of the block named `query`, or else from the answer.

        The answer is `answer` if given, and otherwise the model's own. Its rows are the positions that predict its
        tokens, from the prompt's last token on.
        """
        rendered = self.render(prompt)
        forced: list[int] = []
        query = query or ANSWER
        if self._is_answer(query, rendered):
            if answer is None:
                forced = self._run([self._job(prompt, rendered, max_tokens, [], None)])[0].tokens
            else:
                forced = self._answer_ids(rendered, answer)
        job = self._job(prompt, rendered, 0, forced, query)
        attention = self._attention(job, self._run([job])[0], rendered, query)
        assert attention
        return attention

    def read(
        self,
        prompts: Sequence[Prompt],
        *,
        answer: str | Sequence[str] | None = None,
        query: str | None = None,
        max_tokens: int = DEFAULT_MAX_TOKENS,
    ) -> list[Reading]:
        """Generate from each prompt, score `answer` and probe `query`, all from one prefill each.

        The prompts share their common prefixes and are decoded as a batch, so a reply's `seconds` is the whole batch's.
        `answer` is one for all, or one for each prompt.
        """
        return self._read(prompts, answer, query, max_tokens)

    def _read(
        self,
        prompts: Sequence[Prompt],
        answer: str | Sequence[str] | None = None,
        query: str | None = None,
        max_tokens: int = 0,
        cache: PrefixTree | None = None,
        **job_settings: Any,
    ) -> list[Reading]:
        began = time.perf_counter()
        renders = [self.render(prompt) for prompt in prompts]
        answers: Sequence[Any] = [answer] * len(prompts) if not isinstance(answer, list | tuple) else answer
        if len(answers) != len(prompts):
            raise InputError(f"There are {len(answers)} answers for {len(prompts)} prompts. Give one, or one for each.")
        jobs = [
            self._job(prompt, rendered, max_tokens, [] if each is None else self._answer_ids(rendered, each), query)
            for prompt, rendered, each in zip(prompts, renders, answers, strict=True)
        ]
        results = self._run([replace(job, **job_settings) for job in jobs], cache)
        seconds = time.perf_counter() - began
        return [
            Reading(
                self._replies.read(prompt, rendered, result, self.name, seconds),
                result.logprob,
                self._attention(job, result, rendered, query or ""),
            )
            for prompt, rendered, job, result in zip(prompts, renders, jobs, results, strict=True)
        ]

    def reset(self) -> None:
        """Forget all that was computed from the weights. Call it after editing a few of them through `.data`."""
        with self._lock:
            self.cache.clear()
            self._engine.packed = None

    def require_fit(self, prompt_tokens: int, reply_tokens: int) -> None:
        if self.window is not None and prompt_tokens + reply_tokens > self.window:
            raise DoesNotFit(
                f"The prompt has {prompt_tokens:,} tokens and the reply may take {reply_tokens:,}, but the window of "
                f"{self.name} is {self.window:,} ({self._window_source}). Nothing was cut. Shorten the prompt, choose "
                "a model with a larger window, or pass window= if this one really handles more.",
                prompt_tokens,
            )

    def describe(self) -> dict[str, Any]:
        renderer = self._renderer
        return {
            "kind": "local",
            "name": self.name,
            "revision": getattr(self.model.config, "_commit_hash", None),
            **loading.identity(self.model, self.tokenizer),
            "device": self._engine.device.type,
            "dtype": self.dtype,
            "window": self.window,
            "decoding": "greedy",
            "end_tokens": sorted(self._engine.end_tokens),
            "template": digest([self.tokenizer.chat_template, renderer.options, renderer.separator]),
            "template_date": renderer.date.isoformat(),
            **({"hooks": hooked} if (hooked := loading.hooked_modules(self.model)) else {}),
        }

    def __repr__(self) -> str:
        return f"LocalModel({self.name!r}, device={self.device!r}, dtype={self.dtype!r}, window={self.window})"

    def _job(self, prompt: Prompt, rendered: Rendered, max_tokens: int, forced: list[int], query: str | None) -> Job:
        if not isinstance(max_tokens, Integral) or max_tokens < 0:
            raise InputError(f"max_tokens is {max_tokens!r}; give a whole number, 0 or more.")
        size, probe = len(rendered.ids), range(0)
        self.require_fit(size, max(max_tokens, len(forced)))
        if query is not None:
            answers = self._is_answer(query, rendered)
            probe = range(size - 1, size - 1 + len(forced)) if answers else rendered.spans[prompt[query].name]
            if not probe:
                raise InputError(f"The query {query!r} has no tokens. Name a block that has text, or pass answer=.")
        return self._replies.steer(Job(rendered.ids, int(max_tokens), forced, probe), prompt)

    def _run(self, jobs: Sequence[Job], cache: PrefixTree | None = None) -> list[Result]:
        with self._lock:
            if (version := loading.weights_version(self.model)) != self._weights_version:
                self.reset()
                self._weights_version = version
            elif loading.has_hooks(self.model):  # what a hook does may have changed since the last call
                self.cache.clear()
            return self._engine.run(jobs, cache or self.cache)

    def _answer_ids(self, rendered: Rendered, answer: str) -> list[int]:
        if not (ids := self._renderer.continuation(rendered, answer) if answer and isinstance(answer, str) else []):
            raise InputError(f"The answer is {answer!r}, which has no tokens to read. Pass its text.")
        return ids

    def _attention(self, job: Job, result: Result, rendered: Rendered, query: str) -> AttentionMap | None:
        return None if result.weights is None else AttentionMap(result.weights, rendered, query, job.probe, self.name)

    @staticmethod
    def _is_answer(query: str, rendered: Rendered) -> bool:
        return query in (ANSWER, "answer") and query not in rendered.spans
