"""The three ways to try a candidate, cheapest first: rehearse it, score the answer under its prompt, or run it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import pandas as pd

from ctxlab.core import Call, DoesNotFit, Prompt, Trace
from ctxlab.core.text import digest
from ctxlab.experiments.compare.design import Plan
from ctxlab.experiments.compare.rehearsal import rehearse
from ctxlab.experiments.compare.run import run_trials
from ctxlab.experiments.tune.rows import tune_rows
from ctxlab.experiments.tune.space import Candidate
from ctxlab.experiments.tune.traffic import Traffic
from ctxlab.runs.episode import still_stands
from ctxlab.runs.recorder import Recorder
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Store
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import ABSTENTION, Scorer
from ctxlab.tasks.task import Corpus


@dataclass
class Bench:
    model: Recorder
    corpus: Corpus
    traffic: Traffic
    store: Store
    scorer: Scorer
    seed: int
    progress: bool
    cluster: Any = None
    announce: Callable[[list[str]], None] = lambda keys: None  # told of trials before they run
    finished: dict[str, Trial] = field(default_factory=dict)

    def plans(self, candidates: Sequence[Candidate], questions: Sequence[Question]) -> list[Plan]:
        built = {candidate.name: candidate.build() for candidate in candidates}
        pairs = [(name, question) for name in built for question in questions]
        if self.model.is_hosted:  # question by question, so that a run which the budget stops is still paired
            pairs = [(name, question) for question in questions for name in built]
        return [Plan(name, built[name], question, 0, self.corpus, self.seed) for name, question in pairs]

    def rehearsed(self, candidate: Candidate, questions: Sequence[Question]) -> list[list[Call]]:
        """Each question's calls at their fewest: hybrid's prefetch is taken to cover the first hop."""
        hoped = [replace(q, hops=q.hops - (candidate.strategy == "hybrid")) for q in questions]
        return [rehearse(plan, self.model).trace.calls for plan in self.plans([candidate], hoped)]

    def simulated_cost(self, candidate: Candidate, questions: Sequence[Question]) -> float:
        return fmean(self.traffic.costs(self.rehearsed(candidate, questions)))

    def tokens_per_estimate(self) -> float:
        """How a hosted model's reported prompt sizes have compared with the estimates that a rehearsal is priced on."""
        if not self.model.is_hosted:
            return 1.0
        calls = [call for trial in self.finished.values() for call in Trace.from_dict(trial["trace"])]
        count = replace(self.model, offline=True).count_tokens
        sizes = [(call.reply.usage.prompt, count(call.prompt)) for call in calls if call.reply]
        return sum(reported for reported, _ in sizes) / sum(estimated for _, estimated in sizes)

    def fits(self, candidate: Candidate, questions: Sequence[Question]) -> list[bool]:
        room = (self.model.window or math.inf) - self.model.reply_limit
        count = replace(self.model, offline=True).count_tokens
        return [count(calls[-1].prompt) <= room for calls in self.rehearsed(candidate, questions)]

    def logprob(self, candidate: Candidate, questions: Sequence[Question]) -> float:
        """The mean log-probability of the right answers after the rehearsed prompts. Nothing is generated."""
        probes = [
            (calls[-1].prompt, question.answers[0] if question.answerable else ABSTENTION)
            for question, calls in zip(questions, self.rehearsed(candidate, questions), strict=True)
        ]
        groups = [{digest([self.model.description, asdict(p), answer]): (p, answer)} for p, answer in probes]
        runner = Runner(self.store, groups)
        runner.run(partial(_probe, self.model.model), progress=False, cluster=self.cluster)
        return fmean(math.nan if trial["logprob"] is None else trial["logprob"] for trial in runner.finished())

    def accuracy(self, candidate: Candidate, questions: Sequence[Question]) -> float:
        """The signal for a model that gives no log-probabilities. A finalist's trials are used again."""
        return float(self.run([candidate], questions, bar=False)["correct"].astype(float).mean())

    def run(self, candidates: Sequence[Candidate], questions: Sequence[Question], *, bar: bool = True) -> pd.DataFrame:
        """A row for each candidate and question. Saved trials are read back, not run again."""
        plans = {digest([self.identity, p.arm, asdict(p.question)]): p for p in self.plans(candidates, questions)}
        self.announce(list(plans))
        groups = [{key: plan} for key, plan in plans.items() if key not in self.finished]
        runner = Runner(self.store, groups, lambda p, saved: still_stands(saved, p.strategy, p.task(), self.model))
        try:
            run_trials(runner, self.model, self.store, False, self.progress and bar, self.cluster)
        finally:
            self.finished |= {trial["key"]: trial for trial in runner.finished()}
        trials = [self.finished[key] for key in plans]
        traces = [Trace.from_dict(trial["trace"]) for trial in trials]
        return tune_rows(trials, traces, self.scorer, self.traffic, self.model.is_hosted)

    @cached_property
    def identity(self) -> str:
        documents = [asdict(document) for document in self.corpus.documents]
        return digest([self.model.description, self.model.reply_limit, self.seed, documents])


def _probe(model: Any, probes: Sequence[tuple[Prompt, str]]) -> Iterator[Trial]:
    for prompt, answer in probes:
        try:
            yield {"logprob": model.logprob(prompt, answer)}
        except DoesNotFit:
            yield {"logprob": None}
