"""Put a sweep of length against depth into words, claiming no more than its intervals allow."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from ctxlab.experiments.models import caption
from ctxlab.experiments.report import Report, Section
from ctxlab.experiments.rot.design import NEEDLE_ONLY, NO_NEEDLE
from ctxlab.experiments.rot.effective import KEPT
from ctxlab.experiments.sweep import SWEEP, bracketed
from ctxlab.plots.rot import ARM, arm_names
from ctxlab.runs.outcomes import failure_warnings, outcome_table

if TYPE_CHECKING:
    from ctxlab.experiments.rot.result import RotResult

_LENGTH_MISS, _DEPTH_MISS = 0.1, 0.1  # how far a target may be missed without a note
_RECITED = 0.02


def write_up(result: "RotResult") -> Report:
    manifest, summary, trials = result.manifest, result.summary, result.trials
    settings, sweep = manifest["settings"], trials[trials["condition"] == SWEEP]
    effective = result.effective_length
    findings = [
        f"{name}: {_finding(row, summary, result.controls)}"
        for name, row in zip(arm_names(effective), effective.to_dict("records"), strict=True)
    ]
    by_length = sweep.assign(arm=sweep["length"].map("{:,} tokens".format))
    fitting = by_length[by_length["outcome"] != "does_not_fit"]
    notes = [*result.run_notes(), *_notes(result, sweep), *(failure_warnings(fitting, "arm") if len(fitting) else ())]
    outcomes = outcome_table(by_length.assign(arm=arm_names(sweep) + ", " + by_length["arm"]), "arm").reset_index()
    sections = [
        Section(
            "What length does to the answer",
            "Every item is asked at every length and depth. Brackets are 95% intervals, which allow for the questions "
            "that share an item or a haystack. The axes show the lengths and depths really achieved.",
            ["heat_map", *(["accuracy"] if len(summary) else []), *(["logprob"] * bool(summary["logprob"].count()))],
            _table(summary),
        ),
        Section(
            "How the trials ended",
            "A reply that also names a rival or a near miss, or is cut off before the answer, is wrong. A prompt that "
            "does not fit and a failed call are not scored.",
            table=outcomes,
        ),
    ]
    if summary["needle_attention"].count():
        looked = Section(
            "Where the model looks",
            "The question's attention on the needle, averaged over all layers and heads. Its share falls with length "
            "even if attention is spread evenly, so the second figure divides by the even share. A local model's "
            "attention says nothing direct about Claude's.",
            ["attention", "attention_per_token"],
        )
        sections.insert(1, looked)
    subtitle = (
        f"{caption(manifest['model'])}: {settings['items']} generated items for each kind of needle, "
        f"{min(settings['together'], settings['items'])} to a haystack, at {len(settings['depths'])} depths in "
        f"{manifest['data']}, scorer: {result.scorer_name}."
    )
    return Report("Context rot", subtitle, findings, notes, sections)


def _finding(arm: dict[Any, Any], summary: pd.DataFrame, controls: pd.DataFrame) -> str:
    rows = summary[(summary[ARM] == [arm[name] for name in ARM]).all(axis=1)]
    first, last = rows.iloc[0], rows.iloc[-1]
    start = f"{first['accuracy']:.0%} at {first['length']:,} tokens"
    if arm["verdict"] == "too hard":
        verdict = f"too hard: {start} is too near guessing to have an effective length."
    elif arm["verdict"] == "one length":
        verdict = f"{start}; an effective length needs a second length."
    elif arm["verdict"] == "too easy":
        verdict = f"too easy: every answer is right up to {last['length']:,} tokens, so rot cannot show."
    else:
        change = "{:+.0f} points, {:+.0f} to {:+.0f}".format(*100 * last[["change", "change_low", "change_high"]])
        verdict = f"from {start} to {last['accuracy']:.0%} at {last['length']:,} ({change}). "
        if arm["verdict"] == "no detectable fall":
            verdict += f"No detectable fall below {KEPT:.0%} of the short-context score. "
        bounds = [f"{word} {arm[key]:,}" for key, word in (("at_least", "at least"), ("below", "under")) if arm[key]]
        shown = f"shown to be {' and '.join(bounds)}" if bounds else "too few items to bound it"
        verdict += f"Effective length: {arm['tokens']:,}{' or more' * bool(arm['tokens'] == last['length'])} ({shown})."
    scores = controls[controls["needle"] == arm["needle"]].set_index("condition")["accuracy"].dropna()
    if NEEDLE_ONLY in scores and NO_NEEDLE in scores:
        verdict += f" Controls: {scores[NEEDLE_ONLY]:.0%} with the needle alone, {scores[NO_NEEDLE]:.0%} with none."
    return verdict


def _notes(result: "RotResult", sweep: pd.DataFrame) -> list[str]:
    notes, cells = [], result.cells
    if (passes := sweep["filler_passes"].max()) > 1:
        shortest = sweep.loc[sweep["filler_passes"] > 1, "length"].min()
        notes.append(
            f"THE FILLER IS REPEATED from {shortest:,} tokens on, up to {passes:.1f} times, which may change how hard "
            "the task is. Give more text."
        )
    if len(unfit := sweep.loc[sweep["outcome"] == "does_not_fit", "length"]):
        notes.append(
            f"{len(unfit)} prompts, from {unfit.min():,} tokens on, do not fit the window with room for the reply. "
            "Nothing was cut; pass window= if the model really handles more."
        )
    if (miss := (cells["prompt_tokens"] / cells["length"] - 1).abs().max()) > _LENGTH_MISS:
        notes.append(f"A cell's mean length is up to {miss:.0%} from its target; see prompt_tokens.")
    if (miss := (cells["achieved_depth"] - cells["depth"]).abs().max()) > _DEPTH_MISS:
        notes.append(f"A cell's mean depth is up to {miss:.2f} from its target; see achieved_depth.")
    if (recited := result.summary["recited"].max()) >= _RECITED:
        notes.append(
            f"The model recites needles that it was not asked about, which alone would score up to {recited:.0%}; "
            "see recited. With together=1 there is no other item to recite."
        )
    if result.is_billed:
        notes.append("Lengths are the service's own counts. Depths are estimated from the text.")
    return notes


def _table(summary: pd.DataFrame) -> pd.DataFrame:
    table = {
        "Needle": arm_names(summary),
        "Length": summary["length"],
        "Achieved": summary["prompt_tokens"].astype(float).round().astype(int),
        "Items": summary["n"],
        "Accuracy, %": bracketed(summary, "accuracy", "low", "high"),
        "Change, points": bracketed(summary, "change", "change_low", "change_high", "+.0f"),
    }
    return pd.DataFrame(table)
