"""Run an experiment's trials until they are done or the budget stops them."""

import warnings
from collections.abc import Callable
from typing import Any

from ctxlab.core import BudgetExceeded
from ctxlab.runs.budget import Budget
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Store


def run_within_budget(
    work: Callable[[], None], runner: Runner[Any], store: Store, budget: Budget, facts: dict[str, Any]
) -> tuple[dict[str, Any], list[Trial]]:
    """The manifest, made of `facts`, and the finished trials. A stop is a warning, unless nothing has finished."""
    store.start(**facts)
    try:
        work()
    except BudgetExceeded as stop:
        warnings.warn(str(stop), stacklevel=3)
        facts["stopped"] = str(stop)
    if not (finished := runner.finished()):
        raise BudgetExceeded(facts["stopped"])
    return store.start(**facts, spent_usd=budget.spent_usd), finished
