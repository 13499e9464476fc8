"""The tables and figures of a fan-out experiment, all derived from its saved trials."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctxlab.caching.prices import Price, cost_usd
from ctxlab.caching.projection import project, uncached_usd
from ctxlab.core import InputError, Trace, Usage
from ctxlab.experiments.compare import subagents
from ctxlab.experiments.compare.result import CompareResult
from ctxlab.experiments.fanout.write_up import write_up
from ctxlab.experiments.report import Report
from ctxlab.experiments.result import Result
from ctxlab.plots import fanout as plots
from ctxlab.runs import stats
from ctxlab.runs.runner import Trial
from ctxlab.tasks.dataset import Question

_OUTCOME = ["question_id", "outcome", "correct", "cause", "calls"]
_BILL = ["prompt_tokens", "output_tokens", "cache_read", "cost_usd"]
_DETAIL = ["kind", "question", "reply", "answer", "error", "replayed", "model", "origin", "cost_model", "cost_origin"]
_WITH_INTERVALS = ("orchestrator_peak", "prompt_tokens", "uncached_usd")


class FanOutResult(Result):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per strategy, size and question.

        `orchestrator_peak` is the largest prompt of the model that answers. Tokens and costs cover every call, the
        subagents' too. `cost_usd` is with a cache that the questions of a set share, and `uncached_usd` with none.
        """
        compared = self._comparison.trials
        cells = pd.DataFrame([self.manifest["cells"][arm] for arm in compared["strategy"]])
        lanes = pd.DataFrame(map(_by_lane, self._saved, self.traces))
        bill = compared[_BILL].assign(uncached_usd=list(map(self._uncached_usd, self._saved, self.traces)))
        return pd.concat([cells, compared[_OUTCOME], lanes, bill, compared[_DETAIL]], axis=1)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per size and strategy, with 95% intervals. Means are over the trials that gave a reply."""
        order = self.manifest["settings"]["strategies"]
        cells = sorted(self.trials.groupby(["size", "strategy"]), key=lambda c: (c[0][0], order.index(c[0][1])))
        frame = pd.DataFrame({"size": size, "strategy": name, **_summarise(trials)} for (size, name), trials in cells)
        return frame.assign(**self.trials.iloc[0][["model", "origin", "cost_model", "cost_origin"]])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Fan-out's accuracy minus each other arm's, paired by question, at each size.

        The intervals are widened for their number (Bonferroni), to hold together with 95% confidence.
        """
        gaps = {}
        for size, trials in self.trials.groupby("size"):
            correct = stats.by_question(trials, "strategy", "correct")
            for against in self.manifest["settings"]["strategies"][1:]:
                if {"fan-out", against} <= set(correct) and len(
                    gap := (correct["fan-out"] - correct[against]).dropna()
                ):
                    gaps[size, against] = gap
        estimates = {cell: stats.rate_difference(gap, stats.ALPHA / len(gaps)) for cell, gap in gaps.items()}
        rows = [(*cell, *vars(gap).values(), gap.excludes_zero) for cell, gap in estimates.items()]
        columns = ["size", "against", "accuracy", "low", "high", "n", "detectable"]
        return pd.DataFrame(rows, columns=columns).assign(**self._labels)

    @property
    def causes(self) -> pd.DataFrame:
        """How many trials of each strategy and size were right, and where each of the others went wrong."""
        trials = self.trials
        cause = trials["cause"].fillna(trials["outcome"].str.replace("_", " "))
        table = pd.crosstab([trials["strategy"], trials["size"]], cause).rename_axis(columns=None)
        table = table[sorted(table, key=lambda name: (name != "correct", -table[name].sum()))]
        return table.reindex(self.manifest["settings"]["strategies"], level="strategy")

    def trace(self, strategy: str, size: int, question_id: str) -> Trace:
        for row, trace in zip(self.trials.to_dict("records"), self.traces, strict=True):
            if (row["strategy"], row["size"], row["question_id"]) == (strategy, size, question_id):
                return trace
        raise InputError(f"There is no trial of {strategy!r} on {question_id!r} at size {size}; see .trials.")

    def figures(self) -> dict[str, Figure]:
        if (scored := self.trials.dropna(subset=["correct"])).empty:
            return {}
        return {"fanout": plots.overview(self.summary, scored)}

    def report(self) -> Report:
        return write_up(self)

    @cached_property
    def _comparison(self) -> CompareResult:
        return CompareResult(self.manifest, self._saved, self.scorer)

    def _uncached_usd(self, trial: Trial, trace: Trace) -> float:
        model, given = self.manifest["pricing"]["model"], self.manifest["pricing"]["price"]
        prices = {model: Price(**given)} if given else {}
        if not self.is_billed:
            return uncached_usd(project(trace, model, price=prices.get(model)), prices.get(model))
        costs = []
        for call, entry in zip(trace, trial["ledger"], strict=True):
            if call.reply and (name := entry.get("billed_on")):
                usage = Usage(input=call.reply.usage.prompt, output=call.reply.usage.output)
                costs.append(cost_usd(name, usage, price=prices.get(name), details=call.reply.details))
            else:  # what a failed call is known to have cost
                costs.append(entry.get("cost_usd", 0.0))
        return float(np.array(costs, float).sum())


def _by_lane(trial: Trial, trace: Trace) -> dict[str, Any]:
    peaks = {True: 0, False: 0}  # by whether the call is the orchestrator's
    for call, entry in zip(trace, trial["ledger"], strict=True):
        tokens = call.reply.details.get("context_tokens", call.reply.usage.prompt) if call.reply else 0
        peaks[call.lane == "main"] = max(peaks[call.lane == "main"], tokens, entry.get("misfit", 0))
    calls, question = subagents.subagent_calls(trace), Question.from_dict(trial["question"])
    admitted = subagents.found_nothing(trace, question)
    failed = [call for call in calls if not subagents.conclusion(call)]
    return {
        "orchestrator_peak": peaks[True],
        "subagent_peak": peaks[False],
        "subagents": len({call.lane for call in calls}),
        "failed_subagents": len({call.lane for call in failed}),
        "unread": sum(len(subagents.documents_given(call)) for call in failed),
        "relayed": float(subagents.relayed(trace, question)) if calls else np.nan,
        "without_gold": len(admitted),
        "false_leads": admitted.count(False),
    }


def _summarise(trials: pd.DataFrame) -> dict[str, Any]:
    ran = trials[~trials["outcome"].isin(["does_not_fit", "error"])]
    accuracy = stats.rate(trials["correct"].astype(float))
    row = {"accuracy": accuracy.value, "low": accuracy.low, "high": accuracy.high}
    row |= {"scored": accuracy.n, "trials": len(trials)}
    for name in _WITH_INTERVALS:
        mean = stats.mean(ran[name] if ran[name].notna().all() else ran[name][:0])  # a mean of the known would mislead
        row |= {name: mean.value, f"{name}_low": mean.low, f"{name}_high": mean.high}
    return row | {name: ran[name].mean(skipna=False) for name in ("cost_usd", "calls", "output_tokens", "relayed")}
