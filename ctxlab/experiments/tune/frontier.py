"""Which layouts no other beats, and how their costs compare."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctxlab.runs import stats


def rivals(qualities: Iterable[float], costs: Iterable[float]) -> NDArray[np.int_]:
    """For each point, how many others are at least as good and as cheap, and better in one. The frontier has none."""
    quality, cost = np.array(list(qualities), float), np.array(list(costs), float)
    no_worse = (quality >= quality[:, None]) & (cost <= cost[:, None])  # [point, other]
    return np.asarray((no_worse & ~no_worse.T).sum(axis=1))


def cost_share(cost: pd.Series, against: pd.Series, groups: pd.Series) -> stats.Estimate:
    """The ratio of two mean costs on the same questions, with a delta-method interval over the groups' totals."""
    pairs = pd.DataFrame({"cost": cost, "against": against}).dropna()
    if not pairs["against"].sum() > 0:
        return stats.Estimate(math.nan, math.nan, math.nan, 0)
    totals = pairs.groupby(groups).sum() if groups[pairs.index].nunique() > 1 else pairs
    share = float(totals["cost"].sum() / totals["against"].sum())
    margin = stats.mean((totals["cost"] - share * totals["against"]) / totals["against"].mean()).high
    return stats.Estimate(share, float(np.maximum(0, share - margin)), share + margin, len(pairs))
