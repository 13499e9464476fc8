"""Run the position sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import DoesNotFit
from ctxlab.experiments.models import ModelChoice
from ctxlab.experiments.position.design import Variant, check_positions, plan, slot_name
from ctxlab.experiments.position.result import PositionResult
from ctxlab.experiments.report import reader_notes
from ctxlab.experiments.sweep import Probe, Sweep
from ctxlab.runs.budget import Budget
from ctxlab.runs.runner import Trial
from ctxlab.runs.store import Folder
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name

if TYPE_CHECKING:
    from ctxlab.models.local.attention_map import AttentionMap
    from ctxlab.models.local.model import LocalModel

MAX_TOKENS, KEY_VALUE_MAX_TOKENS = 20, 100  # a UUID alone is over 30 tokens


def position(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    docs: int = 10,
    positions: Sequence[int] | None = None,
    questions: int | None = 100,
    max_tokens: int | None = None,
    controls: bool = True,
    scorer: str | Scorer = "words",
    budget: float | None = None,
    token_budget: int | None = None,
    price: Price | None = None,
    dry_run: bool = False,
    cluster: Any = None,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> PositionResult | pd.DataFrame:
    """Move each question's gold passage through `docs` slots, and measure the answer and the attention.

    `positions` count from 0. `questions=None` takes them all. With `out`, each trial is saved there as it ends, a
    rerun resumes, and the report is written at the end. A hosted model shows no attention, and needs a `budget` in
    dollars or a `token_budget`. `dry_run` sends nothing and returns a table of the expected cost.
    """
    positions, scorer = check_positions(docs, positions), find_scorer(scorer)
    dataset = require_complete(load(data, corpus))
    variants, notes = plan(dataset, docs, positions, questions, controls, seed)
    reply_tokens = KEY_VALUE_MAX_TOKENS if dataset.key_value else MAX_TOKENS
    sweep = Sweep(model, max_tokens, Budget(budget, token_budget), price, dry_run, reply_tokens)
    variants = [[replace(each, prompt=sweep.cued(each.prompt)) for each in group] for group in variants]
    if dry_run:
        return sweep.expected_cost(_probe(variant) for group in variants for variant in group)

    max_tokens, local = sweep.max_tokens, sweep.local
    if local and all(_misfit(local, group[0], max_tokens) for group in variants):
        raise DoesNotFit(f"No question fits; use fewer documents. {_misfit(local, variants[0][0], max_tokens)}")
    notes += sweep.warnings(variants[0][0].prompt, (group[0].question for group in variants))
    facts = {
        "data": dataset.name,
        "settings": {
            "docs": docs,
            "positions": positions,
            "max_tokens": max_tokens,
            "controls": controls,
            "seed": seed,
        },
        "scorer": scorer_name(scorer),
        "notes": [*notes, *reader_notes(dataset)],
    }
    store, perform = sweep.store(out, "position"), partial(_ask, sweep)
    result = PositionResult(*sweep.run(store, sweep.keyed(variants), perform, facts, progress, cluster), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def _misfit(model: "LocalModel", variant: Variant, max_tokens: int) -> DoesNotFit | None:
    try:
        answer_tokens = len(model.tokenizer.tokenize(variant.question.answers[0]))
        model.require_fit(model.count_tokens(variant.prompt), max(max_tokens, answer_tokens))
    except DoesNotFit as error:
        return error
    return None


def _ask(sweep: Sweep, variants: list[Variant]) -> Iterator[Trial]:
    for trial in sweep.ask([_probe(variant) for variant in variants], _by_layer):
        depth = trial.pop("achieved_depth", None)
        yield {"attention": None, **trial, "depth": depth}


def _probe(variant: Variant) -> Probe:
    at, labels = variant.position, {"condition": variant.condition, "position": variant.position}
    if at is None:
        return Probe(variant.question, variant.prompt, variant.condition, labels)
    return Probe(variant.question, variant.prompt, f"gold at {at}", labels, (slot_name(at),))


def _by_layer(seen: "AttentionMap", probe: Probe) -> dict[str, Any]:
    """Each block's mass in each layer, as the mean over heads, and the mass that even attention would give it."""
    weights, even = seen.weights[seen.layers].mean(1, dtype=float), seen.uniform()
    blocks = {
        name: {"mass": weights[:, at].sum(1).round(7).tolist(), "uniform": even[at].sum()}
        for name, at in seen.groups().items()
    }
    return {"attention": {"layers": seen.layers, "blocks": blocks}}
