"""The arms, questions and corpus of a comparison."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ctxlab.core import InputError, Prompt
from ctxlab.strategies.aot import aot
from ctxlab.strategies.controls import closed_book, gold_only, stuff, stuffed
from ctxlab.strategies.fan_out import fan_out
from ctxlab.strategies.hybrid import hybrid
from ctxlab.strategies.jit import jit
from ctxlab.strategies.layouts import LAYOUTS
from ctxlab.strategies.protocol import Strategy
from ctxlab.tasks.dataset import Dataset, Question
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.task import Corpus, Task

Strategies = str | Strategy | Iterable[str | Strategy] | Mapping[str, str | Strategy]

CONTROLS: dict[str, Strategy] = {"closed-book": closed_book, "gold-only": gold_only, "stuff": stuff}
DEFAULT_ARMS = ("aot", "jit", "hybrid", *CONTROLS)
_BUILT_IN: dict[str, Strategy] = {
    "aot": aot(),
    "jit": jit(),
    "hybrid": hybrid(),
    "fan-out": fan_out(),
    **CONTROLS,
    **{f"aot-{name}": aot(layout=name) for name in LAYOUTS},
}


@dataclass(frozen=True)
class Plan:
    """One trial: an arm on a question."""

    arm: str
    strategy: Strategy
    question: Question
    repeat: int
    corpus: Corpus
    seed: int

    @property
    def stream(self) -> tuple[str, int]:
        """Trials of one stream share a cache. A repeat has its own, or it would find every prompt already there."""
        return self.arm, self.repeat

    def task(self) -> Task:
        corpus = self.corpus
        if self.strategy is gold_only:
            corpus = Corpus([corpus.by_id[name] for name in self.question.gold], lambda _: lambda query, k: [])
        return Task([self.question.text], corpus, f"{self.seed}:{self.question.id}:{self.repeat}")


def named_arms(strategies: Strategies) -> dict[str, Strategy]:
    if isinstance(strategies, str):
        strategies = strategies.replace(",", " ").split()
    elif callable(strategies):
        strategies = [strategies]
    pairs = strategies.items() if isinstance(strategies, Mapping) else ((None, each) for each in strategies)
    arms: dict[str, Strategy] = {}
    for label, given in pairs:
        if any(given is factory for factory in (aot, jit, hybrid, fan_out)):
            given = given.__name__  # type: ignore[union-attr]
        if isinstance(given, str):
            given = given.lower().replace("_", "-")
        if not callable(given) and given not in _BUILT_IN:
            raise InputError(f"Unknown strategy {given!r}; use {', '.join(_BUILT_IN)}, or a function.")
        name = str(
            label if label is not None else getattr(given, "__name__", given if isinstance(given, str) else "custom")
        )
        if name in arms:
            raise InputError(f"Two strategies are called {name!r}. Name them: strategies={{'one': ..., 'other': ...}}.")
        arms[name] = given if callable(given) else _BUILT_IN[given]
    if not arms:
        raise InputError("There is no strategy to run; name at least one, such as aot.")
    return arms


def applies(strategy: Strategy, question: Question) -> bool:
    return strategy is not gold_only or bool(question.gold)


def fitting_part(dataset: Dataset, count_tokens: Callable[[Prompt], int], room: int, seed: int) -> Dataset:
    """The largest sub-corpus that can be stuffed into `room` tokens, with the questions whose evidence it holds."""
    ordered = shuffled(dataset, None, seed)
    wanted = list(dict.fromkeys([*(name for q in ordered for name in q.gold), *(d.id for d in dataset.documents)]))
    longest = max((question.text for question in ordered), key=len)

    def part(size: int) -> Dataset:
        kept = set(wanted[:size])
        questions = [q for q in ordered if q.gold and set(q.gold) <= kept]
        # Unanswerable questions need no document; keeping them all would reward an arm for abstaining.
        unanswerable = [q for q in ordered if not q.answerable and not q.gold]
        questions += unanswerable[
            : round(len(unanswerable) * len(questions) / max(1, sum(bool(q.gold) for q in ordered)))
        ]
        documents = (document for document in dataset.documents if document.id in kept)
        return replace(dataset, questions=tuple(questions), documents=tuple(documents))

    sizes: Sequence[int] = range(1, min(len(wanted), room) + 1)
    size = bisect_right(sizes, room, key=lambda size: count_tokens(stuffed(longest, part(size).documents)))
    if size == len(wanted):
        return dataset
    if not any(question.gold for question in part(size).questions):
        raise InputError(
            f"No question's gold documents fit in {room:,} tokens. Name gold documents, or use a larger window."
        )
    return replace(part(size), name=f"{dataset.name} (the part that fits the window)")
