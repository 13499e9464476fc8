"""The tables and figures of a dilution sweep, all derived from its saved trials."""

from dataclasses import astuple
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.experiments.dilution.write_up import write_up
from ctxlab.experiments.report import Report
from ctxlab.experiments.sweep import SWEEP, SweepResult
from ctxlab.plots import dilution as plots
from ctxlab.plots.style import drawn
from ctxlab.runs import stats
from ctxlab.runs.runner import Trial

_MEANS = ("logprob", "gold_attention", "prompt_tokens", "cost_usd")


class DilutionResult(SweepResult):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per prompt. `recall` is the share of the question's evidence that is among its k passages."""
        return self._table(_columns).astype(
            {"k": "Int64", "padding": "Int64", "recall": float, "gold_attention": float}
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Recall and accuracy at each k, with accuracy's paired `change` from the smallest k.

        Every row is over the same questions: those answered at each k. A k at which under half of the questions fit
        has no row. The intervals of the changes are widened for their number (Bonferroni).
        """
        sweep = self.trials[self.trials["condition"] == SWEEP]
        fitting = sweep[(sweep["outcome"] != "does_not_fit").groupby(sweep["k"]).transform("mean") >= 0.5]
        answered = fitting[~fitting["outcome"].isin(["does_not_fit", "error"])]
        complete = answered[answered.groupby("question_id")["k"].transform("size") == answered["k"].nunique()]
        arms = [(k, trials.set_index("question_id")) for k, trials in complete.groupby("k")]
        rows = []
        for k, trials in arms:
            gaps = (trials["correct"] - arms[0][1]["correct"]).astype(float)[: 0 if k == arms[0][0] else None]
            change = stats.rate_difference(gaps, stats.ALPHA / max(1, len(arms) - 1))
            accuracy, recall = (astuple(stats.rate(trials[name].astype(float))) for name in ("correct", "recall"))
            means = (trials[name].astype(float).mean() for name in _MEANS)
            rows.append((k, *accuracy, *astuple(change)[:3], *recall[:3], *means))
        columns = "k accuracy low high n change change_low change_high recall recall_low recall_high"
        return pd.DataFrame(rows, columns=[*columns.split(), *_MEANS]).assign(**self._labels)

    def figures(self) -> dict[str, Figure]:
        return {"dilution": drawn(plots.recall_and_accuracy, self.summary)} if len(self.summary) else {}

    def report(self) -> Report:
        return write_up(self)


def _columns(trial: Trial) -> dict[str, Any]:
    gold_attention = trial.get("evidence", {}).get("mass")
    return {**{name: trial.get(name) for name in ("k", "recall", "padding")}, "gold_attention": gold_attention}
