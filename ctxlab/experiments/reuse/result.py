"""The tables, figures and findings of the prefix-reuse experiments."""

from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.caching.projection import project
from ctxlab.caching.reuse import UNRELATED, WRONG_PREFIX
from ctxlab.experiments.models import PRICED_AS, caption
from ctxlab.experiments.report import Report, Section
from ctxlab.experiments.result import Result
from ctxlab.plots import reuse as plots
from ctxlab.plots.style import drawn


class ReuseResult(Result):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per request, as `measure_reuse` gives it, with its projected cost on Claude for input alone."""
        parts = []
        for trial, trace in zip(self._saved, self.traces, strict=True):
            rows = pd.DataFrame(trial["rows"])
            if trial["experiment"] != "cache size":  # the hosted cache has no size to choose
                rows["cost_usd"] = project(trace, PRICED_AS)["cost_usd"]
            parts.append(
                pd.DataFrame(
                    {
                        "experiment": trial["experiment"],
                        "variant": trial["variant"],
                        **rows,
                        "replayed": trial["replayed"],
                    }
                )
            )
        return pd.concat(parts, ignore_index=True).assign(cost_model=PRICED_AS, cost_origin="simulated")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per layout, over the requests after its first, which is always cold."""
        later = self.trials[(self.trials["request"] > 0) & (self.trials["experiment"] != "cache size")]
        layouts = later.groupby(["experiment", "variant"], sort=False)
        frame = pd.DataFrame(
            {"experiment": name, "variant": variant, **_summarise(rows)} for (name, variant), rows in layouts
        )
        return frame.assign(**self._labels, cost_model=PRICED_AS, cost_origin="simulated")

    def figures(self) -> dict[str, Figure]:
        requests = self.trials[self.trials["kind"] == "request"]
        drawings = {
            "layouts": (plots.layouts, self.summary[~self.summary["experiment"].isin(["edit", "conversation"])]),
            "edit_depth": (plots.edit_depth, requests[(requests["experiment"] == "edit") & (requests["request"] > 0)]),
            "conversation": (plots.requests, requests[requests["experiment"] == "conversation"]),
            "cache_size": (plots.cache_size, requests[requests["experiment"] == "cache size"]),
        }
        return {name: drawn(draw, frame) for name, (draw, frame) in drawings.items() if len(frame)}

    def report(self) -> Report:
        summary, trials = self.summary, self.trials
        table = pd.DataFrame(
            {
                "Layout": summary["experiment"] + ": " + summary["variant"],
                "Tokens": summary["prompt_tokens"].map("{:,.0f}".format),
                "Shared": summary["shared"].map("{:.0%}".format),
                "Reused": summary["reused"].map("{:.0%}".format),
                "Cold ms": (1000 * summary["cold_seconds"]).map("{:,.0f}".format),
                "Warm ms": (1000 * summary["warm_seconds"]).map("{:,.0f}".format),
                "Speed-up": summary["speedup"].map("{:.1f}x".format, na_action="ignore"),
                "Claude, per 1,000 (simulated)": (1000 * summary["cost_usd"]).map("${:.2f}".format),
            }
        )
        checked = trials[trials["kind"] == "request"].dropna(subset=["max_logit_difference"])
        failed = len(checked) - int(checked["matches_cold"].sum())
        findings = [
            f"Warm logits are within {checked['max_logit_difference'].max():.2g} of cold "
            "ones, and the top token agrees on "
            f"{checked['same_top_token'].sum()} of {len(checked)} requests. "
            + (
                f"{failed} exceed what rounding explains, so they have no speed-up."
                if failed
                else "Rounding explains that."
            )
        ]
        for row in trials.to_dict("records"):
            if row["kind"] == UNRELATED:
                speed = row["cold_seconds"] / row["warm_seconds"]
                noisy = (
                    ""
                    if 0.8 <= speed <= 1.25
                    else " It should be 1, so THESE TIMINGS ARE UNRELIABLE: the machine was busy."
                )
                findings.append(
                    f"Control: an unrelated prompt reuses {row['reused']:.0f} tokens, at "
                    f"{speed:.2f} times the cold speed.{noisy}"
                )
            elif row["kind"] == WRONG_PREFIX:
                verdict = (
                    "is NOT caught, so the check is too weak for this model" if row["matches_cold"] else "is caught"
                )
                findings.append(
                    f"Control: a wrong prefix moves a logit by {row['max_logit_difference']:.1f} and {verdict}."
                )
        notes = [
            *self.manifest["notes"],
            *self._old_timings(),
            f"Claude's cost is simulated on {PRICED_AS}, for input alone, with estimated tokens.",
        ]
        sections = [
            Section(
                "Layouts",
                "Means over the requests after the first. Times are to the first token.",
                ["layouts", "conversation"],
                table,
            ),
            Section(
                "Edits and cache size",
                "Everything after an edit is recomputed. A cache that is too small evicts prefixes before they recur.",
                ["edit_depth", "cache_size"],
            ),
        ]
        subtitle = (
            f"{caption(self.manifest['model'])}: {self.manifest['settings']['docs']} "
            f"documents from {self.manifest['data']}."
        )
        return Report("What does the cache really reuse?", subtitle, findings, notes, sections)


def _summarise(rows: pd.DataFrame) -> dict[str, Any]:
    means = rows[["prompt_tokens", "cold_seconds", "warm_seconds", "cost_usd"]].mean(skipna=False)
    speedup = means["cold_seconds"] / means["warm_seconds"] if rows["matches_cold"].all() else float("nan")
    return {
        **means,
        **{name: rows[name].mean() / means["prompt_tokens"] for name in ("shared", "reused")},
        "speedup": speedup,
    }
