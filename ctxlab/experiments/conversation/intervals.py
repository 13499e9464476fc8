"""Intervals over probes. Those of one conversation share its edits and its summaries, so they are not independent."""

import math

import pandas as pd
from scipy import stats as distributions

from ctxlab.runs import stats


def rate(values: pd.Series, conversations: pd.Series) -> stats.Estimate:
    return _widened(stats.rate(values), values, conversations, stats.ALPHA, lowest=0)


def difference(gaps: pd.Series, conversations: pd.Series, alpha: float) -> stats.Estimate:
    return _widened(stats.rate_difference(gaps, alpha), gaps, conversations, alpha, lowest=-1)


def _widened(
    plain: stats.Estimate, values: pd.Series, conversations: pd.Series, alpha: float, lowest: float
) -> stats.Estimate:
    """The wider, on each side, of the interval for independent probes and a cluster-robust t interval."""
    residuals = (values.dropna().astype(float) - plain.value).groupby(conversations).sum()
    if (clusters := len(residuals)) < 2:
        return plain
    error = math.sqrt(clusters / (clusters - 1) * (residuals**2).sum()) / plain.n
    margin = float(distributions.t.ppf(1 - alpha / 2, clusters - 1)) * error
    low, high = max(lowest, plain.value - margin), min(1.0, plain.value + margin)
    return stats.Estimate(plain.value, min(plain.low, low), max(plain.high, high), plain.n)
