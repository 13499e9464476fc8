"""Put a dilution sweep into words, claiming no more than its intervals allow."""

from typing import TYPE_CHECKING

import pandas as pd

from ctxlab.experiments.models import caption
from ctxlab.experiments.report import Report, Section
from ctxlab.experiments.sweep import CLOSED_BOOK, GOLD_ONLY, SWEEP, bracketed
from ctxlab.runs.outcomes import failure_warnings, outcome_table

if TYPE_CHECKING:
    from ctxlab.experiments.dilution.result import DilutionResult


def write_up(result: "DilutionResult") -> Report:
    manifest, summary = result.manifest, result.summary
    is_sweep = result.trials["condition"] == SWEEP
    trials = result.trials.assign(
        arm=("k = " + result.trials["k"].astype(str)).where(is_sweep, result.trials["condition"])
    )
    sweep = trials[is_sweep]
    findings = _findings(summary) if len(summary) else ["No question was answered at every k."]
    controls = trials[~is_sweep].groupby("condition")["correct"].mean().dropna()
    if CLOSED_BOOK in controls and GOLD_ONLY in controls:
        findings.append(
            f"Controls: {controls[CLOSED_BOOK]:.0%} closed-book, {controls[GOLD_ONLY]:.0%} with the evidence alone."
        )
    table = {
        "k": summary["k"],
        "Tokens": summary["prompt_tokens"].astype(float).round().astype(int),
        "Questions": summary["n"],
        "Recall, %": bracketed(summary, "recall", "recall_low", "recall_high"),
        "Accuracy, %": bracketed(summary, "accuracy", "low", "high"),
        "Change, points": bracketed(summary, "change", "change_low", "change_high", "+.0f"),
    }
    sections = [
        Section(
            "What more passages do",
            "Every question is asked at every k, with the first k passages of one ranking. Recall is the share of its "
            "evidence among them. Brackets are 95% intervals; the changes are from the smallest k, paired by question.",
            list(result.figures()),
            pd.DataFrame(table),
        ),
        Section(
            "How the trials ended",
            "A reply that is ambiguous, or cut off before the answer, is wrong. A prompt that does not fit and a "
            "failed call are not scored.",
            table=outcome_table(trials, "arm").reset_index(),
        ),
    ]
    subtitle = (
        f"{caption(manifest['model'])}: {sweep['question_id'].nunique()} questions from {manifest['data']}, "
        f"{manifest['settings']['passages']:,} passages, scorer: {result.scorer_name}."
    )
    return Report("Dilution", subtitle, findings, [*result.run_notes(), *_notes(sweep, summary)], sections)


def _findings(summary: pd.DataFrame) -> list[str]:
    first, last = summary.iloc[0], summary.iloc[-1]
    changes = summary.dropna(subset=["change"])
    found = changes[(changes["change_low"] > 0) | (changes["change_high"] < 0)]
    if (summary["accuracy"] == 1).all():
        verdict = "too easy: every answer is right, so dilution cannot show."
    elif (summary["accuracy"] == 0).all():
        verdict = "too hard: no answer is right at any k, so dilution cannot show."
    elif changes.empty:
        verdict = "too few ks or scored questions to compare."
    elif found.empty:
        verdict = (
            f"no detectable effect of k. Changes from k = {first['k']} of {100 * changes['change_low'].min():+.0f} to "
            f"{100 * changes['change_high'].max():+.0f} points are not ruled out."
        )
    else:
        shown = bracketed(found, "change", "change_low", "change_high", "+.0f")
        parts = "; ".join(f"{change} points at k = {k}" for change, k in zip(shown, found["k"], strict=True))
        verdict = f"compared with k = {first['k']}, {parts}." + " No detectable change elsewhere." * (
            len(found) < len(changes)
        )
    recall = f"Recall: {first['recall']:.0%} at k = {first['k']}"
    return [recall + f", {last['recall']:.0%} at k = {last['k']}" * (len(summary) > 1) + ".", f"Accuracy: {verdict}"]


def _notes(sweep: pd.DataFrame, summary: pd.DataFrame) -> list[str]:
    notes, unfit = [], sweep[sweep["outcome"] == "does_not_fit"]
    if len(dropped := sorted(set(unfit["k"]) - set(summary["k"]))):
        notes.append(
            f"Most prompts do not fit the window from k = {dropped[0]} on, so those ks are left out. Nothing was cut; "
            "shorten the passages with chunk_chars (--chunk-chars)."
        )
    if questions := unfit.loc[unfit["k"].isin(summary["k"]), "question_id"].nunique():
        notes.append(f"{questions} questions do not fit the window at some k and are left out at every k.")
    if questions := sweep.loc[sweep["outcome"] == "not_scorable", "question_id"].nunique():
        notes.append(f"{questions} questions have long-form answers, which count for recall but not for accuracy.")
    if questions := sweep.loc[sweep["padding"] > 0, "question_id"].nunique():
        notes.append(f"For {questions} questions the retriever found fewer than k, and random passages fill the rest.")
    fitting = sweep[sweep["outcome"] != "does_not_fit"]
    return [*notes, *(failure_warnings(fitting, "arm") if len(fitting) else ())]
