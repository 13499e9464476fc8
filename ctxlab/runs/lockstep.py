"""Play many trials at once on a local model, and decode their calls together: a step costs little more for many.

Each trial runs in a greenlet of the calling thread, so they take turns in a fixed order and need not be thread-safe.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from ctxlab.core import DoesNotFit, Prompt
from ctxlab.core.intervention import Intervention
from ctxlab.core.model import Reads

Done = TypeVar("Done")
_NARROW, _WIDE, _SHORT_CHARACTERS = 16, 64, 4000


@dataclass(frozen=True)
class Request:
    """The arguments of `LocalModel.read`, for one prompt."""

    model: Any
    prompt: Prompt
    max_tokens: int
    answer: str | None = None
    query: str | None = None
    intervention: Intervention | None = None


Send = Callable[[Request], Any]  # gives a Reading


def batch_size(model: Any, prompts: Iterable[Prompt | None] = ()) -> int:
    """How many trials to play at once. None stands for a prompt that a strategy has yet to make.

    A wide batch needs fewer decoding steps, but an interrupt loses it. So a CPU takes one only of short prompts.
    """
    if not isinstance(model, Reads):
        return getattr(model, "max_concurrency", 1)
    sizes = (math.inf if prompt is None else sum(len(block.text) for block in prompt) for prompt in prompts)
    return _WIDE if model.device != "cpu" or max(sizes, default=math.inf) <= _SHORT_CHARACTERS else _NARROW


def read_alone(request: Request) -> Any:
    if isinstance(reading := _read([request])[0], DoesNotFit):
        raise reading
    return reading


def in_lockstep(plays: Iterable[Callable[[Send], Done]], at_once: int) -> Iterator[Done]:
    """What each play returns, as it ends. One that ends makes room for the next."""
    home, unstarted = getcurrent(), iter(plays)
    waiting: dict[greenlet, Any] = {}

    def send(request: Request) -> Any:
        if getcurrent() not in waiting:  # a thread that the strategy started
            return read_alone(request)
        if isinstance(reading := home.switch(request), DoesNotFit):
            raise reading
        return reading

    def resume(trial: greenlet, value: Any) -> Iterator[Done]:
        waiting[trial] = None
        waiting[trial] = trial.switch(value)
        if trial.dead:
            yield waiting.pop(trial)

    try:
        while True:
            while len(waiting) < at_once and (play := next(unstarted, None)):
                yield from resume(greenlet(play), send)
            if not waiting:
                return
            alike = defaultdict(list)
            for trial, request in waiting.items():
                alike[id(request.model), request.max_tokens, request.query].append(trial)
            for trials in alike.values():
                for trial, reading in zip(trials, _read_each_once([waiting[trial] for trial in trials]), strict=True):
                    yield from resume(trial, reading)
    finally:
        for trial in list(waiting):
            trial.throw()


def _read_each_once(requests: Sequence[Request]) -> list[Any]:
    """Arms often agree on a prompt, and decoding is greedy. A strategy's calls are timed, so each of those is made."""
    firsts = [at if each.answer is None else requests.index(each) for at, each in enumerate(requests)]
    distinct = sorted(set(firsts))
    readings = dict(zip(distinct, _read([requests[at] for at in distinct]), strict=True))
    return [readings[at] for at in firsts]


def _read(requests: Sequence[Request]) -> list[Any]:
    """A misfit is found before anything is computed, so trying costs only the rendering."""
    first, biases = requests[0], [each.intervention for each in requests]
    settings: dict[str, Any] = {
        "answer": [each.answer for each in requests],
        "query": first.query,
        "max_tokens": first.max_tokens,
    }
    if any(bias is not None for bias in biases):
        settings["intervention"] = biases
    try:
        return list(first.model.read([each.prompt for each in requests], **settings))
    except DoesNotFit as misfit:
        if len(requests) == 1:
            return [misfit]
    half = len(requests) // 2
    return [*_read(requests[:half]), *_read(requests[half:])]
