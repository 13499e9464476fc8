"""The traffic model and the intervals, against sampling and enumeration."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ctxlab as cl
from ctxlab.core import Call, InputError
from ctxlab.experiments.tune.frontier import accuracy_gap, cost_share, rivals
from ctxlab.experiments.tune.traffic import Traffic
from tests.support.stand_in import stopped

SONNET = "claude-sonnet-5-5"


def call(number, cache):
    spine = cl.Block("spine", "Stable words. " * 400, "system", cache, volatility="static")
    return Call(cl.Prompt([spine, cl.Block("question", f"Question {number:04}?")]), stopped("end", "Yes."))


def cost(per_hour, cache):
    return Traffic(per_hour, SONNET).costs([[call(0, cache)]])[0]


@pytest.mark.parametrize(("per_hour", "cache"), [(10, "5m"), (1, "1h")])
def test_the_expected_cost_is_that_of_a_long_poisson_stream(per_hour, cache):
    times = np.random.default_rng(0).exponential(3600 / per_hour, 2000).cumsum()
    sampled = cl.project((call(n, cache) for n in range(len(times))), SONNET, times=list(times))["cost_usd"]
    assert cost(per_hour, cache) == pytest.approx(sampled.mean(), abs=3 * sampled.sem())
    assert 3 * sampled.sem() < 0.1 * sampled.mean()


@pytest.mark.parametrize(("per_hour", "cheapest"), [(0.05, None), (5, "1h"), (10_000, "5m")])
def test_the_rate_decides_which_lifetime_pays(per_hour, cheapest):
    assert min((None, "5m", "1h"), key=lambda cache: round(cost(per_hour, cache), 12)) == cheapest


def test_a_spine_below_the_models_minimum_earns_no_hits_at_any_rate():
    calls = [[call(0, cache)] for cache in ("5m", "1h", None)]  # about 1,500 tokens, where Haiku 4.5 needs 4,096
    *marked, plain = Traffic(10_000, "claude-haiku-4-5").costs(calls)
    assert marked == pytest.approx([plain] * 2) and cost(10_000, "5m") < cost(10_000, None) / 5


def test_questions_never_warm_each_other_and_an_unanswered_one_has_no_cost():
    same, lost = [call(0, "1h")], [replace(call(0, "1h"), reply=None)]
    first, unanswered, second = Traffic(0.5, SONNET).costs([same, lost, same])
    assert first == second == cost(0.5, "1h") and math.isnan(unanswered)


def test_reported_tokens_replace_the_estimates():
    paid = replace(call(0, None), reply=replace(stopped("end", "Yes."), usage=cl.Usage(input=3000, output=700)))
    traffic = Traffic(60, SONNET, cl.Price(3, 15, 0.3, 3.75, 6))
    assert traffic.costs([[paid]], reported=True) == pytest.approx([(3000 * 3 + 700 * 15) / 1e6])


def test_an_unknown_model_needs_a_price_and_caches_nothing():
    with pytest.raises(InputError, match="--price"):
        Traffic(60, "claude-new")
    marked, plain = Traffic(60, "claude-new", cl.Price(3, 15, 0.3, 3.75, 6)).costs([[call(0, "5m")], [call(0, None)]])
    assert marked == pytest.approx(plain) and plain > 0


def test_rivals_counts_the_points_that_dominate():
    assert list(rivals([0.5, 0.5, 0.4, 0.6, 0.4, 0.5], [1, 2, 0.5, 3, 3, 1])) == [0, 2, 0, 0, 5, 0]


def gap(wins, losses, n):
    return accuracy_gap(pd.Series([1] * wins + [-1] * losses + [0] * (n - wins - losses)), pd.Series(range(n)))


@pytest.mark.parametrize(("n", "win_rate"), [(91, 0), (100, 0), (150, 0), (100, 0.01), (60, 0.1)])
def test_a_loss_of_just_the_tolerance_seldom_passes(n, win_rate):
    rates, passes = [win_rate, win_rate + 0.03, 0.97 - 2 * win_rate], 0
    for wins, losses in np.ndindex(20, 20):
        chance = stats.multinomial.pmf([wins, losses, n - wins - losses], n, rates)
        if chance > 1e-5 and wins >= losses - 3:
            passes += chance * (gap(wins, losses, n).low >= -0.03)
    assert passes <= 0.03


def test_the_score_bound_is_that_of_a_numerical_fit():
    low, counts = gap(1, 3, 200).low, np.array([1, 3, 196])

    def rates(win_rate):
        return np.array([win_rate, win_rate - low, 1 - 2 * win_rate + low])

    fit = optimize.minimize_scalar(lambda p: -counts @ np.log(rates(p)), bounds=(0, 0.4), options={"xatol": 1e-9})
    assert stats.chisquare(counts, 200 * rates(fit.x)).statistic == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)
    assert (gap(0, 5, 5).low, gap(5, 0, 5).high, gap(3, 1, 200).high) == pytest.approx((-1, 1, -low))
    assert gap(0, 0, 124).low < -0.03 < gap(0, 0, 125).low


def test_the_interval_of_a_cost_share_covers_the_truth_when_articles_differ():
    rng, groups, covered = np.random.default_rng(0), pd.Series(np.arange(100) // 5), 0
    for _ in range(150):
        small, large = (pd.Series(rng.uniform(a, 3 * a, 20).repeat(5)) for a in (1, 4))
        share = cost_share(small, large, groups)
        covered += share.low <= 0.25 <= share.high
    assert 0.9 <= covered / 150 < 1
