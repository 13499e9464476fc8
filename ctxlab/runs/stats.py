"""Intervals. The unit is the question: repeats of one question are averaged first, and arms are paired by it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
POWER = 0.8
_LARGEST_EXPONENT = 20  # a ratio known no better than to within e**20 is unknown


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
    share = float(sample.mean())
    return Estimate(share, *_wilson(share, n, float(stats.norm.ppf(1 - alpha / 2))), n)


def _wilson(share: float, n: float, z: float) -> tuple[float, float]:
    if math.isinf(z):
        return 0.0, 1.0
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return min(share, max(0.0, centre - margin)), max(share, min(1.0, centre + margin))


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


@dataclass(frozen=True)
class Clustered:
    """An estimate from `n` questions, of which those in one cluster, such as a shared context, may be alike.

    Its error is the larger of the one between questions and the one between clusters, with the clusters' degrees of
    freedom. `reach` gives the bounds that lie a number of those errors away.
    """

    value: float
    n: int
    clusters: int
    reach: Callable[[float], tuple[float, float]]

    def interval(self, tail: float) -> tuple[float, float]:
        """Each end misses with probability `tail`."""
        return self.reach(_critical(tail, self.clusters))

    def interval_with(self, questions: int, tail: float) -> tuple[float, float]:
        """The bounds that each end would stay within 80% of the time, with that many questions like these."""
        errors = _critical(tail, questions * self.clusters / self.n) + float(stats.norm.ppf(POWER))
        return self.reach(errors * math.sqrt(self.n / questions))


def clustered_rate(values: np.ndarray, clusters: np.ndarray) -> Clustered:
    """Wilson's interval, on as many independent questions as these are worth."""
    n, share = len(values), float(values.mean())
    between = _cluster_error(values, clusters) ** 2
    worth = min(n, share * (1 - share) / between) if between > 1e-18 else n
    return Clustered(share, n, len(set(clusters)), lambda errors: _wilson(share, worth, errors))


def clustered_difference(differences: np.ndarray, clusters: np.ndarray, most: float = 1) -> Clustered:
    """Bonett and Price's interval, as in `rate_difference`. No difference can exceed `most` either way."""
    value, padded = float(differences.mean()), np.append(differences, [1, -1])
    centre = float(padded.mean())
    error = max(float(padded.std()) / math.sqrt(len(padded)), _cluster_error(differences, clusters))

    def reach(errors: float) -> tuple[float, float]:
        return min(value, max(-most, centre - errors * error)), max(value, min(most, centre + errors * error))

    return Clustered(value, len(differences), len(set(clusters)), reach)


def clustered_ratio(
    above: Sequence[np.ndarray], below: Sequence[np.ndarray], clusters: np.ndarray, step: float = 0.0
) -> Clustered:
    """The product of the means `above` over that of those `below`, by the delta method on its logarithm.

    `step` is the least by which the first of `above` can vary, such as 1 for a count. One made-up question a step
    higher and one a step lower keep counts that all agree from looking certain.
    """
    n, groups = len(clusters), len(set(clusters))
    top, bottom = (math.prod(float(values.mean()) for values in side) for side in (above, below))
    if not bottom:
        return Clustered(math.inf if top else math.nan, n, groups, lambda errors: (0.0, math.inf))
    if not top:  # it has no logarithm, but how often a step could have gone unseen is bounded
        scale = step * math.prod(float(values.mean()) for values in above[1:]) / bottom
        return Clustered(0.0, n, groups, lambda errors: (0.0, scale * _wilson(0, n, errors)[1] or math.inf))
    influence = np.sum([v / v.mean() for v in above], axis=0) - np.sum([v / v.mean() for v in below], axis=0)
    made_up = math.sqrt(2) * step / float(above[0].mean()) / n
    error = max(math.hypot(_cluster_error(influence, np.arange(n)), made_up), _cluster_error(influence, clusters))

    def reach(errors: float) -> tuple[float, float]:
        if math.isinf(errors) or errors * error > _LARGEST_EXPONENT:
            return 0.0, math.inf
        return top / bottom * math.exp(-errors * error), top / bottom * math.exp(errors * error)

    return Clustered(top / bottom, n, groups, reach)


def _cluster_error(values: np.ndarray, clusters: np.ndarray) -> float:
    """The cluster-robust standard error of a mean. One cluster shows none, and has no degrees of freedom either."""
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], values - values.mean())
    return math.sqrt(len(sums) / (len(sums) - 1) * (sums**2).sum()) / len(values) if len(sums) > 1 else 0.0


def _critical(tail: float, clusters: float) -> float:
    return float(stats.t.isf(tail, clusters - 1)) if clusters >= 2 else math.inf
