"""Intervals. The unit is the question: repeats of one question are averaged first, and arms are paired by it."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def mean(values: pd.Series, alpha: float = ALPHA) -> Estimate:
    """Student's t interval."""
    sample = values.dropna().to_numpy(float)
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else math.nan, math.nan, math.nan, len(sample))
    centre = float(sample.mean())
    margin = float(stats.t.ppf(1 - alpha / 2, len(sample) - 1) * sample.std(ddof=1) / math.sqrt(len(sample)))
    return Estimate(centre, centre - margin, centre + margin, len(sample))


def rate(values: pd.Series, alpha: float = ALPHA) -> Estimate:
    """Wilson's interval, which keeps a width at 0% and 100%. It is conservative for averages of repeats."""
    sample = values.dropna().to_numpy(float)
    if not (n := len(sample)):
        return Estimate(math.nan, math.nan, math.nan, 0)
    share, z = float(sample.mean()), float(stats.norm.ppf(1 - alpha / 2))
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return Estimate(share, min(share, max(0.0, centre - margin)), max(share, min(1.0, centre + margin)), n)


def rate_difference(differences: pd.Series, alpha: float = ALPHA) -> Estimate:
    """Bonett and Price's (2012) interval for paired rates, from each question's difference.

    One made-up disagreement each way keeps a few questions, or questions that all agree, from looking certain.
    """
    sample = differences.dropna().to_numpy(float)
    if not len(sample):
        return Estimate(math.nan, math.nan, math.nan, 0)
    padded = np.append(sample, [1, -1])
    margin = stats.norm.ppf(1 - alpha / 2) * padded.std() / math.sqrt(len(padded))
    value, low, high = sample.mean(), max(-1, padded.mean() - margin), min(1, padded.mean() + margin)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)), len(sample))


def questions_to_settle(differences: pd.Series, alpha: float = ALPHA) -> float:
    """How many questions would detect a difference of the observed size 80% of the time. Infinite if it is zero."""
    sample = differences.dropna().to_numpy(float)
    if not len(sample) or abs(sample.mean()) < 1e-12:
        return math.inf
    spread = np.append(sample, [1, -1]).std()
    return math.ceil(((stats.norm.ppf(1 - alpha / 2) + stats.norm.ppf(POWER)) * spread / sample.mean()) ** 2)


def by_question(trials: pd.DataFrame, arm: str, measure: str) -> pd.DataFrame:
    """One row per question and one column per arm."""
    return trials[measure].astype(float).groupby([trials["question_id"], trials[arm]], sort=False).mean().unstack()
