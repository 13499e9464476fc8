"""The ledger in words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ctxlab.experiments.claims.rows import POINTS, TIMES
from ctxlab.experiments.claims.verdicts import INCONCLUSIVE, REFUTED, SUPPORTED, TOO_HARD
from ctxlab.experiments.report import Report, Section
from ctxlab.plots.claims import row_name
from ctxlab.runs.stats import ALPHA

_ENDLESS_RATIO = 200  # a bound beyond it says only that there is none yet
_HOW_TO_READ = (
    "Refuted means that the interval rules out the claimed effect. Supported means that it does not, and that it rules "
    "out no effect, or lies within the claimed range where the claim names one. Needs is the number of questions that "
    "would give a verdict four times in five, if the effect is as seen so far."
)


def write_up(table: pd.DataFrame, subtitle: str, notes: Sequence[str]) -> Report:
    rows = table.to_dict("records")
    names = [row_name(row) for row in rows]
    verdicts = pd.DataFrame(
        {
            "claim": names,
            "verdict": table["verdict"],
            "effect": [_effect(row) + " (simulated)" * (row["origin"] == "simulated") for row in rows],
            "claimed": [_claimed(row) for row in rows],
            "n": table["n"],
            "needs": [f"{count:,}" if pd.notna(count) else "" for count in table["questions_needed"]],
        }
    )
    if table["model"].nunique() > 1:
        verdicts.insert(1, "model", [name.rpartition("/")[2] for name in table["model"]])
    counts = table["verdict"].value_counts()
    tally = ", ".join(f"{counts[v]} {v}" for v in (SUPPORTED, REFUTED, INCONCLUSIVE, TOO_HARD) if v in counts)
    reasons: dict[str, list[str]] = {}
    for name, why in zip(names, table["why"], strict=True):
        reasons.setdefault(why, []).append(name)
    findings = [f"Verdicts: {tally}.", *(f"{', '.join(named)}: {why}" for why, named in reasons.items() if why)]
    details = table[["says", "setting", "arms", "contexts"]].assign(
        control=table["control"].map("{:.0%}".format, "ignore")
    )
    details.insert(0, "claim", names)
    sections = [
        Section("Verdicts", _HOW_TO_READ, ["claims"], verdicts),
        Section("What was measured", "Each arm's own value, and the accuracy of the weakest control.", (), details),
    ]
    return Report("The claims ledger", subtitle, findings, notes, sections)


def run_notes(manifest: Mapping[str, Any], trials: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    notes = [*([manifest["stopped"]] if "stopped" in manifest else []), *manifest["notes"]]
    notes.append(
        f"Intervals are widened for all {manifest['family']} tests of the ledger, run or not, so the chance of any "
        f"wrong verdict on one model is at most about {ALPHA:.0%}."
    )
    for ending, advice in (("error", "failed; run it again to retry them"), ("does_not_fit", "did not fit the window")):
        lost = trials[(trials["outcome"] == ending) & trials["correct"].isna()]
        if len(lost):
            notes.append(f"{', '.join(lost['claim'].unique())}: {len(lost)} trials are left out, as they {advice}.")
    if manifest["model"]["kind"] == "local":
        notes.append("A verdict holds for its model and setting. Small models are not frontier models.")
    if manifest["model"]["kind"] == "hosted" and manifest.get("spent_usd"):
        notes.append(f"This run spent ${manifest['spent_usd']:,.4f} by reported usage.")
    if manifest["model"]["kind"] == "scripted":
        notes.append("The model's replies were scripted, so these verdicts say nothing about any real model.")
    elif (table["origin"] == "simulated").any():
        notes.append(f"Simulated rows rest on the prices and cache rules of {manifest['pricing']['model']}.")
    return notes


def _effect(row: Mapping[Any, Any]) -> str:
    if math.isnan(row["effect"]):
        return "–"
    style = {TIMES: ".2f", POINTS: "+.0f"}.get(row["unit"], ".0f")
    value, low, high = (format(row[key], style).replace("inf", "∞") for key in ("effect", "low", "high"))
    high = f"over {_ENDLESS_RATIO}" if _ENDLESS_RATIO < row["high"] < math.inf else high
    return f"{value}{_unit(row)} [{low}, {high}]"


def _claimed(row: Mapping[Any, Any]) -> str:
    if math.isnan(row["largest"]):
        return f"≥ {row['smallest']:g}{_unit(row)}"
    if math.isnan(row["smallest"]):
        return f"≤ {row['largest']:g}{_unit(row)}"
    return f"{row['smallest']:.3g} to {row['largest']:.3g}{_unit(row)}"


def _unit(row: Mapping[Any, Any]) -> str:
    return f" {POINTS}" if row["unit"] == POINTS else str(row["unit"])
