"""Is a run worse than its baseline by more than chance?"""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ctxlab.core import InputError
from ctxlab.runs import stats


def require_comparable(run: Mapping[str, Any], finished: int, baseline: Mapping[str, Any]) -> None:
    """Given the two manifests, refuse a check whose pass would mean nothing."""
    if run.get("id", 0) == baseline.get("id"):
        raise InputError("The baseline is this very run. Save new runs in another folder than the baseline's.")
    if finished < len(run["trials"]) or run.get("stopped"):
        raise InputError(f"The run is unfinished ({finished} of {len(run['trials'])} trials). Resume it first.")
    judges = [manifest.get("judge", {}).get("model") for manifest in (run, baseline)]
    if judges[0] != judges[1]:
        raise InputError(f"The run's judge is {judges[0]} and the baseline's is {judges[1]}. Use the same for both.")
    if missing := set(baseline["settings"]["strategies"]) - set(run["settings"]["strategies"]):
        warnings.warn(f"Not checked, since this run lacks them: {', '.join(sorted(missing))}.", stacklevel=3)


def regressions(
    trials: pd.DataFrame, baseline: pd.DataFrame, tolerance: float, cost_tolerance: float | None
) -> list[str]:
    """One line for each strategy that is shown to be worse. An arm with nothing to compare is an error, not a pass."""
    # A question that was scored before and now fails or does not fit is a loss.
    trials = trials.assign(correct=trials["correct"].fillna(0))
    # An id alone could name another question in another file.
    now, before = (
        f.assign(question_id=f["question_id"] + "\n" + f["question"])
        for f in (trials, baseline.dropna(subset=["correct"]))
    )
    arms = [arm for arm in now["strategy"].unique() if arm in set(before["strategy"])]
    if not arms:
        raise InputError("The run and its baseline have no scored strategy in common. Give the arms the same names.")
    alpha, found = stats.ALPHA / len(arms), []

    def change(arm: str, measure: str, allowance: float = 1.0) -> pd.Series:
        new, old = (stats.by_question(frame, "strategy", measure)[arm] for frame in (now, before))
        if (gaps := (new - allowance * old).dropna()).empty:
            raise InputError(
                f"{arm} has no question with a known {measure} in both runs. Use the baseline's data and seed."
            )
        return gaps

    for arm in arms:
        gap = stats.rate_difference(change(arm, "correct"), alpha)
        if gap.high < -tolerance:
            found.append(
                f"{arm}: accuracy changed by {100 * gap.value:+.1f} points ({100 * gap.low:+.1f} to "
                f"{100 * gap.high:+.1f}) on {gap.n} questions."
            )
        if cost_tolerance is not None and stats.mean(change(arm, "cost_usd", 1 + cost_tolerance), alpha).low > 0:
            found.append(
                f"{arm}: cost rose by ${change(arm, 'cost_usd').mean():.5f} a question, over {cost_tolerance:.0%}."
            )
    return found
