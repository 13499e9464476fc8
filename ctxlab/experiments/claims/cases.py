"""What a claim's design is given, and the trials that it asks for."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from functools import cached_property
from typing import Any

from ctxlab.core import Block, InputError, Prompt, Reply, Usage
from ctxlab.core.text import digest
from ctxlab.experiments.claims.rows import GOLD_ONLY
from ctxlab.experiments.compare.design import Plan
from ctxlab.experiments.conversation import stage
from ctxlab.runs.episode import run_episode, still_stands
from ctxlab.runs.recorder import Recorder, Recording
from ctxlab.runs.runner import Trial
from ctxlab.runs.store import Store
from ctxlab.strategies.controls import stuffed
from ctxlab.strategies.layouts import ranked
from ctxlab.strategies.protocol import Strategy, StrategyModel
from ctxlab.tasks.dataset import Dataset, Document, Question
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.task import Corpus, Task

READER_TOKENS, TOOL_TOKENS = 32, 48  # a local model's reply limits
_LEAST_CONTROL = 16
_SIZE_SAMPLE, _SAMPLE_QUESTION = 20, "How many days does the free trial of the smallest plan last?"
_SCRIPTED = Reply((Block("reply", "A scripted answer.", role="assistant"),), Usage())
_NO_CORPUS = Corpus([], lambda _: lambda query, k: [])


@dataclass(frozen=True)
class Ask:
    """One arm on one question. Asks with the same `identity` and question are one trial, whichever claims want it.

    Arms are paired by `item`, and the items of one `context` are not independent. A `scripted` ask calls no model.
    """

    arm: str
    question: Question
    strategy: Strategy
    identity: Any
    _: KW_ONLY
    corpus: Corpus = _NO_CORPUS
    context: str = ""
    item: str = ""
    local_tokens: int = READER_TOKENS
    scripted: bool = False
    prompts: tuple[Prompt, ...] = ()  # if they are fixed in advance
    reply: Reply | None = None  # to its only prompt, if that was decoded in a batch

    @property
    def stream(self) -> str:
        """Which trials share a hosted cache: an arm's, or a fixed context's, between whose arms no cost is compared."""
        return self.context if self.prompts and self.context else self.arm

    def plan(self, seed: int) -> Plan:
        return Plan(self.arm, self.strategy, self.question, 0, self.corpus, seed)

    def recorder(self, main: Recorder, salt: str | None = None) -> Recorder:
        limit = main.max_tokens or (None if main.is_hosted else self.local_tokens)
        known = _SCRIPTED if self.scripted else self.reply
        stand_in = (lambda prompt, request: known) if known else None
        return replace(main, max_tokens=limit, salt=salt, stand_in=stand_in, recording=Recording())

    def key(self, main: Recorder, seed: int) -> str:
        return digest([main.description, self.recorder(main).reply_limit, seed, self.identity, asdict(self.question)])

    def perform(self, main: Recorder, seed: int, salt: str, store: Store) -> Trial:
        episode = run_episode(self.strategy, self.plan(seed).task(), self.recorder(main, salt))
        return {"question": {**asdict(self.question), "candidates": []}, **episode}

    def stands(self, main: Recorder, seed: int, saved: Trial) -> bool:
        return still_stands(saved, self.strategy, self.plan(seed).task(), self.recorder(main))

    def labels(self) -> dict[str, Any]:
        item = self.item or self.question.id
        return {"arm": self.arm, "item": item, "context": self.context or item, "scripted": self.scripted}


@dataclass(frozen=True)
class Talk:
    """One arm through one conversation, each of whose probes is an item."""

    arm: str
    played: stage.Plan

    @property
    def stream(self) -> str:
        return self.arm

    def key(self, main: Recorder, seed: int) -> str:
        on, conversation = self.played.stage, self.played.conversation
        logs = [block.text for message in conversation.messages for block in message.tool_use]
        return digest([on.description, on.reply_limit, self.arm, conversation.id, conversation.messages, logs])

    def perform(self, main: Recorder, seed: int, salt: str, store: Store) -> Trial:
        if main.is_hosted:
            return self.played.perform_resumably(store, f"{self.key(main, seed)}-unfinished")
        return self.played.perform(self.played.new_stage())

    def stands(self, main: Recorder, seed: int, saved: Trial) -> bool:
        return self.played.stands(saved)

    def labels(self) -> dict[str, Any]:
        name = self.played.conversation.id
        return {"arm": self.arm, "item": name, "context": name, "scripted": False}


Case = Ask | Talk


@dataclass(frozen=True)
class Design:
    """A claim's trials in the order to run them, and a sentence on what they are, with the sizes really used."""

    setting: str
    cases: Sequence[Case]


@dataclass(frozen=True)
class Setup:
    """`model` is for sizes only: a design never calls it. `long_tokens` is what counts as a full window."""

    model: Recorder
    dataset: Dataset
    long_tokens: int
    seed: int

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.dataset.documents)

    @cached_property
    def corpus_digest(self) -> str:
        return digest([vars(document) for document in self.dataset.documents])

    def rng(self, *names: object) -> random.Random:
        return random.Random(":".join(map(str, (self.seed, *names))))

    def count_tokens(self, prompt: Prompt) -> int:
        """Estimated on Claude, so that a dry run and the run itself plan the same prompts."""
        return replace(self.model, offline=True).count_tokens(prompt)

    def questions(self, what: str = "", keep: Callable[[Question], bool] = lambda question: True) -> list[Question]:
        """In a seeded order."""
        found = [q for q in shuffled(self.dataset, None, self.seed) if keep(q)] if self.dataset.questions else []
        if not found:
            raise InputError(
                f"{self.dataset.name} has no {what}question with a short answer and gold documents. Add a gold "
                "column, or use the built-in data."
            )
        return found

    def documents_that_fit(self, wanted: int, least: int, share: float = 1.0) -> int:
        """How many documents fit in `share` of the window, with a tenth to spare. Never fewer than `least`."""
        sample = self.rng("sizes").sample(self.dataset.documents, min(_SIZE_SAMPLE, len(self.dataset.documents)))
        bare = self.count_tokens(stuffed(_SAMPLE_QUESTION, []))
        each = (self.count_tokens(stuffed(_SAMPLE_QUESTION, sample)) - bare) / len(sample)
        room = share * self.long_tokens - bare - READER_TOKENS
        return max(least, min(wanted, len(self.dataset.documents), int(room / (1.1 * max(1, each)))))

    def played(self, arm: str, strategy: Strategy, question: Question, identity: str = "", **settings: Any) -> Ask:
        """A strategy with the whole corpus to search."""
        return Ask(arm, question, strategy, [identity or arm, self.corpus_digest], corpus=self.corpus, **settings)

    def gold_only(self, questions: Sequence[Question], arm: str = GOLD_ONLY) -> list[Ask]:
        by_id = self.corpus.by_id
        return [
            sent(arm, question, Prompt(ranked(question.text, [by_id[name] for name in question.gold])))
            for question in questions[: control_size(len(questions))]
        ]


def sent(arm: str, question: Question, *prompts: Prompt, **settings: Any) -> Ask:
    """Prompts that are fixed in advance. The reply to the last is the answer."""

    def send(task: Task, model: StrategyModel) -> Iterator[Reply]:
        for _ in task:
            yield [model.generate(prompt) for prompt in prompts][-1]

    texts = [[(block.role, block.text, block.cache) for block in prompt] for prompt in prompts]
    return Ask(arm, question, send, digest(texts), prompts=prompts, **settings)


def on_shared(arm: str, questions: Sequence[Question], documents: Sequence[Document], context: str) -> list[Ask]:
    """Several questions of the same documents, which are then prefilled, or written to Claude's cache, only once."""
    return [sent(arm, question, stuffed(question.text, documents), context=context) for question in questions]


def control_size(questions: int) -> int:
    """A control only has to tell a model that can do the task from one that cannot."""
    return max(_LEAST_CONTROL, questions // 5)
