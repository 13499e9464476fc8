"""The tables, figure and report of a replay. It keeps numbers only, and none of the transcripts' text."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.core import Trace
from ctxlab.experiments.report import Report, Section
from ctxlab.experiments.result import Result
from ctxlab.plots import replay as plots
from ctxlab.runs import stats

FULL = "full"
_DOLLARS = ("cost_usd", "summary_usd", "uncached_usd")


class ReplayResult(Result):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per conversation, window and policy. It `fits` if every call and its reply are within the window."""
        return pd.DataFrame(self._saved[0]["rows"]).assign(**self._labels)

    @cached_property
    def traces(self) -> list[Trace]:
        return []

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per window and policy, per conversation.

        `change` is the total bill against that of the full history, and `uncached_change` the same with no cache on
        either side. Their 95% intervals are paired, and count the recordings of one task as one.
        """
        rows = []
        for window, trials in self.trials.groupby("window"):
            full = trials[trials["policy"] == FULL]
            for policy, arm in trials.groupby("policy", sort=False):
                means = arm[["fits", "edits", "rejected_edits", "peak_context", *_DOLLARS]].mean()
                row = {"window": window, "policy": policy, "conversations": len(arm), **means.to_dict()}
                row["edited"] = (arm["edits"] > 0).mean()
                row["cache_hit_rate"] = arm["cache_read"].sum() / arm["prompt_tokens"].sum()
                for name, column in (("change", "cost_usd"), ("uncached_change", "uncached_usd")):
                    change = _change(*(each.groupby("task")[column].sum() for each in (arm, full)))
                    row |= {name: change.value, f"{name}_low": change.low, f"{name}_high": change.high}
                rows.append(row)
        return pd.DataFrame(rows).assign(**self._labels)

    def figures(self) -> dict[str, Figure]:
        return {"replay": plots.overview(self.summary)}

    def report(self) -> Report:
        settings, trials = self.manifest["settings"], self.trials
        section = Section(
            "Cost under each policy",
            "Dollars are per 1,000 conversations, summaries included. Changes are against the full history, with 95% "
            "intervals. A conversation fits if each call and its reply are within the window. A call that does not "
            "fit is priced as if it had been sent.",
            ["replay"],
            pd.DataFrame(map(_shown, self.summary.to_dict("records"))),
        )
        subtitle = (
            f"Simulated on {self.manifest['pricing']['model']}: {trials['conversation'].nunique():,} conversations "
            f"from {self.manifest['data']}."
        )
        notes = [
            "This gives cost, not quality. Every reply is the recorded one, whatever a policy removed; a real model "
            "might answer worse, or call a tool again.",
            f"Each summary is assumed to be {settings['summary_tokens']:,} tokens, or its policy's limit if that is "
            "less (by default an eighth of the window).",
            f"A user's turn is assumed to come {settings['gap_seconds']:g} seconds after the last call, and any other "
            f"call after {settings['step_seconds']:g}. Cache entries last five minutes. Each conversation "
            "starts cold.",
            "Tokens are estimated, and thinking is not priced as output.",
            *self.manifest["notes"],
        ]
        if rejected := trials["rejected_edits"].sum():
            notes.append(
                f"{rejected:,} edits were rejected, as when a summary is no smaller or one exchange is too long for "
                "the summariser. The history then stays as it was, and any summary that was written is paid for."
            )
        findings = [_finding(window, rows) for window, rows in self.summary.groupby("window")]
        return Report("What would each history policy have cost?", subtitle, findings, notes, [section])


def _change(cost: pd.Series, baseline: pd.Series) -> stats.Estimate:
    """The ratio of two totals, less one. The interval is the ratio estimator's, from the residuals."""
    ratio = cost.sum() / baseline.sum() if baseline.sum() else float("nan")
    residual = stats.mean((cost - ratio * baseline) / baseline.mean())
    return stats.Estimate(ratio - 1, ratio - 1 + residual.low, ratio - 1 + residual.high, residual.n)


def _percent_change(row: Mapping[Any, Any], name: str) -> str | None:
    if row["policy"] == FULL or pd.isna(row[name]):
        return None
    low, high = 100 * row[f"{name}_low"], 100 * row[f"{name}_high"]
    return f"{row[name]:+.1%}" + (f" [{low:+.1f}, {high:+.1f}]" if low < high else "")


def _shown(row: Mapping[Any, Any]) -> dict[str, Any]:
    def share(name: str) -> str:
        return f"{round(row[name] * row['conversations']):,}"

    return {
        "Window": f"{row['window']:,}",
        "Policy": row["policy"],
        "Fit": share("fits"),
        "Edited": share("edited"),
        "Mean peak": f"{row['peak_context']:,.0f}",
        "Cache hits": f"{row['cache_hit_rate']:.0%}",
        "Per 1,000": f"${1000 * row['cost_usd']:,.2f}",
        "Change": _percent_change(row, "change"),
        "Change with no cache": _percent_change(row, "uncached_change"),
    }


def _finding(window: Any, rows: pd.DataFrame) -> str:
    if (fitting := rows[rows["fits"] == rows["fits"].max()]).iloc[0]["fits"] == 0:
        return f"At {window:,} tokens no conversation fits, under any policy."
    best = fitting.loc[fitting["cost_usd"].idxmin()].to_dict()
    fit = "all" if best["fits"] == 1 else f"{round(best['fits'] * best['conversations']):,}"
    change = f", at {shown} against the full history" if (shown := _percent_change(best, "change")) else ""
    return f"At {window:,} tokens, the cheapest way to fit the most conversations ({fit}) is {best['policy']}{change}."
