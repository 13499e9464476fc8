"""Put a comparison into words, claiming no more than its intervals allow."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctxlab.experiments.models import caption
from ctxlab.experiments.report import Report, Section
from ctxlab.runs.outcomes import UNSCORED, failure_warnings, outcome_table

if TYPE_CHECKING:
    from ctxlab.experiments.compare.result import CompareResult

Shown = Mapping[str, tuple[str, Callable[[float], str]]]  # heading -> column, format
_PERCENT, _NUMBER, _WHOLE = "{:.0%}".format, "{:.1f}".format, "{:,.0f}".format


def _per_thousand(usd: float) -> str:
    return f"${1000 * usd:,.2f}"


_HEADLINE: Shown = {
    "Scored": ("scored", _WHOLE),
    "F1": ("f1", "{:.2f}".format),
    "Attention on gold": ("gold_attention", "{:.1%}".format),
    "Calls": ("calls", _NUMBER),
    "Cache hits": ("cache_hit_rate", _PERCENT),
    "Per 1,000 questions": ("cost_usd", _per_thousand),
    "Per 1,000 right answers": ("cost_per_correct_usd", _per_thousand),
}
_EVIDENCE: Shown = {
    "Recall, retrieved": ("recall_retrieved", _PERCENT),
    "Recall, in context": ("recall_in_context", _PERCENT),
    "Documents": ("documents", _NUMBER),
    "Of which unused": ("unused_documents", _NUMBER),
    "Faithful": ("faithful", _PERCENT),
    "Abstains, unanswerable": ("abstention", _PERCENT),
    "Abstains, answerable": ("wrongly_abstained", _PERCENT),
    "Malformed calls": ("malformed_calls", _WHOLE),
}
_COST: Shown = {
    "Peak context, mean": ("peak_context", _WHOLE),
    "Cache hits": ("cache_hit_rate", _PERCENT),
    "p50 seconds": ("p50_seconds", _NUMBER),
    "p95 seconds": ("p95_seconds", _NUMBER),
    "Cold, per 1,000": ("cold_cost_usd", _per_thousand),
    "Warm, per 1,000": ("warm_cost_usd", _per_thousand),
}


def write_up(result: "CompareResult") -> Report:
    manifest, summary, trials = result.manifest, result.summary, result.trials
    judge = manifest.get("judge")
    headline = _table(summary, _HEADLINE)
    headline.insert(1, "Accuracy", [_accuracy(row) for row in summary.to_dict("records")])
    faithfulness = f"judged by {judge['model']}" if judge else "a word-overlap check of the reply against its context"
    sections = [
        Section(
            "Accuracy and cost",
            "Brackets and bars are 95% intervals. A trial that does not fit, fails or cannot be scored is left out of "
            "accuracy; a reply that is refused, malformed or cut off before the answer, or a loop that "
            "hits its step cap, counts as wrong.",
            ["accuracy_against_cost", "causes"],
            headline,
        ),
        Section(
            "How the trials ended", "Every trial, by outcome.", table=outcome_table(trials, "strategy").reset_index()
        ),
        Section(
            "Evidence",
            "Recall is of the gold documents: among all that any search returned, and "
            "in the answering call. A document "
            f"is unused if it is not gold, not cited and does not hold the reply. Faithfulness is {faithfulness}. "
            "Attention is from the reply's tokens, over all layers and heads, where a gold document was in the prompt.",
            ["gold_attention"],
            _table(summary, _EVIDENCE),
        ),
        Section(
            "Cache, latency and break-even",
            "Each strategy starts with an empty cache. A question is cold if its first "
            "call reads nothing from the cache "
            "it is priced under. Latency is the sum of a question's calls. The break-even is simulated on this corpus, "
            "for a JIT loop that wastes no step and a model that does not think.",
            ["break_even"],
            _table(summary, _COST),
        ),
    ]
    subtitle = (
        f"{caption(manifest['model'])}: {trials['question_id'].nunique()} questions from {manifest['data']}, "
        f"{manifest['settings']['documents']:,} documents, scorer: {result.scorer_name}."
    )
    findings = [_finding(row) for row in result.differences.to_dict("records")]
    findings = findings or [f"{row['strategy']}: accuracy {_accuracy(row)}." for row in summary.to_dict("records")]
    return Report("Which strategy wins?", subtitle, findings, _notes(result), sections)


def _finding(row: Mapping[Any, Any]) -> str:
    gap = (
        f"{100 * row['accuracy']:+.0f} points ({100 * row['low']:+.0f} to "
        f"{100 * row['high']:+.0f}; {row['n']} questions)"
    )
    if row["detectable"]:
        verdict = f"{'more' if row['accuracy'] > 0 else 'less'} accurate, {gap}."
    else:
        needed = row["questions_needed"]
        settle = f" About {needed:,.0f} questions would settle a gap of that size." if math.isfinite(needed) else ""
        verdict = f"no detectable difference, {gap}.{settle}"
    return f"{row['strategy']} against {row['against']}: {verdict}"


def _notes(result: "CompareResult") -> list[str]:
    manifest, trials = result.manifest, result.trials
    priced_as, judge = manifest["pricing"]["model"], manifest.get("judge")
    notes = [*filter(None, [manifest.get("stopped")]), *manifest["notes"]]
    if trials["cost_usd"].isna().any():
        notes.append(f"Some costs on {priced_as} are unknown, and are left blank.")
    if not result.is_billed:
        notes.append(
            f"Costs are simulated: these calls priced on {priced_as}, with estimated tokens and no thinking. Accuracy, "
            "attention, cache hits and latency are this model's own, and say nothing direct about Claude's."
        )
    if result.is_billed and manifest.get("spent_usd"):
        tier = " at batch prices" * bool(manifest["pricing"].get("batch"))
        notes.append(
            f"The last invocation used ${manifest['spent_usd']:.4f} of its budget{tier}, counting trials that did not "
            "finish, and broken calls at their worst case."
        )
    advice = {
        "does_not_fit": "do not fit the window; fit_window=True (--fit-window) compares every arm on a part that does",
        "error": "failed, and will be tried again on a rerun",
        "not_scorable": "have a long-form answer or none, and are not scorable; "
        "long-form answers need judge= (--judge)",
    }
    for ended in UNSCORED:
        if len(arms := trials.loc[trials["outcome"] == ended, "strategy"]):
            notes.append(f"{len(arms)} trials ({', '.join(arms.unique())}) {advice[ended]}.")
    notes += failure_warnings(trials[trials["outcome"] != "does_not_fit"], "strategy")
    asked = trials.groupby("strategy")["question_id"].nunique()
    if asked.get("gold-only", asked.max()) < asked.max():
        notes.append("gold-only runs only on questions that name gold documents; read it by its paired difference.")
    if judge:
        bill = f", for a further ${judge['cost_usd']:.4f}" if judge["cost_usd"] else ""
        if unread := sum(verdict is None for given in judge["verdicts"].values() for verdict in given.values()):
            notes.append(f"{unread} of the judge's verdicts failed or could not be read, and are left out.")
        notes.append(f"Faithfulness and long-form answers are model-judged, by {judge['model']}{bill}.")
    return notes


def _accuracy(row: Mapping[Any, Any]) -> str:
    return f"{row['accuracy']:.0%} [{100 * row['low']:.0f}, {100 * row['high']:.0f}]" if row["scored"] else "not scored"


def _table(summary: pd.DataFrame, shown: Shown) -> pd.DataFrame:
    columns = {heading: summary[name].map(style, na_action="ignore") for heading, (name, style) in shown.items()}
    return pd.DataFrame({"Strategy": summary["strategy"], **columns}).dropna(axis=1, how="all")
