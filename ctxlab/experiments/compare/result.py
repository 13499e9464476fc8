"""The tables and figures of a comparison, all derived from its saved trials."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctxlab.caching.prices import Price
from ctxlab.caching.projection import project
from ctxlab.core import InputError, Trace
from ctxlab.experiments.compare.design import CONTROLS
from ctxlab.experiments.compare.regression import regressions, require_comparable
from ctxlab.experiments.compare.rows import trial_row
from ctxlab.experiments.compare.write_up import write_up
from ctxlab.experiments.report import Report
from ctxlab.experiments.result import Result, read_run
from ctxlab.plots import compare as plots
from ctxlab.plots.style import drawn
from ctxlab.runs import stats
from ctxlab.runs.recorder import billed
from ctxlab.runs.store import Folder

_NUMBERS = ("f1", "abstained", "faithful", "recall_retrieved", "recall_in_context", "documents", "unused_documents")
_ATTENTION = ("gold_attention", "gold_vs_uniform")


class CompareResult(Result):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per strategy, question and repeat. `correct` is missing where there was nothing to score."""
        verdicts = self.manifest.get("judge", {}).get("verdicts")
        frame = pd.DataFrame(
            trial_row(trial, trace, self.scorer, None if verdicts is None else verdicts.get(trial["key"], {}))
            for trial, trace in zip(self._saved, self.traces, strict=True)
        )
        frame["correct"] = frame["correct"].astype("Int64")
        frame["judged_by"] = self.manifest.get("judge", {}).get("model")
        frame = frame.astype(dict.fromkeys((*_NUMBERS, *_ATTENTION, "seconds"), float))
        costs = self._costs(frame)
        for column in costs:
            frame.insert(frame.columns.get_loc("question"), column, costs[column])
        return frame.assign(**self._labels, **self._cost_labels)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per strategy. Means are over the trials that gave a reply; `scored` of `trials` have a verdict."""
        order = self.manifest["settings"]["strategies"]
        arms = sorted(self.trials.groupby("strategy"), key=lambda arm: order.index(arm[0]))
        frame = pd.DataFrame({"strategy": name, **_summarise(trials)} for name, trials in arms)
        return frame.assign(is_control=frame["strategy"].isin(CONTROLS), **self._labels, **self._cost_labels)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Accuracy and cost of `strategy` minus `against`, paired by question.

        Every two strategies are compared, and each control with the first strategy. The intervals are widened for the
        number of comparisons in each of these two families (Bonferroni), to hold together with 95% confidence.
        """
        correct = stats.by_question(self.trials, "strategy", "correct").dropna(axis=1, how="all")
        cost = stats.by_question(self.trials.dropna(subset=["correct"]), "strategy", "cost_usd")
        arms = [arm for arm in self.summary["strategy"] if arm in correct]
        main = [arm for arm in arms if arm not in CONTROLS] or arms
        families = ([(b, a) for a, b in combinations(main, 2)], [(arm, main[0]) for arm in arms if arm not in main])
        rows = []
        for family in families:
            for arm, against in family:
                alpha, gaps = stats.ALPHA / len(family), correct[arm] - correct[against]
                gap, dearer = stats.rate_difference(gaps, alpha), stats.mean(cost[arm] - cost[against], alpha)
                needed = stats.questions_to_settle(gaps, alpha)
                rows.append(
                    (
                        arm,
                        against,
                        *vars(gap).values(),
                        gap.excludes_zero,
                        needed,
                        dearer.value,
                        dearer.low,
                        dearer.high,
                    )
                )
        columns = "strategy against accuracy low high n detectable questions_needed cost_usd cost_low cost_high"
        return pd.DataFrame(rows, columns=columns.split()).assign(**self._labels, **self._cost_labels)

    @property
    def break_even(self) -> pd.DataFrame:
        """Simulated cost per question on this corpus: AOT at each `k`, and an ideal JIT loop by its `hops`."""
        frame = pd.DataFrame(self.manifest["break_even"], columns=["strategy", "k", "hops", "cost_usd"])
        return frame.assign(model=self.manifest["pricing"]["model"], origin="simulated")

    def trace(self, strategy: str, question_id: str, repeat: int = 0) -> Trace:
        for trial, trace in zip(self._saved, self.traces, strict=True):
            if (trial["strategy"], trial["question"]["id"], trial["repeat"]) == (strategy, question_id, repeat):
                return trace
        raise InputError(f"There is no trial of {strategy!r} on {question_id!r}; see .trials for those that ran.")

    def assert_no_regression(
        self, baseline: "CompareResult | Folder", *, tolerance: float = 0.0, cost_tolerance: float | None = None
    ) -> None:
        """Raise AssertionError if a strategy is shown to be less accurate than in `baseline`, a result or its folder.

        Noise passes: the whole paired interval must lie below `-tolerance`. With `cost_tolerance`, such as 0.1, a
        cost shown to have risen by more than that share fails too. Both runs are scored by this one's scorer.
        """
        if not isinstance(baseline, CompareResult):
            baseline = CompareResult(*read_run(baseline, "compare"))
        require_comparable(self.manifest, len(self.trials), baseline.manifest)
        if found := regressions(self.trials, baseline.rescore(self.scorer).trials, tolerance, cost_tolerance):
            raise AssertionError("\n".join(found))

    def figures(self) -> dict[str, Figure]:
        summary = self.summary
        drawings = {
            "accuracy_against_cost": (plots.accuracy_against_cost, summary.dropna(subset=["accuracy", "cost_usd"])),
            "causes": (plots.causes, self.trials.dropna(subset=["correct"])),
            "gold_attention": (plots.gold_attention, self.trials.dropna(subset=["gold_attention"])),
            "break_even": (plots.break_even, self.break_even),
        }
        return {name: drawn(draw, frame) for name, (draw, frame) in drawings.items() if len(frame)}

    def report(self) -> Report:
        return write_up(self)

    @property
    def _cost_labels(self) -> dict[str, str]:
        return {
            "cost_model": self.manifest["pricing"]["model"],
            "cost_origin": "measured" if self.is_billed else "simulated",
        }

    def _costs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Each trial's cost, and whether it began with nothing to read from the cache that it is billed under."""
        pricing, parts = self.manifest["pricing"], []
        price = pricing["price"] and Price(**pricing["price"])
        if self.is_billed:
            first = [next((call.reply.usage for call in trace if call.reply), None) for trace in self.traces]
            cost = [
                billed(trace, trial["ledger"], pricing) for trial, trace in zip(self._saved, self.traces, strict=True)
            ]
            return pd.DataFrame({"cost_usd": cost, "cold": [not (usage and usage.cache_read) for usage in first]})
        for _, stream in frame.groupby(["strategy", "repeat"]):
            calls = [(row, call) for row in stream.index for call in self.traces[row]]
            projected = project((call for _, call in calls), pricing["model"], price=price)
            parts.append(projected.set_axis(pd.Index([row for row, _ in calls], dtype=int)))
        by_trial = pd.concat(parts).groupby(level=0)
        cost = by_trial["cost_usd"].agg(lambda costs: costs.sum(skipna=False)).reindex(frame.index, fill_value=0.0)
        return pd.DataFrame(
            {"cost_usd": cost, "cold": by_trial["cache_read"].first().reindex(frame.index).fillna(0) == 0}
        )


def _summarise(trials: pd.DataFrame) -> dict[str, Any]:
    scored, ran = trials.dropna(subset=["correct"]), trials[~trials["outcome"].isin(["does_not_fit", "error"])]
    accuracy = stats.rate(scored["correct"].astype(float).groupby(scored["question_id"]).mean())
    right = scored["correct"].sum()
    return {
        "accuracy": accuracy.value,
        "low": accuracy.low,
        "high": accuracy.high,
        "scored": len(scored),
        "trials": len(trials),
        **{name: ran[name].mean() for name in (*_NUMBERS, *_ATTENTION, "calls", "peak_context") if name != "abstained"},
        "abstention": ran.loc[~ran["answerable"], "abstained"].mean(),
        "wrongly_abstained": ran.loc[ran["answerable"], "abstained"].mean(),
        "malformed_calls": trials["malformed_calls"].sum(),
        "cache_hit_rate": ran["cache_read"].sum() / (ran["prompt_tokens"].sum() or np.nan),
        "p50_seconds": ran["seconds"].quantile(0.5),
        "p95_seconds": ran["seconds"].quantile(0.95),
        "cost_usd": ran["cost_usd"].mean(skipna=False),
        "cold_cost_usd": ran.loc[ran["cold"].astype(bool), "cost_usd"].mean(skipna=False),
        "warm_cost_usd": ran.loc[~ran["cold"].astype(bool), "cost_usd"].mean(skipna=False),
        "cost_per_correct_usd": scored["cost_usd"].sum(skipna=False) / right if right else np.nan,
    }
