"""Run the sweep of length against depth."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import DoesNotFit, InputError
from ctxlab.experiments.models import ModelChoice
from ctxlab.experiments.report import reader_notes
from ctxlab.experiments.rot.design import Grid, plan
from ctxlab.experiments.rot.result import RotResult
from ctxlab.experiments.sweep import Sweep
from ctxlab.runs.budget import Budget
from ctxlab.runs.store import Folder
from ctxlab.tasks.filler import Filler
from ctxlab.tasks.knowledge_base import knowledge_base
from ctxlab.tasks.load import load
from ctxlab.tasks.needles import KINDS, item_sets
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name

_BUILT_IN_ARTICLES = 400
_LONGEST_FILE_NAME = 255


def rot(
    model: ModelChoice = None,
    filler: Any = None,
    *,
    lengths: Sequence[int] = (1000, 2000, 4000, 8000),
    depths: Sequence[float] = (0, 0.25, 0.5, 0.75, 1),
    needles: str | Sequence[str] = tuple(KINDS),
    items: int = 12,
    together: int = 4,
    distractors: bool | Sequence[bool] = False,
    order: str | Sequence[str] = "coherent",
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
) -> RotResult | pd.DataFrame:
    """Hide facts in `filler`, and ask for each of them at every length and depth.

    There are `items` facts for each kind of needle, and `together` of each kind share a haystack; 1 is the classic
    protocol, at a prefill for every question. `distractors` adds near misses, and `order` is "coherent" or "shuffled";
    either takes both values, to compare them. A hosted model needs a `budget` in dollars or a `token_budget`.
    `dry_run` sends nothing and returns a table of the expected cost.
    """
    grid, scorer = Grid.checked(lengths, depths, distractors, order), find_scorer(scorer)
    kinds = needles.replace(",", " ").split() if isinstance(needles, str) else list(needles)
    grid.check_size(items * len(kinds))
    if isinstance(filler, str) and ("\n" in filler or max(map(len, filler.split("/"))) > _LONGEST_FILE_NAME):
        raise InputError('filler is text, not a path. Pass [{"text": text}], or the path of a file or folder.')
    source = knowledge_base(_BUILT_IN_ARTICLES) if filler is None else load(corpus=filler)
    text = Filler(source)
    sets = item_sets(kinds, items, together, text.words, seed)
    sweep = Sweep(model, max_tokens, Budget(budget, token_budget), price, dry_run)
    if sweep.model.window and grid.lengths[0] + sweep.max_tokens > sweep.model.window:
        raise DoesNotFit(
            f"No length fits: the shortest is {grid.lengths[0]:,} tokens and the reply may take {sweep.max_tokens:,}, "
            f"but the window of {sweep.model.name} is {sweep.model.window:,}. Ask for shorter prompts, or pass window= "
            "if this model really handles more."
        )
    groups = list(plan(sweep, sets, text, grid, controls, seed))
    if dry_run:
        return sweep.expected_cost(probe for group in groups for probe in group)

    questions = [question for each in sets for item in each for question in item.questions]
    notes = [*sweep.warnings(groups[0][0].prompt, questions), *reader_notes(source)]
    if given_away := {question.id for question in questions if question.answers[0].lower() in text.words}:
        notes.append(f"The filler itself has the answer word of {len(given_away)} items; see the no-needle control.")
    settings = {**asdict(grid), "needles": [kind for kind in KINDS if kind in kinds], "items": items}
    settings |= {"together": together, "max_tokens": sweep.max_tokens, "controls": controls, "seed": seed}
    facts = {"data": text.name, "settings": settings, "scorer": scorer_name(scorer), "notes": notes}
    store = sweep.store(out, "rot")
    result = RotResult(*sweep.run(store, sweep.keyed(groups), sweep.ask, facts, progress, cluster), scorer)
    if store.folder:
        result.save(store.folder)
    return result
