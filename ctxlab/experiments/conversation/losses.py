"""Follow each planted fact through a trace, to the place where it was lost."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctxlab.core import Block
from ctxlab.experiments.conversation.timeline import Step, written
from ctxlab.strategies.memory import SAVE
from ctxlab.tasks.conversations import Fact

MOST_EDITS_FOLLOWED = 10


@dataclass(frozen=True)
class Fate:
    """`held[k]` is whether the fact was in the context or in memory after `k` edits, up to its probe."""

    in_context: bool  # of the call that answered the probe
    cause: str  # why the probe failed, if it did
    edits: int
    held: tuple[bool, ...]


@dataclass
class _Note:
    text: str
    saved: int  # the step at which it was
    replaced: float = math.inf


class Tracer:
    """`delegated` holds the turns on which a subagent read something, and `has_memory` whether it could be saved."""

    def __init__(self, steps: Sequence[Step], facts: Sequence[Fact], delegated: set[int], has_memory: bool) -> None:
        self._steps, self._delegated, self._has_memory = steps, delegated, has_memory
        self._turns = [step.turn for step in steps]
        self._edits = [index for index, step in enumerate(steps) if step.edit]
        self._depots = {fact.depot.casefold() for fact in facts}
        self._notes: dict[str, list[_Note]] = defaultdict(list)  # by each number in them
        latest: dict[str, _Note] = {}
        for index, step in enumerate(steps):
            for name, text in _new_saves(step):
                if name in latest:
                    latest[name].replaced = index
                latest[name] = _Note(text, index)
                for number in set(re.findall(r"\d+", text)):
                    self._notes[number].append(latest[name])

    def fate(self, fact: Fact) -> Fate:
        first, last = bisect_left(self._turns, fact.planted), bisect_right(self._turns, fact.probed) - 1
        if first > last:
            return Fate(False, "did not fit", 0, ())
        edits = self._edits[bisect_right(self._edits, first) : bisect_right(self._edits, last)]
        followed = [first, *edits[:MOST_EDITS_FOLLOWED]]
        held = tuple(bool(self._holders(fact, index)) or self._in_memory(fact, index) for index in followed)
        if self._turns[last] != fact.probed:
            return Fate(False, "did not fit", len(edits), held)
        if self._holders(fact, last):
            return Fate(True, "present but missed", len(edits), held)
        return Fate(False, self._where_lost(fact, first, edits, last), len(edits), held)

    def _where_lost(self, fact: Fact, first: int, edits: Sequence[int], last: int) -> str:
        if self._has_memory:
            if self._in_memory(fact, last):
                return "saved but not read"
            return "overwritten" if self._saved_by(fact, last) else "never saved"
        if not self._holders(fact, first):
            if fact.planted in self._delegated:
                return "dropped by a subagent"
            return self._lost_by(first, [])
        lost = next((index for index in edits if not self._holders(fact, index)), last)
        return self._lost_by(lost, self._holders(fact, lost - 1))

    def _lost_by(self, index: int, holders: Sequence[str]) -> str:
        step = self._steps[index]
        if step.edit == "mask" or any(block.name in holders and block.result_of for block in step.blocks):
            return "masked"
        return "dropped by a summary" if step.edit == "summary" else "truncated"

    def states(self, text: str, fact: Fact) -> bool:
        """Whether `text` gives the value for the right depot. A summary that moves it to another has lost it."""
        if fact.value not in text:
            return False
        for found in re.finditer(rf"(?<!\d){fact.value}(?!\d)", text):
            before, after = text[: found.start()], text[found.end() :].partition("\n")[0]
            sentence_so_far, rest = re.split(r"\n|\. ", before)[-1], after.partition(". ")[0]
            nearest = self._named(sentence_so_far)[-1:] or self._named(rest)[:1] or self._named(before)[-1:]
            if nearest == [fact.depot.casefold()]:
                return True
        return False

    def _named(self, text: str) -> list[str]:
        return [word for word in re.findall(r"[a-z]+", text.casefold()) if word in self._depots]

    def _holders(self, fact: Fact, index: int) -> list[str]:
        """A result is read with its call, since a note that is read by name need not repeat the name."""
        blocks = self._steps[index].blocks
        calls = {block.call.id: written(block) for block in blocks if block.call}
        texts = ((block, written(block)) for block in blocks)
        return [
            block.name
            for block, text in texts
            if fact.value in text and self.states(f"{calls.get(block.result_of or '', '')}\n{text}", fact)
        ]

    def _in_memory(self, fact: Fact, index: int) -> bool:
        return any(index < note.replaced for note in self._saved_by(fact, index))

    def _saved_by(self, fact: Fact, index: int) -> list[_Note]:
        return [note for note in self._notes[fact.value] if note.saved <= index and self.states(note.text, fact)]


def _new_saves(step: Step) -> Iterator[tuple[str, str]]:
    """The saves whose results end this prompt: the result, which names the note, and what was saved."""
    calls = {block.call.id: block for block in step.blocks if block.call and block.call.name == SAVE.name}
    newest: list[Block] = []
    for block in reversed(step.blocks):
        if block.role == "assistant":
            break
        newest.insert(0, block)
    for block in newest:
        if block.result_of in calls and not block.is_error:
            yield block.text, written(calls[block.result_of])
