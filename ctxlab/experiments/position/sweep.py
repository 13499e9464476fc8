"""Run the position sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import Call, DoesNotFit, Reply, Trace
from ctxlab.core.text import digest
from ctxlab.experiments.models import ModelChoice
from ctxlab.experiments.position.design import SWEEP, Variant, check_positions, plan, slot_name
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

    max_tokens, perform = sweep.max_tokens, partial(_send, sweep)
    if local := sweep.local:
        if all(_misfit(local, group[0], max_tokens) for group in variants):
            raise DoesNotFit(f"No question fits; use fewer documents. {_misfit(local, variants[0][0], max_tokens)}")
        perform = partial(_read, local, max_tokens)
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
    store = sweep.store(out, "position")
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


def _read(model: "LocalModel", max_tokens: int, variants: list[Variant]) -> Iterator[Trial]:
    """One question's variants as one batch, so that they share their prefixes and their decoding steps."""
    misfits = [_misfit(model, variant, max_tokens) for variant in variants]
    prompts = [variant.prompt for variant, misfit in zip(variants, misfits, strict=True) if not misfit]
    query = None if model.why_no_attention else "question"
    readings = iter(model.read(prompts, answer=variants[0].question.answers[0], query=query, max_tokens=max_tokens))
    for variant, misfit in zip(variants, misfits, strict=True):
        if misfit:
            yield _trial(variant, None, misfit)
            continue
        reading = next(readings)
        seen = reading.attention if variant.condition == SWEEP else None
        trial = {**_trial(variant, reading.reply), "logprob": reading.logprob, "attention": seen and _by_layer(seen)}
        if variant.position is not None:
            before = (seen.rendered if seen else model.render(variant.prompt)).spans[slot_name(variant.position)].start
            trial["depth"] = before / trial["prompt_tokens"]
        yield trial


def _send(sweep: Sweep, variants: list[Variant]) -> Iterator[Trial]:
    for trial in sweep.ask(map(_probe, variants)):
        depth = trial.pop("achieved_depth", None)
        yield {**trial, "depth": depth, "attention": None}


def _probe(variant: Variant) -> Probe:
    at, labels = variant.position, {"condition": variant.condition, "position": variant.position}
    if at is None:
        return Probe(variant.question, variant.prompt, variant.condition, labels)
    return Probe(variant.question, variant.prompt, f"gold at {at}", labels, (slot_name(at),))


def _trial(variant: Variant, reply: Reply | None, misfit: DoesNotFit | None = None) -> Trial:
    return {
        "question": {**asdict(variant.question), "candidates": []},
        "condition": variant.condition,
        "position": variant.position,
        "prompt_hash": digest(asdict(variant.prompt)),
        "prompt_tokens": reply.usage.prompt if reply else misfit and misfit.tokens,
        "logprob": None,
        "attention": None,
        "trace": Trace([Call(variant.prompt, reply, error=str(misfit) if misfit else None)]).to_dict(),
    }


def _by_layer(seen: "AttentionMap") -> dict[str, Any]:
    """Each block's mass in each layer, as the mean over heads, and the mass that even attention would give it."""
    weights, even = seen.weights[seen.layers].mean(1, dtype=float), seen.uniform()
    blocks = {
        name: {"mass": weights[:, at].sum(1).round(7).tolist(), "uniform": even[at].sum()}
        for name, at in seen.groups().items()
    }
    return {"layers": seen.layers, "blocks": blocks}
