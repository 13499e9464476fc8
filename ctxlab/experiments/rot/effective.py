"""The effective length: the longest that keeps 85% of the short-context score (NoLiMa, Modarressi et al., 2025)."""

from itertools import takewhile
from typing import Any

import pandas as pd

from ctxlab.experiments.rot import intervals
from ctxlab.runs.stats import ALPHA, rate

KEPT = 0.85
LEAST_SCORE = 0.2  # below it, a share of the score is a handful of answers


def effective_length(correct: pd.DataFrame, guessed: float) -> dict[str, Any]:
    """`correct` has a column for each length, shortest first. `guessed` is the accuracy that needs no reading.

    `tokens` is the estimate, which stops at the first length that falls short. The truth is at least `at_least` and
    under `below`, either of which is missing if the data do not show it.
    """
    short, *longer = correct.columns
    score = correct[short].mean()
    if score < LEAST_SCORE or rate(correct[short].groupby(level="question_id").mean()).low <= guessed:
        return {"short_accuracy": score, "verdict": "too hard"}
    if not longer:
        return {"short_accuracy": score, "verdict": "one length"}
    margins = {length: correct[length] - KEPT * correct[short] for length in longer}
    kept = list(takewhile(lambda length: margins[length].mean() > -1e-9, longer))
    # Tests in a fixed order that stop at the first failure need no correction. A search among them all does.
    shown_kept = list(takewhile(lambda length: intervals.difference(margins[length]).low > 0, longer))
    shown_lost = [length for length in longer if intervals.difference(margins[length], ALPHA / len(longer)).high < 0]
    return {
        "short_accuracy": score,
        "tokens": max([short, *kept]),
        "at_least": max(shown_kept, default=None),
        "below": min(shown_lost, default=None),
        "verdict": "too easy" if (correct == 1).all(axis=None) else "falls" if shown_lost else "no detectable fall",
    }
