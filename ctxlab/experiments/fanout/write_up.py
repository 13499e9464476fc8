"""Put a fan-out experiment into words, claiming no more than its intervals allow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctxlab.experiments.models import caption
from ctxlab.experiments.report import Report, Section
from ctxlab.runs.outcomes import failure_warnings

if TYPE_CHECKING:
    from ctxlab.experiments.fanout.result import FanOutResult


def write_up(result: "FanOutResult") -> Report:
    manifest, trials = result.manifest, result.trials
    sections = [
        Section(
            "Accuracy, peak context and the total bill",
            "Brackets and bars are 95% intervals. The peak is the largest prompt of the model that answers. Tokens "
            "read and dollars cover every call, the subagents' too. Dollars are per 1,000 questions: with no cache, "
            "and with one that the questions of a set share.",
            ["fanout"],
            _headline(result.summary),
        ),
        Section(
            "Where answers were lost",
            "Dropped by a subagent: it read all the gold evidence, and did not name the answer. Split across "
            "subagents: the hops of a question fell to different subagents, and none named the answer. Subagent "
            "failed: gold evidence went unread. Present but missed: the answering call held the gold documents, or "
            "the answer from a subagent that had them.",
            table=result.causes.reset_index(),
        ),
    ]
    subtitle = (
        f"{caption(manifest['model'])}: {trials['question_id'].nunique()} questions from {manifest['data']}, "
        f"{manifest['settings']['per_subagent']} documents to a subagent, scorer: {result.scorer_name}."
    )
    findings = [*_trade(result.summary), *map(_gap, result.differences.to_dict("records"))]
    if idle := trials["without_gold"].sum():
        findings.append(
            f"Of {idle:,} conclusions drawn from no gold evidence, {trials['false_leads'].sum():,} offered something "
            "instead of saying that there was nothing."
        )
    return Report("What does fan-out buy?", subtitle, findings, _notes(result), sections)


def _headline(summary: pd.DataFrame) -> pd.DataFrame:
    def shown(column: str, style: str, scale: int = 1) -> pd.Series:
        return (scale * summary[column]).map(style.format, na_action="ignore")

    accuracy = shown("accuracy", "{:.0%}") if summary["scored"].any() else None
    if accuracy is not None:
        accuracy += shown("low", " [{:.0f}, ", 100) + shown("high", "{:.0f}]", 100)
    return pd.DataFrame(
        {
            "Documents": summary["size"],
            "Strategy": summary["strategy"],
            "Accuracy": accuracy,
            "Scored": summary["scored"],
            "Peak context": shown("orchestrator_peak", "{:,.0f}"),
            "Tokens read": shown("prompt_tokens", "{:,.0f}"),
            "Calls": shown("calls", "{:.1f}"),
            "No cache": shown("uncached_usd", "${:,.2f}", 1000),
            "Shared cache": shown("cost_usd", "${:,.2f}", 1000),
        }
    )


def _trade(summary: pd.DataFrame) -> list[str]:
    """Fan-out against one window, at the largest size at which both ran."""
    table = summary.dropna(subset=["prompt_tokens"]).set_index(["size", "strategy"])
    sizes = [size for size, name in table.index if name == "fan-out" and (size, "one-window") in table.index]
    if not sizes:
        return []
    fanned, single = (table.loc[max(sizes), name] for name in ("fan-out", "one-window"))
    return [
        f"At {max(sizes)} documents the orchestrator peaks at {fanned['orchestrator_peak']:,.0f} tokens, against "
        f"{single['orchestrator_peak']:,.0f} in one window. With its subagents it reads "
        f"{fanned['prompt_tokens'] / single['prompt_tokens']:.2f} times as many tokens."
    ]


def _gap(row: Mapping[Any, Any]) -> str:
    verdict = (
        f"{'more' if row['accuracy'] > 0 else 'less'} accurate" if row["detectable"] else "no detectable difference"
    )
    gap = f"{100 * row['accuracy']:+.0f} points ({100 * row['low']:+.0f} to {100 * row['high']:+.0f}"
    return f"fan-out against {row['against']}, {row['size']} documents: {verdict}, {gap}; {row['n']} questions)."


def _notes(result: "FanOutResult") -> list[str]:
    manifest, trials = result.manifest, result.trials
    priced_as, sets = manifest["pricing"]["model"], trials["set"].nunique()
    notes = [*filter(None, [manifest.get("stopped")]), *manifest["notes"]]
    if sets < trials["question_id"].nunique():
        notes.append(
            f"The questions share {sets} set{'s' * (sets > 1)} of documents. The intervals treat them as independent, "
            "so they leave out how results would vary with other documents or another order."
        )
    if not result.is_billed:
        notes.append(
            f"Costs are simulated: these calls priced on {priced_as}, with estimated tokens and no thinking. Accuracy "
            "and token counts are this model's own, and say nothing direct about Claude's."
        )
    if trials["cost_usd"].isna().any():
        notes.append(f"Some costs on {priced_as} are unknown, and are left blank.")
    for (name, size), misfits in trials[trials["outcome"] == "does_not_fit"].groupby(["strategy", "size"]):
        peak = misfits["orchestrator_peak"].max()
        notes.append(f"{len(misfits)} trials of {name} at {size} documents do not fit the window ({peak:,} tokens).")
    if failed := trials["failed_subagents"].sum():
        notes.append(
            f"{failed} of {trials['subagents'].sum()} subagents failed, leaving {trials['unread'].sum()} documents "
            "unread. The orchestrator was told, and those trials are scored."
        )
    if errors := (trials["outcome"] == "error").sum():
        notes.append(f"{errors} trials failed, and will be tried again on a rerun.")
    if unscorable := (trials["outcome"] == "not_scorable").sum():
        notes.append(f"{unscorable} trials have a long-form answer, which matching words cannot score; pass scorer=.")
    fitting = trials[trials["outcome"] != "does_not_fit"]
    return notes + (failure_warnings(fitting, "strategy") if len(fitting) else [])
