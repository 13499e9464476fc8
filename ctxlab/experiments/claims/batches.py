"""Decode a local model's fixed prompts together, since a step for many replies costs little more than for one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ctxlab.core import DoesNotFit, Reply
from ctxlab.experiments.claims.cases import Ask, Case
from ctxlab.runs.recorder import Recorder

_MOST_PROMPTS, _MOST_TOKENS = 24, 16_384  # each prompt of a batch holds its own copy of its keys and values


def with_replies(cases: Sequence[Case], main: Recorder) -> Iterator[Case]:
    """The same cases in the same order. Those that could be decoded together come with their replies."""
    if main.description["kind"] != "local":
        yield from cases
        return
    asks = {number: case for number, case in enumerate(cases) if isinstance(case, Ask) and not case.scripted}
    fixed = {number: ask for number, ask in asks.items() if len(ask.prompts) == 1}
    replies: dict[int, Reply] = {}
    for batch in _of_like_size(fixed, main):
        with suppress(DoesNotFit):  # asked one by one, only the prompts that are too long fail
            limit = fixed[batch[0]].recorder(main).reply_limit
            readings = main.model.read([fixed[number].prompts[0] for number in batch], max_tokens=limit)
            replies |= {number: reading.reply for number, reading in zip(batch, readings, strict=True)}
    for number, case in enumerate(cases):
        yield replace(fixed[number], reply=replies[number]) if number in replies else case


def _of_like_size(fixed: dict[int, Ask], main: Recorder) -> Iterator[list[int]]:
    """Every reply of a batch pays for attention over the longest of its prompts, and has the same limit."""
    sizes = {number: main.count_tokens(ask.prompts[0]) for number, ask in fixed.items()}
    batch: list[int] = []
    for number in sorted(fixed, key=lambda number: sizes[number]):
        if batch and (
            len(batch) == _MOST_PROMPTS
            or (len(batch) + 1) * sizes[number] > _MOST_TOKENS
            or sizes[number] > 2 * sizes[batch[0]] + 256
            or fixed[number].local_tokens != fixed[batch[0]].local_tokens
        ):
            yield sorted(batch)
            batch = []
        batch.append(number)
    if batch:
        yield sorted(batch)
