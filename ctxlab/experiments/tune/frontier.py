"""Which layouts no other beats, and how two of them compare in accuracy and cost."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import norm

from ctxlab.experiments.conversation import intervals
from ctxlab.runs import stats


def rivals(qualities: Iterable[float], costs: Iterable[float]) -> NDArray[np.int_]:
    """For each point, how many others are at least as good and as cheap, and better in one. The frontier has none."""
    quality, cost = np.array(list(qualities), float), np.array(list(costs), float)
    no_worse = (quality >= quality[:, None]) & (cost <= cost[:, None])  # [point, other]
    return np.asarray((no_worse & ~no_worse.T).sum(axis=1))


def accuracy_gap(gaps: pd.Series, groups: pd.Series) -> stats.Estimate:
    """From each question's -1, 0 or 1: the usual clustered interval, widened to Tango's (1998) score interval.

    The usual one passes a loss of 3 points twice as often as it should where two layouts seldom disagree.
    """
    usual = intervals.difference(gaps, groups, stats.ALPHA)
    if not usual.n:
        return usual
    wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
    low, high = _score_bound(wins, losses, usual.n), -_score_bound(losses, wins, usual.n)
    return replace(usual, low=min(usual.low, low), high=max(usual.high, high))


def _score_bound(wins: int, losses: int, n: int) -> float:
    """The lowest true difference that the score test does not reject."""

    def excess(gap: float) -> float:
        slope = (2 * n - wins + losses) * gap - wins - losses
        loss_rate = (math.sqrt(max(0, slope**2 + 8 * n * losses * gap * (1 - gap))) - slope) / (4 * n)  # given `gap`
        spread = math.sqrt(max(0, n * (2 * loss_rate + gap * (1 - gap))))
        return float(wins - losses - n * gap - norm.isf(stats.ALPHA / 2) * spread)

    # With no disagreement at all, the observed difference is a root too.
    return -1.0 if losses == n else float(brentq(excess, -1, (wins - losses) / n - 1e-9))


def cost_share(cost: pd.Series, against: pd.Series, groups: pd.Series) -> stats.Estimate:
    """The ratio of two mean costs on the same questions, with a delta-method interval over the groups' totals."""
    pairs = pd.DataFrame({"cost": cost, "against": against}).dropna()
    if not pairs["against"].sum() > 0:
        return stats.Estimate(math.nan, math.nan, math.nan, 0)
    totals = pairs.groupby(groups).sum() if groups[pairs.index].nunique() > 1 else pairs
    share = float(totals["cost"].sum() / totals["against"].sum())
    margin = stats.mean((totals["cost"] - share * totals["against"]) / totals["against"].mean()).high
    return stats.Estimate(share, float(np.maximum(0, share - margin)), share + margin, len(pairs))
