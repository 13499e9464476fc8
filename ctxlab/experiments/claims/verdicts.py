"""From one claim's trials to a row's effect, interval and verdict."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctxlab.experiments.claims.rows import COST_PER_CORRECT, COSTS, PERCENT, SHARES, TIMES, Row
from ctxlab.runs.stats import Clustered, clustered_difference, clustered_rate, clustered_ratio

SUPPORTED, REFUTED, INCONCLUSIVE, TOO_HARD = "supported", "refuted", "inconclusive", "too hard for this model"
FEWEST_QUESTIONS = 8  # for any verdict, and for a control to pass or fail
PASS_MARK = 0.25  # of a control
_COUNTS = ("calls", "documents")
_SIZES = [digits * 10**power for power in range(4) for digits in range(10, 100)]  # two figures are all that is known


@dataclass(frozen=True)
class Control:
    arm: str
    right: int
    asked: int


def judged(row: Row, trials: pd.DataFrame, tail: float, default_size: int) -> dict[str, Any]:
    """`tail` is the chance of a wrong verdict that each end of the interval may take."""
    paired = _paired(row, trials)
    controls = [_control(arm, trials) for arm in row.controls]
    weakest = min(controls, key=lambda control: control.right / max(1, control.asked), default=None)
    found: dict[str, Any] = {"verdict": INCONCLUSIVE, "effect": math.nan, "low": math.nan, "high": math.nan, "n": 0}
    found |= {"contexts": 0, "control": weakest.right / weakest.asked if weakest and weakest.asked else math.nan}
    if paired.empty:
        return found | {"questions_needed": None, "why": _why_nothing(row, trials), "arms": ""}
    estimate, scale = _estimate(row, paired), 1 if row.unit == TIMES else 100
    low, high = (scale * end for end in estimate.interval(tail))
    found |= {"effect": scale * estimate.value, "low": low, "high": high, "n": estimate.n}
    found |= {"contexts": estimate.clusters, "arms": _arms(row, paired), "questions_needed": None, "why": ""}
    if failed := [c for c in controls if c.asked >= FEWEST_QUESTIONS and c.right < PASS_MARK * c.asked]:
        why = f"The control ({failed[0].arm}) got {failed[0].right} of {failed[0].asked} right."
        return found | {"verdict": TOO_HARD, "why": why}
    if row.measure == "hit_share" and not paired.any(axis=None):
        return found | {"why": "No arm had a cache hit: the prompts are under the priced model's cache minimum."}
    if _is_squeezed(row, paired):
        found["why"] = "Accuracy is too near the floor to leave room for the claimed effect."
    too_few = min([estimate.n, *(control.asked for control in controls)]) < FEWEST_QUESTIONS
    if not too_few and (verdict := verdict_of(row, low, high)) != INCONCLUSIVE:
        # One fall cannot be shown to exceed another when it has nowhere to fall.
        return found | {"verdict": TOO_HARD if found["why"] and len(row.plus) > 1 else verdict}
    if too_few:
        why = f"A verdict takes {FEWEST_QUESTIONS} questions, of the control too."
        return found | {"questions_needed": default_size, "why": why}
    if needed := _questions_needed(row, estimate, tail, scale):
        return found | {"questions_needed": needed}
    return found | {"why": "If the effect is as seen, no practical number of questions would settle it."}


def _is_squeezed(row: Row, paired: pd.DataFrame) -> bool:
    """Whether the arm that should lose is near zero, and the claim would fail even if it were at zero."""
    if row.measure != "correct" or not row.minus or row.smallest is None:
        return False
    points = 100 * paired["correct"].mean()
    room = points[list(row.plus)].sum() - points[list(row.minus[1:])].sum()
    return bool(max(points[row.minus[0]], room) < row.smallest)


def verdict_of(row: Row, low: float, high: float) -> str:
    """An effect that is surely there but surely smaller than the claim's is refuted."""
    if high < row.claimed[0] or low > row.claimed[1]:
        return REFUTED
    return SUPPORTED if row.supporting[0] < low and high < row.supporting[1] else INCONCLUSIVE


def _questions_needed(row: Row, estimate: Clustered, tail: float, scale: float) -> int | None:
    """The fewest that would give a verdict 80% of the time, if the effect and its spread are as seen so far."""
    for questions in _SIZES:
        if questions > estimate.n:
            low, high = estimate.interval_with(questions, tail)
            if verdict_of(row, scale * low, scale * high) != INCONCLUSIVE:
                return questions
    return None


def _paired(row: Row, trials: pd.DataFrame) -> pd.DataFrame:
    """The items that every arm was measured on, indexed by item and context, with a column per measure and arm."""
    measures = ["correct", "cost_usd"] if row.measure == COST_PER_CORRECT else [row.measure]
    own = trials[trials["arm"].isin(row.arms)]
    wide = own.pivot(index=["item", "context"], columns="arm", values=measures).astype(float)
    return wide.reindex(columns=pd.MultiIndex.from_product([measures, row.arms])).dropna()


def _estimate(row: Row, paired: pd.DataFrame) -> Clustered:
    contexts = paired.index.get_level_values("context").to_numpy(str)

    def total(arms: tuple[str, ...], measure: str = row.measure) -> np.ndarray:
        return paired[measure][list(arms)].to_numpy().sum(axis=1)

    if row.measure == COST_PER_CORRECT:
        above = [total(row.minus, "correct"), total(row.plus, "cost_usd")]
        return clustered_ratio(above, [total(row.plus, "correct"), total(row.minus, "cost_usd")], contexts, step=1)
    if row.unit == TIMES:
        return clustered_ratio([total(row.plus)], [total(row.minus)], contexts, row.measure in (*_COUNTS, *SHARES))
    if row.unit == PERCENT:
        return clustered_rate(total(row.plus), contexts)
    return clustered_difference(total(row.plus) - total(row.minus), contexts, most=len(row.plus))


def _control(arm: str, trials: pd.DataFrame) -> Control:
    scored = trials.loc[trials["arm"] == arm, "correct"].dropna()
    return Control(arm, int(scored.sum()), len(scored))


def _arms(row: Row, paired: pd.DataFrame) -> str:
    """Each arm's own value, which shows an effect that a floor or a ceiling has squeezed."""
    means = paired.mean()
    values = means["cost_usd"] / means["correct"] if row.measure == COST_PER_CORRECT else means[row.measure]
    style = "{:.0%}" if row.measure in SHARES else "${:.5f}" if row.measure in COSTS else "{:,.1f}"
    return "; ".join(
        f"{arm}: {style.format(values[arm]) if math.isfinite(values[arm]) else 'none right'}" for arm in row.arms
    )


def _why_nothing(row: Row, trials: pd.DataFrame) -> str:
    own = trials[trials["arm"].isin(row.arms)]
    if missing := [arm for arm in row.arms if arm not in set(own["arm"])]:
        return f"There is no trial of {missing[0]!r}."
    if (own["outcome"] == "does_not_fit").any():
        return "The prompts did not fit the model's window."
    return f"No question has a known {row.measure.replace('_', ' ')} in every arm."
