"""Put a position sweep into words, claiming no more than its intervals allow."""

from typing import TYPE_CHECKING

import pandas as pd

from ctxlab.experiments.models import caption
from ctxlab.experiments.position.design import CLOSED_BOOK, GOLD_ONLY, SWEEP
from ctxlab.experiments.report import Report, Section
from ctxlab.runs.outcomes import failure_warnings, outcome_table

if TYPE_CHECKING:
    from ctxlab.experiments.position.result import PositionResult

# measure -> its name, the factor and format in which it is shown, and the unit of a change
_SHOWN = {
    "correct": ("Accuracy", 100, ".1f", "%", "points"),
    "logprob": ("Answer log-probability", 1, ".2f", "", "nats"),
    "gold_attention": ("Attention on the gold passage", 100, ".1f", "%", "points"),
}
_FIGURES = {"accuracy": "correct", "logprob": "logprob"}


def write_up(result: "PositionResult") -> Report:
    manifest, summary, trials = result.manifest, result.summary, result.trials
    settings = manifest["settings"]
    trials = trials.assign(arm=_arm_names(trials))
    sweep = trials[trials["condition"] == SWEEP]
    findings = [_finding(rows, str(measure), result.middle) for measure, rows in summary.groupby("measure", sort=False)]
    findings = findings or ["No question was answered at every position."]
    if len(result.attention):
        first = result.attention.query("block == '(first token)'")["mass"].mean()
        findings.append(f"The first token takes {first:.0%} of the question's attention; it is counted apart.")
    notes = [*result.run_notes(), *failure_warnings(sweep, "arm")]
    if unfit := sweep.query("outcome == 'does_not_fit'")["question_id"].nunique():
        notes.append(f"{unfit} questions do not fit the window and are left out at every position. Nothing was cut.")
    if long_form := sweep.query("outcome == 'not_scorable'")["question_id"].nunique():
        notes.append(f"{long_form} questions have long-form answers, which word matching cannot score for accuracy.")
    if failed := sweep.query("outcome == 'error'")["question_id"].nunique():
        notes.append(f"{failed} questions had a failed call and are left out at every position.")
    if not result.is_billed and len(costs := sweep.loc[sweep["outcome"] != "does_not_fit", "cost_usd"]):
        priced_as = sweep["cost_model"].iloc[0]
        notes.append(f"Simulated on {priced_as}, 1,000 such prompts would cost about ${1000 * costs.mean():,.2f}.")
    sections = [
        Section(
            "What position does to the answer",
            f"Every question is asked at every position, among the same distractors. Brackets are 95% intervals. The "
            "bars in the figures are the paired intervals of the change from position "
            f"{result.middle}, widened for the "
            "number of positions: a bar that crosses the grey line shows no detectable change. The log-probability is "
            "that of the gold answer as the start of the reply.",
            [name for name, measure in _FIGURES.items() if measure in set(summary["measure"])],
            _table(summary),
        ),
        Section(
            "How the trials ended",
            "A reply that is ambiguous, or cut off before the answer, is wrong. A prompt "
            "that does not fit and a failed call are not scored.",
            table=outcome_table(trials, "arm").reset_index(),
        ),
    ]
    if len(result.attention):
        looked = Section(
            "Where the model looks",
            "Attention from the question's tokens, averaged over all layers and heads. A value of 1 is what a passage "
            "would get if attention were spread evenly. This average mostly shows position, not relevance, and a local "
            "model's attention says nothing direct about Claude's.",
            ["attention_by_slot", "attention_shares", "gold_against_slot", "layer_against_slot"],
        )
        sections.insert(1, looked)
    subtitle = (
        f"{caption(manifest['model'])}: {sweep['question_id'].nunique()} questions from {manifest['data']}, "
        f"{settings['docs']} documents, about {sweep['prompt_tokens'].mean():,.0f} tokens a prompt, "
        f"scorer: {result.scorer_name}."
    )
    return Report("Lost in the middle?", subtitle, findings, notes, sections)


def _finding(rows: pd.DataFrame, measure: str, middle: int) -> str:
    name, factor, style, _, unit = _SHOWN[measure]
    sweep = rows[rows["condition"] == SWEEP]
    changes = sweep.dropna(subset=["change_low"])
    found = changes[(changes["change_low"] > 0) | (changes["change_high"] < 0)]
    if measure == "correct" and (sweep["value"] == 1).all():
        verdict = "too easy: every answer is right, so position cannot show."
    elif measure == "correct" and (sweep["value"] == 0).all():
        verdict = "too hard: no answer is right at any position, so position cannot show."
    elif changes.empty:
        verdict = "too few positions or questions to compare."
    elif found.empty:
        low, high = factor * changes["change_low"].min(), factor * changes["change_high"].max()
        verdict = (
            f"no detectable effect of position. Changes from position {middle} of {low:+{style}} to {high:+{style}} "
            f"{unit} are not ruled out."
        )
    else:
        parts = [
            f"{factor * change:+{style}} {unit} at position {at} ({factor * low:+{style}} to {factor * high:+{style}})"
            for at, change, low, high in found[["position", "change", "change_low", "change_high"]].to_numpy()
        ]
        others = " No detectable change elsewhere." if len(found) < len(changes) else ""
        verdict = f"compared with position {middle}, {'; '.join(parts)}.{others}"
    controls = rows.set_index("condition")["value"]
    if measure == "correct" and GOLD_ONLY in controls and CLOSED_BOOK in controls:
        closed, gold = controls[CLOSED_BOOK], controls[GOLD_ONLY]
        verdict += f" Controls: {closed:.0%} closed-book, {gold:.0%} with the gold passage alone."
    return f"{name}: {verdict}"


def _arm_names(frame: pd.DataFrame) -> pd.Series:
    return ("gold at " + frame["position"].astype(str)).where(frame["condition"] == SWEEP, frame["condition"])


def _table(summary: pd.DataFrame) -> pd.DataFrame:
    table: dict[str, dict[str, object]] = {}
    for arm, row in zip(_arm_names(summary), summary.to_dict("records"), strict=True):
        name, factor, style, sign, _ = _SHOWN[row["measure"]]
        value, low, high = (f"{factor * row[key]:{style}}" for key in ("value", "low", "high"))
        interval = f" [{low}, {high}]" if pd.notna(row["low"]) else ""
        table.setdefault(arm, {"Prompt": arm, "Questions": row["n"]})[name] = f"{value}{sign}{interval}"
    return pd.DataFrame(table.values())
