import numpy as np
import pandas as pd
import pytest
from scipy import stats as reference

from ctxlab.runs import stats


@pytest.mark.parametrize(("right", "n"), [(0, 10), (7, 20), (30, 30)])
def test_a_rate_has_wilsons_interval(right, n):
    expected = reference.binomtest(right, n).proportion_ci(method="wilson")
    found = stats.rate(pd.Series([1] * right + [0] * (n - right)))
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-9)


def test_a_mean_has_students_interval():
    values = pd.Series([0.3, -1.2, 2.5, np.nan, 0.9])
    expected = reference.ttest_1samp(values.dropna(), 0).confidence_interval()
    assert (stats.mean(values).low, stats.mean(values).high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("n", "gain", "loss"), [(10, 0.2, 0.2), (40, 0.05, 0.05), (100, 0.25, 0.1)])
def test_the_paired_interval_covers_the_truth_at_its_stated_rate(n, gain, loss):
    samples = np.random.default_rng(0).choice([1, -1, 0], (400, n), p=[gain, loss, 1 - gain - loss])
    intervals = [stats.rate_difference(pd.Series(sample)) for sample in samples]
    assert np.mean([each.low <= gain - loss <= each.high for each in intervals]) >= 0.93


def test_three_agreeing_questions_prove_nothing():
    assert not stats.rate_difference(pd.Series([1, 1, 1])).excludes_zero
    assert stats.rate_difference(pd.Series([0, 0, 0])).high > 0.3


def test_the_stated_sample_size_has_about_eighty_percent_power():
    needed = int(stats.questions_to_settle(pd.Series([1] * 50 + [-1] * 20 + [0] * 130)))
    samples = np.random.default_rng(0).choice([1, -1, 0], (400, needed), p=[0.25, 0.1, 0.65])
    assert 0.73 < np.mean([stats.rate_difference(pd.Series(sample)).low > 0 for sample in samples]) < 0.88
