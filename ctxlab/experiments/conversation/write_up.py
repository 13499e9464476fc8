"""Put the experiment on long conversations into words, claiming no more than its intervals allow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctxlab.experiments.models import caption
from ctxlab.experiments.report import Report, Section

if TYPE_CHECKING:
    from ctxlab.experiments.conversation.result import ConversationResult

_PERCENT, _NUMBER, _WHOLE, _USD = "{:.0%}".format, "{:.1f}".format, "{:,.0f}".format, "${:,.4f}".format
_HEADLINE = {
    "Turns that fit": ("turns_that_fit", _PERCENT),
    "Peak context": ("peak_context", _WHOLE),
    "Edits": ("edits", _NUMBER),
    "Cache hits": ("cache_hit_rate", _PERCENT),
    "Cost": ("cost_usd", _USD),
}
_COST = {
    "Mean context": ("mean_context", _WHOLE),
    "Model calls": ("calls", _NUMBER),
    "Summaries": ("summaries", _NUMBER),
    "Cut off": ("summaries_cut_off", _NUMBER),
    "Rejected": ("summaries_rejected", _NUMBER),
    "Tokens rewritten": ("rewritten_tokens", _WHOLE),
    "Cache hits, as priced": ("billed_hit_rate", _PERCENT),
    "Cost": ("cost_usd", _USD),
    "Of which side calls": ("side_cost_usd", _USD),
}


def write_up(result: "ConversationResult") -> Report:
    manifest, settings, title = result.manifest, result.manifest["settings"], "Which policy keeps the facts?"
    subtitle = (
        f"{caption(manifest['model'])}: {result.trials['conversation'].nunique()} generated conversations of "
        f"{settings['turns']} turns, a window of {settings['window']:,} tokens, scorer: {result.scorer_name}."
    )
    if result.probes.empty:
        return Report(
            title, subtitle, [], _notes(result), [Section("Context", "No conversation finished.", ["context"])]
        )
    summary = result.summary
    headline = _table(summary, _HEADLINE)
    headline.insert(1, "Recall", [_rate(row, "recall") for row in summary.to_dict("records")])
    headline.insert(2, "Stale", [f"{row.stale} of {row.corrections_answered}" for row in summary.itertuples()])
    sections = [
        Section(
            "Recall and cost",
            "Brackets and bars are 95% intervals, which allow for the probes of one conversation being alike. A probe "
            "that did not fit counts as not recalled. A stale answer gives the value from before a correction. Edits "
            "and costs are per conversation, and costs include summaries.",
            ["recall_by_age", "recall_against_cost"],
            headline,
        ),
        Section(
            "Where the facts were lost",
            "A fact is present if the answering call shows its value beside the right depot. Survival follows each "
            "fact through the edits between its statement and its probe, whatever the reader makes of it.",
            ["losses", "survival"],
            result.losses.reset_index(),
        ),
        Section(
            "Context and cache",
            "The figure shows the first conversation. Each turn's total is the model's own count, shared out among the "
            "blocks by estimate. An edit rewrites the cache from the first changed block on. Side calls are those of a "
            "summariser or a subagent; the server's own summaries are in the cost but cannot be told apart.",
            ["context"],
            _table(summary, _COST),
        ),
    ]
    findings = [_finding(row) for row in result.differences.to_dict("records")]
    findings = findings or [f"{row['policy']}: recall {_rate(row, 'recall')}." for row in summary.to_dict("records")]
    return Report(title, subtitle, findings, _notes(result), sections)


def _finding(row: Mapping[Any, Any]) -> str:
    if not row["n"]:
        return f"{row['policy']} against {row['against']}: no conversation in common yet."
    gap = f"{100 * row['recall']:+.0f} points ({100 * row['low']:+.0f} to {100 * row['high']:+.0f}; {row['n']} probes)"
    verdict = f"recalls {'more' if row['recall'] > 0 else 'less'}" if row["detectable"] else "no detectable difference"
    return f"{row['policy']} against {row['against']}: {verdict}, {gap}."


def _notes(result: "ConversationResult") -> list[str]:
    manifest, trials, settings = result.manifest, result.trials, result.manifest["settings"]
    priced_as, summariser = manifest["pricing"]["model"], manifest["summariser"]
    notes = [*filter(None, [manifest.get("stopped")]), *manifest["notes"]]
    misfits, failed = (trials[trials["outcome"] == ended] for ended in ("does_not_fit", "error"))
    if len(misfits):
        counts = ", ".join(f"{name} {count}" for name, count in misfits.groupby("policy", sort=False).size().items())
        notes.append(f"Some turns did not fit the window ({counts}). They cost nothing, so those policies look cheap.")
    elif not trials["edits"].any():
        notes.append("No conversation outgrew the window and no policy made an edit. Use more turns.")
    if count := len(failed.groupby(["policy", "conversation"])):
        notes.append(f"A call failed in {count} of the trials. They are left out, and will be tried again on a rerun.")
    if trials["conversation"].nunique() == 1:
        notes.append("With one conversation the intervals treat its probes as independent, and may be too narrow.")
    if not settings["every_turn"]:
        priced = "cost nothing" if result.is_billed else "are priced as calls"
        notes.append(
            f"Turns that ask nothing got a scripted acknowledgement, and {priced}. A memory arm also got the model on "
            "each turn that states a fact. every_turn=True (--every-turn) calls it on all."
        )
    if summariser:
        billed = " Its calls are at their billed cost." if summariser["kind"] == "hosted" else ""
        notes.append(f"Summaries are by {summariser['name']}.{billed}")
    if trials["cost_usd"].isna().any():
        notes.append(f"Some costs on {priced_as} are unknown, and are left blank.")
    if not result.is_billed:
        notes.append(
            f"Costs are simulated: these calls priced on {priced_as}, 5 seconds apart, with estimated tokens and no "
            "thinking. Recall, summaries and cache hits are this model's own, and say nothing direct about Claude's."
        )
    return notes


def _rate(row: Mapping[Any, Any], name: str) -> str:
    return f"{row[name]:.0%} [{100 * row['low']:.0f}, {100 * row['high']:.0f}]"


def _table(summary: pd.DataFrame, shown: Mapping[str, tuple[str, Any]]) -> pd.DataFrame:
    columns = {heading: summary[name].map(style, na_action="ignore") for heading, (name, style) in shown.items()}
    return pd.DataFrame({"Policy": summary["policy"], **columns})
