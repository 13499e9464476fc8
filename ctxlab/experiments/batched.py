"""Read many prompts on a local model, decoding several at once: a step costs little more for many than for one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from ctxlab.caching.tokens import unscaled_tokens
from ctxlab.core import DoesNotFit, Prompt

if TYPE_CHECKING:
    from ctxlab.models.local.model import LocalModel, Reading

Asked = tuple[Prompt, str]  # with the answer to score


@dataclass(frozen=True)
class Limits:
    """Of one batch. They bound its memory, and the work that an interrupt loses."""

    prompts: int
    tokens: int  # estimated, with every prompt padded to the longest


CPU_LIMITS, GPU_LIMITS = Limits(16, 32_000), Limits(64, 256_000)


def limits_of(model: "LocalModel") -> Limits:
    return CPU_LIMITS if model.device == "cpu" else GPU_LIMITS


def read_in_batches(model: "LocalModel", asked: Iterable[Asked], max_tokens: int) -> Iterator["Reading | DoesNotFit"]:
    """In the order given, so that each prompt finds the prefixes of those before it cached."""
    for query, alike in groupby(asked, lambda each: _query(model, each[0])):
        for batch in _batches(alike, limits_of(model)):
            yield from _read(model, batch, query, max_tokens)


def _query(model: "LocalModel", prompt: Prompt) -> str | None:
    has_question = any(block.name == "question" and block.text.strip() for block in prompt)
    return "question" if has_question and not model.why_no_attention else None


def _batches(asked: Iterable[Asked], limits: Limits) -> Iterator[list[Asked]]:
    batch: list[Asked] = []
    longest = 0.0
    for prompt, answer in asked:
        size = sum(unscaled_tokens(block.text) for block in prompt)
        longest = max(longest, size)
        if batch and (len(batch) == limits.prompts or (len(batch) + 1) * longest > limits.tokens):
            yield batch
            batch, longest = [], size
        batch.append((prompt, answer))
    if batch:
        yield batch


def _read(
    model: "LocalModel", batch: Sequence[Asked], query: str | None, max_tokens: int
) -> Sequence["Reading | DoesNotFit"]:
    """A misfit is found before anything is computed, so trying costs only the rendering."""
    prompts, answers = zip(*batch, strict=True)
    try:
        return model.read(prompts, answer=answers, query=query, max_tokens=max_tokens)
    except DoesNotFit as misfit:
        if len(batch) == 1:
            return [misfit]
    half = len(batch) // 2
    return [*_read(model, batch[:half], query, max_tokens), *_read(model, batch[half:], query, max_tokens)]
