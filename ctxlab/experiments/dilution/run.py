"""Run the dilution sweep."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import DoesNotFit, InputError
from ctxlab.experiments.dilution.design import check_ks, chunked, evidence_groups, probes
from ctxlab.experiments.dilution.result import DilutionResult
from ctxlab.experiments.models import ModelChoice
from ctxlab.experiments.report import reader_notes
from ctxlab.experiments.sweep import Sweep
from ctxlab.runs.budget import Budget
from ctxlab.runs.store import Folder
from ctxlab.strategies.layouts import LAYOUTS
from ctxlab.strategies.protocol import Layout
from ctxlab.tasks.dataset import Document, Question
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.knowledge_base import knowledge_base
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.retrieval import RetrieverFactory, bm25
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name
from ctxlab.tasks.task import Corpus

_BUILT_IN_ARTICLES = 100  # the default 20 are too few to take 50 from


def dilution(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    ks: Sequence[int] | None = None,
    questions: int | None = 50,
    retriever: RetrieverFactory = bm25,
    layout: str | Layout = "ranked",
    chunk_chars: int | None = None,
    controls: bool = True,
    max_tokens: int | None = None,
    scorer: str | Scorer = "words",
    budget: float | None = None,
    token_budget: int | None = None,
    price: Price | None = None,
    dry_run: bool = False,
    cluster: Any = None,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> DilutionResult | pd.DataFrame:
    """Ask each question with its top k passages, and measure recall and accuracy as k grows, by default to 50.

    `chunk_chars` cuts long documents, so that more of them fit the window. A hosted model needs a `budget` in dollars
    or a `token_budget`. `dry_run` sends nothing and returns a table of the expected cost.
    """
    if not callable(layout) and layout not in LAYOUTS:
        raise InputError(f"Unknown layout {layout!r}; use one of {list(LAYOUTS)}, or a function.")
    arrange, scorer = layout if callable(layout) else LAYOUTS[layout], find_scorer(scorer)
    built_in = data is None and corpus is None
    dataset = knowledge_base(_BUILT_IN_ARTICLES) if built_in else require_complete(load(data, corpus))
    passages = chunked(dataset, chunk_chars)
    index = Corpus([passage for parts in passages.values() for passage in parts], retriever)
    ks, left_out = check_ks(ks, len(index.documents)), 0
    asked: list[tuple[Question, list[list[Document]]]] = []
    for question in shuffled(dataset, questions, seed):
        if len(asked) == questions:
            break
        evidence = evidence_groups(question, passages) if question.answerable and question.answers else []
        if evidence and all(evidence):
            asked.append((question, evidence))
        else:
            left_out += 1
    if not asked:
        raise InputError(f"No question in {dataset.name} has an answer in the documents. Name its gold documents.")

    sweep = Sweep(model, max_tokens, Budget(budget, token_budget), price, dry_run)
    groups = [list(probes(sweep, *each, index, ks, arrange, controls, seed)) for each in asked]
    if dry_run:
        return sweep.expected_cost(probe for group in groups for probe in group)
    room = sweep.model.window and sweep.model.window - sweep.max_tokens
    if room is not None and all(sweep.model.count_tokens(group[0].prompt) > room for group in groups):
        raise DoesNotFit(
            f"No question fits the window of {sweep.model.name}, {sweep.model.window:,} tokens, even at k = {ks[0]}. "
            "Lower the ks, or cut the passages with chunk_chars (--chunk-chars)."
        )

    notes = [f"Left out: {left_out} questions with no answer in the documents."] * bool(left_out)
    if questions and len(asked) < questions:
        notes.append(f"{questions} questions were asked for, but only {len(asked)} can be used.")
    notes += [*sweep.warnings(groups[0][0].prompt, (question for question, _ in asked)), *reader_notes(dataset)]
    settings = {"ks": ks, "passages": len(index.documents), "chunk_chars": chunk_chars}
    settings |= {"layout": getattr(layout, "__name__", layout if isinstance(layout, str) else "custom")}
    settings |= {"max_tokens": sweep.max_tokens, "controls": controls, "seed": seed}
    facts = {"data": dataset.name, "settings": settings, "scorer": scorer_name(scorer), "notes": notes}
    store = sweep.store(out, "dilution")
    result = DilutionResult(*sweep.run(store, sweep.keyed(groups), sweep.ask, facts, progress, cluster), scorer)
    if store.folder:
        result.save(store.folder)
    return result
