"""Run the ledger: each claim is asked a look at a time, until its rows are decided or it reaches its largest size."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from difflib import get_close_matches
from functools import cache
from typing import Any, Unpack

import pandas as pd

from ctxlab.analysis.result import Result
from ctxlab.core import InputError
from ctxlab.experiments.claims.claim import Claim, as_entry
from ctxlab.experiments.claims.data import with_evidence
from ctxlab.experiments.claims.ledger import LEDGER, Entry
from ctxlab.experiments.claims.measures import measured
from ctxlab.experiments.claims.result import ClaimsResult
from ctxlab.experiments.claims.setup import Design, Setup
from ctxlab.experiments.claims.verdicts import decided
from ctxlab.runs.case import Case
from ctxlab.runs.models import ModelChoice
from ctxlab.runs.options import Options, experiment, require_counts
from ctxlab.runs.run import OutOfTime, Run
from ctxlab.runs.trial import Finished
from ctxlab.stats import ALPHA
from ctxlab.stats.sequential import tail_at_each_look
from ctxlab.tasks.knowledge_base import knowledge_base
from ctxlab.tasks.sampling import data_notes, experiment_data

Chosen = str | Claim | Iterable[str | Claim] | None
MOST_QUESTIONS = 10_000
LOOKS = (0.25, 0.5, 0.75, 1)  # shares of the largest size
_FEWEST_AT_A_LOOK = 40  # questions; the boundary assumes a roughly normal mean
_BUILT_IN_ARTICLES = 1200  # they bring 600 two-hop questions, the most that a default size needs


@experiment
def claims(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    only: Chosen = None,
    questions: int | None = None,
    long_tokens: int | None = None,
    chunk_chars: int | None = None,
    guided: bool = True,
    minutes: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> ClaimsResult | pd.DataFrame:
    """Test rules of thumb on a model. Each row gets an effect, an interval, a sample size and a verdict.

    Args:
        model: Any model or its name. None is the default local model.
        data: Questions with gold documents, as for `load`. By default, generated ones.
        corpus: Their documents, if they come without.
        only: Names of built-in claims, and your own `Claim`s. By default, all sixteen.
        questions: The largest size of each claim, in place of its own. A claim stops early at a verdict.
        long_tokens: What counts as a full window. By default 8,192, and for context rot 32,768, or the model's own
            if that is less.
        chunk_chars: Cut documents into chunks of this size, in place of each claim's own setting.
        guided: Tell the loops of JIT and memory which tool comes next. A large model can do without.
        minutes: Stop after this long, and say what is left. The quickest claims go first, and a rerun goes on.
        seed: Decides the generated data and the questions.
        **options: See `Options`. One budget covers every claim.

    Example:
        `cl.claims(model, only=["middle", "restate"], minutes=10, out="out/claims").table`
    """
    entries, began = chosen_entries(only), time.monotonic()
    require_counts(questions=questions, long_tokens=long_tokens)
    if questions and questions > MOST_QUESTIONS:
        raise InputError(f"questions is {questions:,}; a claim takes at most {MOST_QUESTIONS:,}.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"minutes is {minutes!r}; give a time above zero, such as 30.")
    is_built_in = data is None and corpus is None
    given = knowledge_base(_BUILT_IN_ARTICLES, seed=seed) if is_built_in else experiment_data(data, corpus)
    prepared = cache(lambda size: with_evidence(given, size))
    run = Run("claims", model, options, seed=seed, attention="none")
    if long_tokens and (window := run.model.window) and long_tokens > window:
        raise InputError(f"long_tokens is {long_tokens:,}, but {run.model.name} holds {window:,}. Give at most that.")

    @cache
    def setup(size: int | None, tokens: int) -> Setup:
        return Setup(run.model, prepared(size), long_tokens or min(tokens, run.model.window or tokens), seed, guided)

    designs = {}
    for entry in entries:
        size = chunk_chars if chunk_chars is not None or not is_built_in else entry.chunk_chars
        try:
            designs[entry.name] = _with_looks(
                entry, entry.design(setup(size, entry.long_tokens), questions or entry.questions)
            )
        except InputError as error:  # a claim that the data cannot test says why
            designs[entry.name] = Design(f"Not run. {error}", [])
    if not any(design.cases for design in designs.values()):
        raise InputError(" ".join(f"{name}: {design.setting}" for name, design in designs.items()))
    if options.get("dry_run"):
        return run.expected_cost([case for design in designs.values() for case in design.cases], ["claim"])

    plans = {entry.name: _plan(entry, designs[entry.name]) for entry in entries}
    settings = {"only": list(plans), "questions": questions, "long_tokens": long_tokens, "chunk_chars": chunk_chars}
    with run.started(given.name, settings | {"guided": guided}, data_notes(given), claims=plans), suppress(OutOfTime):
        run.deadline = began + 60 * (minutes or math.inf)
        for entry in sorted(entries, key=lambda entry: entry.minutes):
            _decide(run, entry, designs[entry.name].cases, plans[entry.name])
    return ClaimsResult.of(run)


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


def _decide(run: Run, entry: Entry, cases: Sequence[Case], plan: Mapping[str, Any]) -> None:
    """Each look asks only the arms of the rows that are still open."""
    rows, finished = list(entry.rows), list[Finished]()
    for look in range(1, len(plan["looks"]) + 1) if cases else ():
        arms = {arm for row in rows for arm in (*row.arms, *row.controls)}
        finished += run.evaluate(
            [case for case in cases if case.labels["look"] == look and (look == 1 or case.labels["arm"] in arms)]
        )
        trials = measured(Result(replace(run.saved, finished=finished)))
        if not (rows := [row for row in rows if decided(row, trials, plan).get("is_open")]):
            return


def _with_looks(entry: Entry, design: Design) -> Design:
    """Give each case its claim and its look. A look takes whole contexts, and the first takes the controls."""
    items: dict[str, dict[str, int]] = {}
    for case in (case for case in design.cases if not case.control):
        items.setdefault(case.context or case.labels["item"], {})[case.labels["item"]] = _size(case)
    total, before, looks = sum(sum(each.values()) for each in items.values()), 0, {}
    ends = [share * total for share in LOOKS if share * total >= _FEWEST_AT_A_LOOK or share == 1]
    for context, own in items.items():
        looks[context] = 1 + sum(before >= end for end in ends)
        before += sum(own.values())
    cases = [
        replace(
            case,
            labels={
                "claim": entry.name,
                **case.labels,
                "look": 1 if case.control else looks[case.context or case.labels["item"]],
            },
        )
        for case in design.cases
    ]
    return Design(design.setting, cases)


def _plan(entry: Entry, design: Design) -> dict[str, Any]:
    """All that is fixed before the first trial. The claim's chance of a wrong verdict is shared among its tests."""
    numbers = sorted({case.labels["look"] for case in design.cases}) or [1]
    so_far = [[case for case in design.cases if case.labels["look"] <= look] for look in range(1, numbers[-1] + 1)]
    sizes = sorted({sum(_size(case) for case in cases if not case.control) for cases in so_far})
    tail = tail_at_each_look(ALPHA / sum(row.ways_to_err for row in entry.rows), sizes)
    return {
        "says": entry.says,
        "setting": design.setting,
        "questions": entry.questions,
        "rows": [asdict(row) for row in entry.rows],
        "looks": [Counter(case.labels["arm"] for case in cases) for cases in so_far],
        "tail": min(tail, ALPHA / 2),  # a lone one-sided test could take all 5%, but its interval would then be 90%
    }


def _size(case: Case) -> int:
    return sum(bool(turn.answers) for turn in case.turns) or 1
