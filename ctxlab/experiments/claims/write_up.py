"""The ledger in words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ctxlab.analysis.report import Report, Section
from ctxlab.experiments.claims.rows import POINTS, TIMES
from ctxlab.experiments.claims.verdicts import INCONCLUSIVE, REFUTED, SUPPORTED, TOO_HARD
from ctxlab.plots.claims import row_name

_ENDLESS_RATIO = 200  # a bound beyond it says only that there is none yet
_ERROR_RATE = (
    "Each claim has at most a 5% chance of any wrong verdict, over all its rows and looks. Across sixteen claims, that "
    "allows about one."
)
_HOW_TO_READ = (
    "Refuted means that the interval rules out the claimed effect. Supported means that it does not, and that it "
    "excludes zero (1× for a ratio), or lies within the claimed range where the claim names one. Needs is the number "
    "of questions that would give a verdict four times in five, if the effect is as seen so far."
)


def write_up(table: pd.DataFrame, subtitle: str, notes: Sequence[str], lead: Sequence[str] = ()) -> Report:
    verdicts = verdict_table(table)
    names = list(verdicts["claim"])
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
    return Report("The claims ledger", subtitle, findings, [*notes, _ERROR_RATE], sections, lead)


def verdict_table(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.to_dict("records")
    verdicts = pd.DataFrame(
        {
            "claim": [row_name(row) for row in rows],
            "verdict": table["verdict"],
            "effect": [_effect(row) + " (simulated)" * (row["origin"] == "simulated") for row in rows],
            "claimed": [_claimed(row) for row in rows],
            "n": table["n"],
            "needs": [f"{count:,}" if pd.notna(count) else "" for count in table["questions_needed"]],
        }
    )
    if table["model"].nunique() > 1:
        verdicts.insert(1, "model", [name.rpartition("/")[2] for name in table["model"]])
    return verdicts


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
