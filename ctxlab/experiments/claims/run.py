"""Run the ledger: every claim's trials go through one runner, one store and one budget."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from difflib import get_close_matches
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import InputError
from ctxlab.experiments.budgeted import run_within_budget
from ctxlab.experiments.claims.batches import with_replies
from ctxlab.experiments.claims.cases import Case, Design, Setup
from ctxlab.experiments.claims.claim import Claim, as_entry
from ctxlab.experiments.claims.data import with_evidence
from ctxlab.experiments.claims.ledger import FAMILY, LEDGER, Entry
from ctxlab.experiments.claims.rehearsal import expected_cost
from ctxlab.experiments.claims.result import TABLE, ClaimsResult
from ctxlab.experiments.models import PRICED_AS, ModelChoice, open_model
from ctxlab.experiments.report import reader_notes
from ctxlab.runs.budget import Budget
from ctxlab.runs.recorder import Recorder
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.knowledge_base import knowledge_base
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name

Chosen = str | Claim | Iterable[str | Claim] | None

LONGEST_DEFAULT_TOKENS = 32_768  # filling a window of a million tokens is a bill that nobody should get unasked
MOST_QUESTIONS = 10_000
_LEAST_GROUP = 12  # trials, so that a local model has a batch to decode
_BUILT_IN_ARTICLES = 1200  # they bring 600 two-hop questions, the most that a default size needs


def claims(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    only: Chosen = None,
    questions: int | None = None,
    long_tokens: int | None = None,
    chunk_chars: int | None = None,
    max_tokens: int | None = None,
    scorer: str | Scorer = "words",
    budget: float | None = None,
    token_budget: int | None = None,
    price: Price | None = None,
    priced_as: str = PRICED_AS,
    dry_run: bool = False,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> ClaimsResult | pd.DataFrame:
    """Test rules of thumb on a model. Each row gets an effect, an interval, a sample size and a verdict.

    `only` holds names of built-in claims and your own `Claim`s; by default, all the built-in ones. `questions` is for
    each claim, and by default enough to decide it, which takes days on a CPU. `long_tokens` is what counts as a full
    window: by default the model's, up to 32,768. `chunk_chars` cuts documents into chunks, for shorter prompts. One
    budget covers every claim. The rest is as in `compare`.
    """
    entries, scorer = chosen_entries(only), find_scorer(scorer)
    for name, value in {"questions": questions, "long_tokens": long_tokens, "max_tokens": max_tokens}.items():
        if value is not None and (not isinstance(value, Integral) or value < 1):
            raise InputError(f"{name} is {value!r}; give a whole number, at least 1.")
    if questions and questions > MOST_QUESTIONS:
        raise InputError(f"questions is {questions:,}; a claim takes at most {MOST_QUESTIONS:,}.")
    given = knowledge_base(_BUILT_IN_ARTICLES) if data is None and corpus is None else load(data, corpus)
    dataset = with_evidence(require_complete(given), chunk_chars)
    model = open_model(model)
    if long_tokens and model.window and long_tokens > model.window:
        raise InputError(f"long_tokens is {long_tokens:,}, but {model.name} holds {model.window:,}. Give at most that.")
    long_tokens = long_tokens or min(model.window or LONGEST_DEFAULT_TOKENS, LONGEST_DEFAULT_TOKENS)
    hosted = (description := model.describe())["kind"] == "hosted"
    priced_as = model.name if hosted else priced_as
    cap = Budget(budget, token_budget, {priced_as: price} if price else {})
    main = Recorder(model, description, cap, max_tokens, offline=dry_run)
    if hosted and not dry_run:
        cap.require_cap(main.name)
    store = Store(None if dry_run else Path("out/claims") if hosted and out is None else out, "claims")
    if store.folder and not store.previous and (store.folder / TABLE).exists():
        raise InputError(f"{store.folder} has a {TABLE} that belongs to no run there. Use another folder.")

    designs = _designs(entries, Setup(main, dataset, long_tokens, seed), questions)
    keys = {name: [case.key(main, seed) for case in design.cases] for name, design in designs.items()}
    groups = _groups(designs, keys)
    if dry_run:
        return expected_cost(groups, main, seed, priced_as, price)
    runner = Runner(store, groups, lambda planned, saved: planned[1].stands(main, seed, saved))
    facts = {
        "model": description,
        "data": dataset.name,
        "settings": {
            "questions": questions,
            "long_tokens": long_tokens,
            "chunk_chars": chunk_chars,
            "max_tokens": max_tokens,
            "seed": seed,
        },
        "family": FAMILY + sum(entry.name not in LEDGER for entry in entries),
        "claims": {entry.name: _saved(entry, designs[entry.name]) for entry in entries},
        "cases": {
            name: [{"key": key, **case.labels()} for key, case in zip(keys[name], design.cases, strict=True)]
            for name, design in designs.items()
        },
        "pricing": {"model": priced_as, "price": price and asdict(price)},
        "scorer": scorer_name(scorer),
        "notes": reader_notes(dataset),
        "trials": runner.keys,
    }
    salts: dict[str, str] = defaultdict(lambda: uuid.uuid4().hex)

    def perform(group: Sequence[tuple[str, Case]]) -> Iterator[Trial]:
        for case in with_replies([case for _, case in group], main):
            yield case.perform(main, seed, salts[case.stream], store)

    def work() -> None:
        if store.folder:  # an earlier run's verdicts must not pass for this one's, if it is cut short
            (store.folder / TABLE).unlink(missing_ok=True)
        runner.run(perform, progress=progress, workers=main.max_concurrency, halt=cap.halt)

    result = ClaimsResult(*run_within_budget(work, runner, store, cap, facts), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def chosen_entries(only: Chosen) -> list[Entry]:
    wanted = list(LEDGER) if only is None else [only] if isinstance(only, str | Claim) else list(only)
    entries: dict[str, Entry] = {}
    for given in wanted:
        if isinstance(given, Claim):
            if given.name in LEDGER or given.name in entries:
                raise InputError(f"There is a claim called {given.name!r} already. Give yours another name.")
            entries[given.name] = as_entry(given)
            continue
        for name in str(given).lower().replace("_", "-").replace(",", " ").split():
            if name not in LEDGER:
                close = get_close_matches(name, LEDGER, 1)
                hint = f"did you mean {close[0]}? The claims are" if close else "use"
                raise InputError(f"Unknown claim {name!r}; {hint} {', '.join(LEDGER)}.")
            entries[name] = LEDGER[name]
    if not entries:
        raise InputError("There is no claim to test; name at least one, such as middle.")
    return list(entries.values())


def _designs(entries: Sequence[Entry], setup: Setup, questions: int | None) -> dict[str, Design]:
    """A claim that the data cannot test gets no trials and says why. It is an error only if that leaves nothing."""
    designs = {}
    for entry in entries:
        try:
            designs[entry.name] = entry.design(setup, questions or entry.questions)
        except InputError as error:
            designs[entry.name] = Design(f"Not run. {error}", [])
    if not any(design.cases for design in designs.values()):
        raise InputError(" ".join(f"{name}: {design.setting}" for name, design in designs.items()))
    return designs


def _groups(designs: Mapping[str, Design], keys: Mapping[str, Sequence[str]]) -> list[dict[str, tuple[str, Case]]]:
    """The trials of one context run in a row, so that they find its prefix cached. Each trial is listed once."""
    groups: dict[tuple[str, str], dict[str, tuple[str, Case]]] = defaultdict(dict)
    seen: set[str] = set()
    for name, design in designs.items():
        for key, case in zip(keys[name], design.cases, strict=True):
            if key not in seen:
                seen.add(key)
                groups[name, case.labels()["context"]][key] = name, case
    merged: list[dict[str, tuple[str, Case]]] = []
    for group in groups.values():
        if merged and len(merged[-1]) < _LEAST_GROUP:
            merged[-1] |= group
        else:
            merged.append(group)
    return merged


def _saved(entry: Entry, design: Design) -> dict[str, Any]:
    return {
        "says": entry.says,
        "setting": design.setting,
        "questions": entry.questions,
        "rows": [asdict(row) for row in entry.rows],
    }
