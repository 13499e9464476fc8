"""Intervals for values that are alike in two ways: those of one item, and those of one haystack.

Each takes a Series indexed by `question_id` and `haystack`. It covers both the usual interval over items, which keeps a
width when all agree, and a two-way cluster-robust one (Cameron, Gelbach and Miller, 2011).
"""

import math
from collections.abc import Callable

import pandas as pd
from scipy.stats import t

from ctxlab.runs import stats
from ctxlab.runs.stats import ALPHA, Estimate

CLUSTERS = ["question_id", "haystack"]


def rate(values: pd.Series, alpha: float = ALPHA) -> Estimate:
    return _widened(values, stats.rate, alpha, 0, 1)


def difference(gaps: pd.Series, alpha: float = ALPHA) -> Estimate:
    """Of paired differences in accuracy."""
    return _widened(gaps, stats.rate_difference, alpha, -1, 1)


def mean(values: pd.Series, alpha: float = ALPHA) -> Estimate:
    return _widened(values, stats.mean, alpha, -math.inf, math.inf)


def _widened(
    values: pd.Series, over_items: Callable[[pd.Series, float], Estimate], alpha: float, least: float, most: float
) -> Estimate:
    values = values.dropna().astype(float)
    usual = over_items(values.groupby(level="question_id").mean(), alpha)
    if not len(values):
        return usual
    centre = float(values.mean())
    by_item, by_haystack = ((values - centre).groupby(level=name).sum() for name in CLUSTERS)
    if (clusters := min(len(by_item), len(by_haystack))) < 2:  # nothing shows how much they vary
        low, high = (bound if math.isfinite(bound) else math.nan for bound in (least, most))
        return Estimate(centre, low, high, usual.n)
    by_both = (values - centre).groupby(level=CLUSTERS).sum()
    item, haystack, both = (len(sums) * sums.var() / len(values) ** 2 for sums in (by_item, by_haystack, by_both))
    margin = float(t.ppf(1 - alpha / 2, clusters - 1)) * math.sqrt(max(item, haystack, item + haystack - both))
    low, high = min(usual.low, centre - margin), max(usual.high, centre + margin)
    return Estimate(centre, max(least, low), min(most, high), usual.n)
