"""Play one arm through one conversation, inside the experiment's window."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ctxlab.core import Block, DoesNotFit, Prompt, Reply, Trace, Usage
from ctxlab.core.text import digest
from ctxlab.experiments.conversation.arms import ACKNOWLEDGEMENT
from ctxlab.runs.episode import run_episode, still_stands
from ctxlab.runs.recorder import Diverged, Recorder, Recording, StandIn, replaying
from ctxlab.runs.runner import Trial
from ctxlab.runs.store import Store
from ctxlab.strategies.protocol import Answer, Strategy, StrategyModel, play
from ctxlab.tasks.conversations import Conversation
from ctxlab.tasks.task import Task


class Windowed:
    """A model held to a smaller window. The caller's own model is left as it was."""

    def __init__(self, model: Any, window: int | None) -> None:
        self._model, self.window = model, window

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling by default would look for attributes before there is a model to ask."""
        return Windowed, (self._model, self.window)

    def describe(self) -> dict[str, Any]:
        return {**self._model.describe(), "window": self.window}

    def generate(self, prompt: Prompt, max_tokens: int) -> Reply:
        require_fit(self._model.count_tokens(prompt), max_tokens, self.window)
        return self._model.generate(prompt, max_tokens)


def require_fit(tokens: int, reply_tokens: int, window: int | None) -> None:
    if window and tokens + reply_tokens > window:
        raise DoesNotFit(
            f"The prompt has {tokens:,} tokens and the reply may take {reply_tokens:,}, but the window is {window:,}.",
            tokens,
        )


@dataclass
class Progress:
    kind: str = "probe"  # of the turn being played
    calls_by_turn_end: list[int] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # by prompt, so that replaying a trial sends nothing


@dataclass(frozen=True)
class Stage(Recorder):
    """Unless `every_turn` is set, a turn that asks nothing gets a scripted acknowledgement and no model call.

    It is still recorded, and must still fit. A prompt that offers tools gets the model on a turn that states a fact
    too, so that it can save it.
    """

    every_turn: bool = False
    progress: Progress = field(default_factory=Progress)
    paid_for: StandIn | None = None  # the replies of an attempt that was interrupted

    def generate(self, prompt: Prompt, max_tokens: int | None = None) -> Reply:
        kind = self.progress.kind
        if self.every_turn or self.lane != "main" or kind == "probe" or (prompt.tools and kind != "log"):
            if self.paid_for:
                with suppress(Diverged):
                    return Recorder.generate(replace(self, stand_in=self.paid_for), prompt, max_tokens)
            return super().generate(prompt, max_tokens)
        return Recorder.generate(replace(self, stand_in=self._acknowledge), prompt, max_tokens)

    def count_tokens(self, prompt: Prompt) -> int:
        if self.offline or not self.is_hosted:
            return super().count_tokens(prompt)
        if (key := digest([self.name, asdict(prompt)])) not in self.progress.counts:
            self.progress.counts[key] = super().count_tokens(prompt)
        return self.progress.counts[key]

    def fitted_size(self, prompt: Prompt) -> int:
        """On Claude the window holds the prompt alone: the reply's limit is mostly room for thinking."""
        require_fit(tokens := self.count_tokens(prompt), 0 if self.is_hosted else self.reply_limit, self.window)
        return tokens

    def worst_case(self, prompt: Prompt, max_tokens: int, **details: Any) -> tuple[float | None, int]:
        usd, tokens = super().worst_case(prompt, max_tokens, **details)
        edits = self.description.get("request", {}).get("context_management", {}).get("edits", ())
        passes = 1 + any(edit["type"].startswith("compact") for edit in edits)  # the summary is billed as well
        return usd and passes * usd, passes * tokens

    def _acknowledge(self, prompt: Prompt, request: str) -> Reply:
        details = {"scripted": True, "context_tokens": self.fitted_size(prompt)}
        return Reply((Block("reply", ACKNOWLEDGEMENT, role="assistant"),), Usage(), details=details)


@dataclass(frozen=True)
class Plan:
    """One trial: an arm through a conversation."""

    policy: str
    strategy: Strategy
    conversation: Conversation
    stage: Stage

    def new_stage(self, **changes: Any) -> Stage:
        return replace(self.stage, recording=Recording(), progress=Progress(), **changes)

    def perform_resumably(self, store: Store, key: str) -> Trial:
        """Paid replies outlive an interruption, under `key`. The salt goes with them, as thinking is bound to it."""
        stage = self.new_stage(salt=uuid.uuid4().hex)
        if earlier := store.get(key):
            stage = self.new_stage(
                salt=earlier["salt"], paid_for=replaying(Trace.from_dict(earlier["trace"]), earlier["ledger"])
            )
        trial = None
        try:
            trial = self.perform(stage)
        finally:
            answered = [
                pair for pair in zip(stage.recording.trace, stage.recording.ledger, strict=True) if pair[0].reply
            ]
            if trial and not trial["retry"]:
                store.retire([key])
            elif len(answered) > len(earlier["ledger"] if earlier else ()):
                calls, ledger = zip(*answered, strict=True)
                store.put(key, {"salt": stage.salt, "trace": Trace(list(calls)).to_dict(), "ledger": ledger})
        return trial

    def perform(self, stage: Stage) -> Trial:
        episode = run_episode(self._turn_by_turn, self.conversation.task(), stage)
        return {
            "policy": self.policy,
            "conversation": self.conversation.id,
            "kinds": list(self.conversation.kinds),
            "facts": [asdict(fact) for fact in self.conversation.facts],
            "calls_by_turn_end": stage.progress.calls_by_turn_end,
            "counts": stage.progress.counts,
            **episode,
        }

    def stands(self, saved: Trial) -> bool:
        stage = replace(self.stage, salt=saved["salt"], progress=Progress(counts=dict(saved.get("counts", {}))))
        return still_stands(saved, self._turn_by_turn, self.conversation.task(), stage)

    def _turn_by_turn(self, task: Task, model: StrategyModel) -> Iterator[Answer]:
        """The arm plays a task of its own, in step with `task`, so that each call can be put down to its turn."""
        assert isinstance(model, Stage)
        answers = play(self.strategy, self.conversation.task(), model)
        try:
            for kind, _ in zip(self.conversation.kinds, task, strict=True):
                model.progress.kind = kind
                try:
                    answer = next(answers)
                finally:
                    model.progress.calls_by_turn_end.append(len(model.recording.ledger))
                yield answer
        finally:
            answers.close()  # type: ignore[attr-defined]
