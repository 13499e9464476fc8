"""The statistics against independent references, and the error rates of verdicts by seeded simulation."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats as scipy

from ctxlab.experiments.claims.ledger import CLUSTERED, FAMILY, INDEPENDENT, LEDGER
from ctxlab.experiments.claims.rows import COST_PER_CORRECT, Row, beats, needs_less
from ctxlab.experiments.claims.verdicts import judged, verdict_of
from ctxlab.runs import stats

TAIL = stats.ALPHA / FAMILY
GAIN = beats("", "a beats b", "a", "b")


def trials(control=(1,) * 8, per_context=1, **arms):
    """An arm is its scores, or a dict of measures."""
    frames = []
    for arm, values in {"gold-only": control, **arms}.items():
        frame = pd.DataFrame(values if isinstance(values, dict) else {"correct": list(values)}, dtype=float)
        frames.append(frame.assign(arm=arm, item=frame.index, context=frame.index // per_context, outcome="wrong"))
    return pd.concat(frames)


def differences(rng, effect, contexts, size, spread=0.0):
    """A third of the pairs disagree. The effect differs between contexts by `spread` either way."""
    lean = effect + np.repeat(rng.choice([-spread, spread], contexts), size)
    draws = rng.random(contexts * size)
    signs = np.where(draws < 1 / 6 + lean / 2, 1.0, np.where(draws < 1 / 3, -1.0, 0.0))
    return signs, np.repeat(np.arange(contexts), size)


def simulated(times, tail, *design, clustered=True):
    rng, found = np.random.default_rng(0), []
    for _ in range(times):
        values, contexts = differences(rng, *design)
        low, high = stats.clustered_difference(values, contexts if clustered else np.arange(len(values))).interval(tail)
        found.append(verdict_of(GAIN, 100 * low, 100 * high))
    return pd.Series(found).value_counts(normalize=True).reindex(["supported", "refuted"], fill_value=0)


@pytest.mark.parametrize(
    ("row", "low", "high", "verdict"),
    [
        (GAIN, 1, 30, "supported"),
        (GAIN, -1, 30, "inconclusive"),
        (GAIN, -5, 9, "refuted"),
        (GAIN, 2, 9, "refuted"),
        (GAIN, -5, 10, "inconclusive"),
        (Row("", "", ("a",), ("b",), smallest=20), 15, 60, "inconclusive"),
        (Row("", "", ("a",), ("b",), smallest=20), 21, 60, "supported"),
        (Row("", "", ("a",), largest=10), 0, 9, "supported"),
        (Row("", "", ("a",), largest=10), 11, 100, "refuted"),
        (Row("", "", ("a",), ("b",), measure="calls", smallest=2.4, largest=3.75), 2.5, 4, "inconclusive"),
        (Row("", "", ("a",), ("b",), measure="calls", smallest=2.4, largest=3.75), 3.8, 5, "refuted"),
    ],
)
def test_a_verdict_follows_from_the_interval_and_what_was_claimed(row, low, high, verdict):
    assert verdict_of(row, low, high) == verdict


def test_with_equal_clusters_the_interval_is_students_on_their_means():
    values, contexts = differences(np.random.default_rng(1), 0.0, 12, 30, 0.3)
    expected = scipy.ttest_1samp(values.reshape(12, 30).mean(axis=1), 0).confidence_interval(0.98)
    low, high = stats.clustered_difference(values, contexts).interval(0.01)
    assert high - low == pytest.approx(expected.high - expected.low)
    assert (low + high) / 2 == pytest.approx(values.mean(), abs=0.002)


def test_independent_rates_get_wilsons_interval_and_copies_add_nothing():
    values = np.tile([1.0, 0, 0, 0], 500)
    expected = scipy.binomtest(500, 2000).proportion_ci(0.95, "wilson")
    assert stats.clustered_rate(values, np.arange(2000)).interval(0.025) == pytest.approx(expected, abs=1e-4)
    copied = stats.clustered_rate(np.repeat(values, 3), np.repeat(np.arange(2000), 3))
    assert copied.interval(0.025) == pytest.approx(expected, abs=1e-4)


def test_the_interval_of_cost_per_right_answer_agrees_with_a_bootstrap():
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.5, 800)
    a = {"cost_usd": size, "correct": rng.random(800) < 0.7}
    b = {"cost_usd": size * rng.uniform(1, 2, 800), "correct": rng.random(800) < 0.5}
    found = judged(needs_less("", "", "a", "b", COST_PER_CORRECT, 1.25), trials(a=a, b=b), 0.025, 480)

    def ratio(cost_a, right_a, cost_b, right_b, axis=-1):
        return cost_b.sum(axis) / right_b.sum(axis) / (cost_a.sum(axis) / right_a.sum(axis))

    columns = (*a.values(), *b.values())
    expected = scipy.bootstrap(columns, ratio, paired=True, n_resamples=2000, method="percentile", rng=rng)
    assert found["effect"] == pytest.approx(ratio(*columns)) and found["verdict"] == "supported"
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval, rel=0.015)


@pytest.mark.parametrize("design", [(12, 1), (100, 1), (3, 6, 0.2), (10, 6), (10, 6, 0.2), (40, 6, 0.2)])
def test_wrong_verdicts_are_no_commoner_than_the_interval_allows(design):
    """At a tail of 5%, where 500 runs can see a miss."""
    assert simulated(500, 0.05, 0.0, *design)["supported"] <= 0.065
    assert simulated(500, 0.05, 0.1, *design)["refuted"] <= 0.065


def test_a_ledger_with_no_true_claim_supports_any_in_under_one_run_in_twenty():
    assert 1 - (1 - simulated(100 * FAMILY, TAIL, 0.0, 20, 6, 0.2)["supported"]) ** FAMILY <= 0.05


def test_the_simulation_would_catch_an_interval_that_ignored_shared_contexts():
    assert simulated(500, 0.05, 0.0, 40, 6, 0.3, clustered=False)["supported"] > 0.1


@pytest.mark.parametrize("design", [(INDEPENDENT, 1), (CLUSTERED // 6, 6, 0.1)])
def test_the_default_sizes_decide_about_four_times_in_five(design):
    assert simulated(300, TAIL, 0.0, *design)["refuted"] >= 0.75
    assert simulated(300, TAIL, 0.1, *design)["supported"] >= 0.75


def test_the_questions_said_to_be_needed_do_settle_it():
    a, b = [1] * 15 + [0] * 45, [0] * 15 + [1] * 5 + [0] * 40  # a third disagree, and the gain is a sixth
    found = judged(GAIN, trials(a=a, b=b), TAIL, 480)
    assert found["verdict"] == "inconclusive"
    assert 0.75 <= simulated(400, TAIL, 1 / 6, found["questions_needed"], 1)["supported"] <= 0.95


def test_too_few_questions_are_inconclusive_however_clear():
    cheap, dear = ({"cost_usd": [cost] * 7, "correct": [1] * 7} for cost in (1, 9))
    found = judged(needs_less("", "", "a", "b", "cost_usd", 1.25), trials(a=cheap, b=dear), TAIL, 480)
    assert (found["verdict"], found["effect"], found["questions_needed"]) == ("inconclusive", 9, 480)
    assert judged(GAIN, trials([0] * 7, a=[1] * 99, b=[0] * 99), TAIL, 480)["verdict"] == "inconclusive"


def test_one_context_gives_no_interval_however_many_questions_share_it():
    found = judged(GAIN, trials(per_context=99, a=[1] * 99, b=[0] * 99), TAIL, 480)
    assert (found["verdict"], found["low"], found["high"], found["contexts"]) == ("inconclusive", -100, 100, 1)


def test_a_floor_is_too_hard_rather_than_a_refutation():
    nothing = {"a": [0] * 99, "b": [0] * 99}
    assert judged(GAIN, trials([1, 1] + [0] * 6, **nothing), TAIL, 480)["verdict"] == "refuted"
    found = judged(GAIN, trials([1] + [0] * 7, **nothing), TAIL, 480)
    assert found["verdict"] == "too hard for this model" and "1 of 8" in found["why"]


def test_only_questions_scored_in_both_arms_are_paired():
    found = judged(GAIN, trials(a=[1, 1, math.nan, 1], b=[0, 1, 0]), TAIL, 480)
    assert (found["n"], found["effect"], found["arms"]) == (2, 50, "a: 100%; b: 50%")


def test_an_arm_with_no_right_answer_has_an_unbounded_cost_and_no_verdict():
    right, wrong = ({"cost_usd": [1] * 20, "correct": [score] * 20} for score in (1, 0))
    found = judged(needs_less("", "", "a", "b", COST_PER_CORRECT, 1.25), trials(a=right, b=wrong), TAIL, 480)
    assert (found["verdict"], found["effect"], found["low"]) == ("inconclusive", math.inf, 0)


def test_counts_that_all_agree_are_not_certain():
    low, high = stats.clustered_ratio([np.full(8, 3.0)], [np.ones(8)], np.arange(8), step=1).interval(TAIL)
    assert low < 2.4 and high > 3.75


def test_the_ledger_has_sixteen_claims_and_corrects_for_every_way_to_err():
    rows = [row for entry in LEDGER.values() for row in entry.rows]
    assert (len(LEDGER), len(rows), FAMILY) == (16, 29, 31)  # the numbers that docs/claims.md gives


def scores(percent):
    return np.arange(600) % 100 < percent


def test_a_fall_with_no_room_left_is_too_hard_rather_than_refuted():
    row = LEDGER["rot"].rows[1]
    arms = {"literal, short": scores(89), "literal, long": scores(60), "paraphrased, short": scores(31)}
    controls = dict.fromkeys(row.controls, (1,) * 8)
    at_floor = judged(row, trials(**arms, **controls, **{"paraphrased, long": scores(3)}), TAIL, 600)
    with_room = judged(row, trials(**arms, **controls, **{"paraphrased, long": scores(25)}), TAIL, 600)
    assert (at_floor["verdict"], with_room["verdict"]) == ("too hard for this model", "refuted")


def test_two_arms_near_zero_say_so_and_an_opposite_effect_does_not():
    assert "floor" in judged(GAIN, trials(a=scores(3), b=scores(2)), TAIL, 600)["why"]
    assert judged(GAIN, trials(a=scores(3), b=scores(40)), TAIL, 600)["why"] == ""


def test_no_number_of_questions_is_named_for_an_effect_on_the_boundary():
    found = judged(Row("", "a is rare", ("a",), largest=20), trials(a=scores(20)), TAIL, 600)
    assert found["verdict"] == "inconclusive" and found["questions_needed"] is None and found["why"]


def test_a_prefix_too_short_to_cache_refutes_nothing():
    arms = {arm: {"hit_share": [0] * 200} for arm in ("stable first", "volatile first")}
    found = judged(LEDGER["volatility"].rows[0], trials(**arms), TAIL, 160)
    assert found["verdict"] == "inconclusive" and "minimum" in found["why"]
