"""Run a fan-out experiment. It is a comparison with one arm for each strategy, size and set of documents."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import InputError
from ctxlab.core.text import digest
from ctxlab.experiments.budgeted import run_within_budget
from ctxlab.experiments.compare.design import Plan, Strategies, named_arms
from ctxlab.experiments.compare.rehearsal import expected_cost
from ctxlab.experiments.compare.run import run_trials
from ctxlab.experiments.fanout.design import document_sets
from ctxlab.experiments.fanout.result import FanOutResult
from ctxlab.experiments.models import PRICED_AS, ModelChoice, open_model
from ctxlab.experiments.report import reader_notes
from ctxlab.runs.budget import Budget
from ctxlab.runs.episode import still_stands
from ctxlab.runs.recorder import Recorder
from ctxlab.runs.runner import Runner
from ctxlab.runs.store import Folder, Store
from ctxlab.strategies.controls import stuff
from ctxlab.strategies.fan_out import fan_out
from ctxlab.strategies.jit import jit
from ctxlab.tasks.dataset import Dataset
from ctxlab.tasks.knowledge_base import MAX_ARTICLES, knowledge_base
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name
from ctxlab.tasks.task import Corpus

SIZES = (5, 10, 20, 50)
_BUILT_IN_ARTICLES = 200


def fanout(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    sizes: Sequence[int] = SIZES,
    questions: int = 20,
    questions_per_set: int = 10,
    per_subagent: int = 5,
    also: Strategies | None = None,
    max_tokens: int | None = None,
    scorer: str | Scorer = "words",
    budget: float | None = None,
    token_budget: int | None = None,
    price: Price | None = None,
    priced_as: str = PRICED_AS,
    dry_run: bool = False,
    cluster: Any = None,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> FanOutResult | pd.DataFrame:
    """Ask the same questions of each number of documents in `sizes`: by fan-out, in one window, and by JIT.

    Each subagent reads `per_subagent` documents. Up to `questions_per_set` questions share their documents, and so a
    cache. `also` adds arms, as in `also={"wide": fan_out(None, per_subagent=10)}`. The rest is as in `compare`.
    """
    arms = {"fan-out": fan_out(None, per_subagent=per_subagent), "one-window": stuff, "jit": jit()}
    extra, scorer = named_arms(also) if also else {}, find_scorer(scorer)
    if taken := arms.keys() & extra.keys():
        raise InputError(f"{min(taken)} is an arm already. Give yours another name: also={{'mine': ...}}.")
    arms |= extra
    if not sizes or not all(isinstance(size, int) and size >= 1 for size in sizes):
        raise InputError(f"The sizes are {sizes!r}; give numbers of documents, each at least 1, such as 5,20,50.")
    if questions_per_set < 1 or (max_tokens is not None and max_tokens < 1):
        raise InputError(
            f"questions_per_set is {questions_per_set} and max_tokens is {max_tokens}; each must be at least 1."
        )
    sizes = sorted(set(sizes))
    dataset = _dataset(data, corpus, sizes[-1])
    sets = document_sets(dataset, sizes, questions, questions_per_set, seed)

    model = open_model(model)
    hosted = (description := model.describe())["kind"] == "hosted"
    priced_as = model.name if hosted else priced_as
    cap = Budget(budget, token_budget, {priced_as: price} if price else {})
    main = Recorder(model, description, cap, max_tokens, offline=dry_run)

    cells: dict[str, dict[str, Any]] = {}
    plans: dict[str, Plan] = {}
    for number, each in enumerate(sets, start=1):
        for size in sizes:
            index = Corpus(each.documents(size))
            shared = [description, main.reply_limit, seed, digest([asdict(d) for d in index.documents])]
            for name, strategy in arms.items():
                cells[arm := f"{name}/{size}/{number}"] = {"strategy": name, "size": size, "set": number}
                for question in each.questions:
                    plans[digest([*shared, name, asdict(question)])] = Plan(arm, strategy, question, 0, index, seed)
    if dry_run:
        return _by_size(expected_cost(list(plans.values()), main, priced_as, price), cells)
    if hosted:
        cap.require_cap(main.name)

    store = Store(Path("out/fanout") if hosted and out is None else out, "fanout")
    groups = [{key: plan} for key, plan in plans.items()]
    runner = Runner(store, groups, lambda plan, saved: _stands(plan, saved, main))
    asked = sum(len(each.questions) for each in sets)
    shortfall = f"Only {asked} of the {questions} questions asked for have an answer and gold documents that fit."
    facts = {
        "model": description,
        "data": dataset.name,
        "settings": {"strategies": list(arms), "sizes": sizes, "per_subagent": per_subagent, "seed": seed},
        "cells": cells,
        "pricing": {"model": priced_as, "price": price and asdict(price)},
        "scorer": scorer_name(scorer),
        "notes": [*reader_notes(dataset), *[shortfall] * (asked < questions)],
        "trials": runner.keys,
    }
    work = partial(run_trials, runner, main, store, batch=False, progress=progress, cluster=cluster)
    result = FanOutResult(*run_within_budget(work, runner, store, cap, facts), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def _stands(plan: Plan, saved: dict[str, Any], model: Recorder) -> bool:
    return saved["strategy"] == plan.arm and still_stands(saved, plan.strategy, plan.task(), model)


def _dataset(data: Any, corpus: Any, largest: int) -> Dataset:
    if data is None and corpus is None:  # with room to spare, since articles that state an answer are passed over
        return knowledge_base(min(MAX_ARTICLES, max(_BUILT_IN_ARTICLES, 4 * largest)))
    return require_complete(load(data, corpus))


def _by_size(costs: pd.DataFrame, cells: dict[str, dict[str, Any]]) -> pd.DataFrame:
    named = pd.DataFrame([cells[arm] for arm in costs["strategy"]])
    costs = costs.assign(strategy=named["strategy"], size=named["size"])
    return costs.groupby(["strategy", "size", "model", "origin"], sort=False).sum(min_count=1).reset_index()
