"""Run a comparison."""

import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import InputError
from ctxlab.core.text import digest
from ctxlab.experiments.budgeted import run_within_budget
from ctxlab.experiments.compare.batches import run_batches
from ctxlab.experiments.compare.design import DEFAULT_ARMS, Plan, Strategies, applies, fitting_part, named_arms
from ctxlab.experiments.compare.evidence import answering_call, gold_attention, read_evidence
from ctxlab.experiments.compare.judge import ask_judge, judge_prompts
from ctxlab.experiments.compare.rehearsal import break_even, expected_cost, idle_breakpoints
from ctxlab.experiments.compare.result import CompareResult
from ctxlab.experiments.models import PRICED_AS, ModelChoice, open_model
from ctxlab.experiments.report import reader_notes
from ctxlab.runs.budget import Budget
from ctxlab.runs.episode import run_episode, still_stands
from ctxlab.runs.recorder import Recorder, Recording, StandIn
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.retrieval import RetrieverFactory, bm25
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name
from ctxlab.tasks.task import Corpus


def compare(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    strategies: Strategies = DEFAULT_ARMS,
    questions: int | None = 30,
    repeats: int = 1,
    retriever: RetrieverFactory = bm25,
    fit_window: bool = False,
    max_tokens: int | None = None,
    scorer: str | Scorer = "words",
    judge: ModelChoice = None,
    budget: float | None = None,
    token_budget: int | None = None,
    price: Price | None = None,
    priced_as: str = PRICED_AS,
    batch: bool = False,
    dry_run: bool = False,
    cluster: Any = None,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> CompareResult | pd.DataFrame:
    """Ask the same questions under each strategy, and measure quality, attention and cost.

    `strategies` holds names or functions, or maps labels to them. `fit_window` cuts the corpus to what can be stuffed
    into the window, for every arm. A local run's cost is projected onto the Claude model `priced_as`. A hosted model
    needs a `budget` in dollars or a `token_budget`, and always saves its trials, by default in `out/compare`.
    `dry_run` sends nothing and returns a table of the expected cost. `cluster`, a Dask client or a scheduler's address,
    gives each arm and repeat to a worker.
    """
    arms, scorer = named_arms(strategies), find_scorer(scorer)
    if repeats < 1 or (max_tokens is not None and max_tokens < 1):
        raise InputError(f"repeats is {repeats} and max_tokens is {max_tokens}; each must be at least 1.")
    dataset, model = require_complete(load(data, corpus)), open_model(model)
    hosted = (description := model.describe())["kind"] == "hosted"
    priced_as = model.name if hosted else priced_as
    cap = Budget(budget, token_budget, {priced_as: price} if price else {})
    main = Recorder(model, description, cap, max_tokens, offline=dry_run)
    grader = None if judge is None else main.fork("judge", open_model(judge))
    paid = [each for each in (main, grader) if each and each.is_hosted and not dry_run]
    for each in paid:
        cap.require_cap(each.name)
    if batch and not hosted:
        raise InputError("Message Batches are for Claude. Leave batch out on a local model.")
    store = Store(Path("out/compare") if paid and out is None else out, "compare")

    if fit_window:
        if model.window is None:
            raise InputError(f"The window of {model.name} is unknown. Set window= on the model.")
        dataset = fitting_part(dataset, main.count_tokens, model.window - main.reply_limit, seed)
    asked, index = shuffled(dataset, questions, seed)[:questions], Corpus(dataset.documents, retriever)
    plans = [Plan(arm, arms[arm], q, r, index, seed) for r in range(repeats) for arm in arms for q in asked]
    if not (plans := [plan for plan in plans if applies(plan.strategy, plan.question)]):
        raise InputError("gold-only needs questions that name their gold documents. Add a gold column, or another arm.")
    idle = idle_breakpoints(plans, main, priced_as)
    for line in idle if hosted else ():
        warnings.warn(line, stacklevel=2)
    if dry_run:
        return expected_cost(plans, main, priced_as, price, batch)
    if hosted:  # question by question, so that a run which the budget stops is still paired
        order = {question.id: number for number, question in enumerate(asked)}
        plans.sort(key=lambda plan: (plan.repeat, order[plan.question.id]))

    shared = [description, main.reply_limit, seed, digest([asdict(document) for document in dataset.documents])]
    shared += ["batch"] * batch  # half-price trials must not be compared with full-price ones
    groups = [{digest([*shared, plan.stream, asdict(plan.question)]): plan} for plan in plans]
    runner = Runner(store, groups, lambda plan, saved: still_stands(saved, plan.strategy, plan.task(), main))
    facts: dict[str, Any] = {
        "model": description,
        "data": dataset.name,
        "settings": {"strategies": list(arms), "documents": len(dataset.documents), "repeats": repeats, "seed": seed},
        "pricing": {"model": priced_as, "price": price and asdict(price), "batch": batch},
        "scorer": scorer_name(scorer),
        "notes": [*reader_notes(dataset), *idle],
        "trials": runner.keys,
        "break_even": break_even(asked, index, main, priced_as, price),
    }

    def work() -> None:
        run_trials(runner, main, store, batch, progress, cluster)
        if grader:
            facts["judge"] = _run_judge(runner.finished(), grader, store, progress)

    result = CompareResult(*run_within_budget(work, runner, store, cap, facts), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def run_trials(
    runner: Runner[Plan], main: Recorder, store: Store, batch: bool, progress: bool, cluster: Any = None
) -> None:
    salts: dict[tuple[str, int], str] = defaultdict(lambda: uuid.uuid4().hex)
    is_local = main.description["kind"] == "local"
    batched: Callable[[Plan], StandIn] | None = None

    def recorder(plan: Plan) -> Recorder:
        if is_local and plan.stream not in salts:  # each stream starts cold, as the salt makes it on Claude
            main.model.cache.clear()
        return replace(main, salt=salts[plan.stream], recording=Recording(), stand_in=batched and batched(plan))

    def perform(plans: Sequence[Plan]) -> Iterator[Trial]:
        for plan in plans:
            model = recorder(plan)
            episode = run_episode(plan.strategy, plan.task(), model)
            call = answering_call(model.recording.trace, episode["answers"][0]["text"])
            evidence = read_evidence(plan, episode, call)
            if is_local and call and call.reply and call.reply.model == main.name and episode["answers"][0]["text"]:
                gold = [plan.corpus.by_id[name] for name in plan.question.gold if name in evidence["in_context"]]
                evidence |= gold_attention(main.model, call, gold)
            question = {**asdict(plan.question), "candidates": []}
            yield {"strategy": plan.arm, "question": question, "repeat": plan.repeat, **episode, **evidence}

    if batch and runner.pending:
        batched = run_batches([plan for group in runner.pending for plan in group.values()], recorder, store)
    # A stream stays on one worker, so that its measured cache reuse is that of a serial run.
    stream = attrgetter("stream")
    runner.run(
        perform,
        progress=progress,
        workers=_workers(main),
        prefix_of=stream,
        halt=main.budget.halt,
        cluster=cluster,
        together=stream,
    )


def _run_judge(trials: Sequence[Trial], judge: Recorder, store: Store, progress: bool) -> dict[str, Any]:
    """Verdicts are saved apart from the trials, so adding or changing the judge runs no strategy again."""
    asked = {trial["key"]: judge_prompts(trial, judge) for trial in trials}
    prompts = dict(pair for questions in asked.values() for pair in questions.values())
    runner = Runner(store, [{key: prompt} for key, prompt in prompts.items()])
    runner.run(partial(ask_judge, judge), progress=progress, workers=_workers(judge), halt=judge.budget.halt)
    given = {verdict["key"]: verdict for verdict in runner.finished()}
    return {
        "model": judge.name,
        "cost_usd": sum(verdict["cost_usd"] or 0 for verdict in given.values()) or None,
        "verdicts": {
            trial: {name: given[key]["verdict"] for name, (key, _) in qs.items()} for trial, qs in asked.items()
        },
    }


def _workers(model: Recorder) -> int:
    return getattr(model.model, "max_concurrency", 1)
