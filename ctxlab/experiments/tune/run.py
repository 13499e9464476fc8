"""Run a layout search."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import BudgetExceeded, InputError
from ctxlab.core.text import digest
from ctxlab.experiments.compare.rehearsal import expected_cost
from ctxlab.experiments.models import PRICED_AS, ModelChoice, open_model
from ctxlab.experiments.report import reader_notes
from ctxlab.experiments.tune.bench import Bench
from ctxlab.experiments.tune.journal import Journal
from ctxlab.experiments.tune.result import TuneResult
from ctxlab.experiments.tune.search import Search
from ctxlab.experiments.tune.space import BASELINE, Candidate, Space, by_popularity, full_space
from ctxlab.experiments.tune.split import CHOOSE, HELD_OUT, split
from ctxlab.experiments.tune.traffic import Traffic
from ctxlab.runs.budget import Budget
from ctxlab.runs.recorder import Recorder
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.dataset import Dataset, Question
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.retrieval import RetrieverFactory, bm25
from ctxlab.tasks.scoring import SCORERS, Scorer, find_scorer, is_scorable, scorer_name
from ctxlab.tasks.task import Corpus

MOST_TRIALS = 1000


def tune(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    questions: int | None = 60,
    held_out: float = 0.7,
    max_trials: int = 30,
    traffic: float = 60.0,
    max_cost: float = 0.5,
    tolerance: float = 0.03,
    space: Space | None = None,
    retriever: RetrieverFactory = bm25,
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
) -> TuneResult | pd.DataFrame:
    """Search for the most accurate layout that costs at most `max_cost` times plain top-10 RAG, and test it.

    `questions` are split by article, and the share `held_out` is asked only once the winner is fixed. The winner
    passes if it is shown to be at most `tolerance` less accurate than top-10 RAG there. `max_trials` layouts are tried
    besides the plain top-k ones; `space` replaces the values of any dimension, as in `{"k": [2, 4, 8]}`. Costs are
    projected at `traffic` questions an hour, for a local model onto the Claude model `priced_as`. A hosted model needs
    a `budget` in dollars or a `token_budget`, and always saves its trials, by default in `out/tune`. `dry_run` sends
    nothing and returns a table of what the search itself may cost. `cluster` is a Dask client or a scheduler's
    address.
    """
    check_settings(questions, held_out, max_trials, traffic, max_cost, tolerance, max_tokens)
    space, scorer = full_space(space), find_scorer(scorer)
    dataset, model = require_complete(load(data, corpus)), open_model(model)
    hosted = (description := model.describe())["kind"] == "hosted"
    demand = Traffic(traffic, model.name if hosted else priced_as, price)
    cap = Budget(budget, token_budget, {demand.model: price} if price else {})
    if hosted and not dry_run:
        cap.require_cap(model.name)
        out = Path("out/tune") if out is None else out
    store, index = Store(out, "tune"), Corpus(dataset.documents, retriever)
    usable, notes = _scorable(dataset, scorer, seed)
    sides = split(usable, index, questions, held_out, seed)

    main = Recorder(model, description, cap, max_tokens, offline=dry_run)
    bench = Bench(main, index, demand, store, scorer, seed, progress and not dry_run, cluster)
    search = Search(bench, sides.choose, space, by_popularity(sides.choose, sides.groups, index), max_cost)
    if dry_run:
        return _expected_cost(search, max_trials, sides.held_out)

    if not demand.knows_minimum:
        notes.append(f"The cache minimum of {demand.model} is unknown, so nothing is taken to be cached.")
    by_logprob = hasattr(model, "logprob") and all(q.answers or not q.answerable for q in search.screening)
    settings = {"max_trials": max_trials, "max_cost": max_cost, "tolerance": tolerance, "space": space, "seed": seed}
    facts: dict[str, Any] = {
        "model": description,
        "data": dataset.name,
        "settings": {**settings, "documents": len(index.documents), "max_tokens": main.reply_limit},
        "pricing": asdict(demand),
        "scorer": scorer_name(scorer),
        "retriever": getattr(retriever, "__name__", "custom"),
        "splits": {CHOOSE: [q.id for q in sides.choose], HELD_OUT: [q.id for q in sides.held_out]},
        "split_by": sides.by,
        "groups": sides.groups,
        "signal": {"name": "log-probability" if by_logprob else "accuracy", "questions": len(search.screening)},
        "notes": [*reader_notes(dataset), *notes, *sides.notes],
    }
    journal = Journal(store, {**facts, "design": digest([facts, bench.identity])})
    bench.announce = journal.add_trials

    try:
        finalists = search.finalists(bench.logprob if by_logprob else bench.accuracy, max_trials)
        journal.write(candidates=[each.to_dict() for each in search.tried.values()])
        choice = search.choose(finalists)
        journal.fix_winner(choice, search.notes)
        bench.run(_reported(choice, finalists), sides.held_out)
    except BudgetExceeded as stop:
        if not bench.finished:
            raise
        warnings.warn(str(stop), stacklevel=2)
        journal.write(stopped=str(stop), candidates=[each.to_dict() for each in search.tried.values()])
    result = TuneResult(journal.close(cap.spent_usd), list(bench.finished.values()), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def check_settings(
    questions: int | None,
    held_out: float,
    max_trials: int,
    traffic: float,
    max_cost: float,
    tolerance: float,
    max_tokens: int | None,
) -> None:
    def whole(value: Any, least: int, most: float = math.inf) -> bool:
        return pd.api.types.is_integer(value) and least <= value <= most

    def between(value: Any, most: float = math.inf) -> bool:
        return pd.api.types.is_number(value) and 0 < value < most

    checks = (
        ("questions", questions, questions is None or whole(questions, 2), "at least 2, to choose on and report on"),
        ("held_out", held_out, between(held_out, 1), "a share between 0 and 1, such as 0.7"),
        ("max_trials", max_trials, whole(max_trials, 0, MOST_TRIALS), f"a whole number from 0 to {MOST_TRIALS:,}"),
        ("traffic", traffic, between(traffic), "the questions per hour, more than zero"),
        ("max_cost", max_cost, between(max_cost, 10), "a share of top-10 RAG's cost under 10, such as 0.5 for half"),
        ("tolerance", tolerance, tolerance == 0 or between(tolerance, 1), "a share, such as 0.03 for 3 points"),
        ("max_tokens", max_tokens, max_tokens is None or whole(max_tokens, 1), "a whole number, at least 1"),
    )
    for name, value, valid, remedy in checks:
        if not valid:
            raise InputError(f"{name} is {value!r}; give {remedy}.")


def _scorable(dataset: Dataset, scorer: Scorer, seed: int) -> tuple[list[Question], list[str]]:
    usable = [q for q in shuffled(dataset, None, seed) if is_scorable(q) or scorer not in SCORERS.values()]
    left_out = len(dataset.questions) - len(usable)
    note = f"{left_out} of {len(dataset.questions)} questions have a long-form answer or none, and cannot be scored."
    if left_out and len(usable) < 2:
        raise InputError(f"{note} The search needs short answers, or a function of your own as scorer=.")
    return usable, [f"{note} They are left out."] * bool(left_out)


def _reported(choice: Mapping[str, Any], finalists: Sequence[Candidate]) -> list[Candidate]:
    names = {choice["winner"], choice["k_only"], *choice["frontier"]}
    return list(dict.fromkeys([*(candidate for candidate in finalists if candidate.name in names), BASELINE]))


def _expected_cost(search: Search, max_trials: int, held_out: Sequence[Question]) -> pd.DataFrame:
    """Per stage, for a search that favours the dearest layouts and takes every finalist to the held-out split."""
    bench = search.bench
    finalists = search.finalists(bench.simulated_cost, max_trials)
    screened = [each.candidate for each in search.tried.values() if not math.isnan(each.signal)]
    stages = {
        "screen": bench.plans(screened, search.screening),
        CHOOSE: bench.plans(finalists, search.questions[len(search.screening) :]),
        HELD_OUT: bench.plans([*finalists, BASELINE], held_out),
    }
    rows = []
    for stage, plans in stages.items():
        if plans:
            table = expected_cost(plans, bench.model, bench.traffic.model, bench.traffic.price)
            totals = {name: table[name].sum(skipna=False) for name in table.select_dtypes("number")}
            rows.append({"stage": stage, "layouts": len(table), **totals})
    return pd.DataFrame(rows).assign(model=bench.traffic.model, origin="simulated")
