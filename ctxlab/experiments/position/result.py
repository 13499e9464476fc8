"""The tables, figures and findings of a position sweep, all derived from its saved trials."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctxlab.experiments.position.design import SWEEP, slot_name
from ctxlab.experiments.position.write_up import write_up
from ctxlab.experiments.report import Report
from ctxlab.experiments.sweep import SweepResult
from ctxlab.plots import position as plots
from ctxlab.plots.style import drawn, new_figure
from ctxlab.runs import stats
from ctxlab.runs.runner import Trial

MEASURES = ("correct", "logprob", "gold_attention")
_LEADING = ["question_id", "position", *MEASURES, "prompt_tokens"]


class PositionResult(SweepResult):
    @property
    def middle(self) -> int:
        """The position that the others are compared with: the one nearest the centre."""
        settings = self.manifest["settings"]
        return int(min(settings["positions"], key=lambda position: abs(position - settings["docs"] / 2 + 0.25)))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per prompt. A control has a `condition` and no `position`."""
        frame = self._table(_columns).astype({"position": "Int64", "gold_attention": float, "depth": float})
        return frame[[*_LEADING, *frame.columns.drop(_LEADING)]]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each measure at each position and control, with its 95% interval, and its paired `change` from the middle.

        Only questions that ran at every position count. The intervals of the changes are widened for their
        number (Bonferroni), so that one measure's hold together with 95% confidence.
        """
        sweep = self.trials[self.trials["condition"] == SWEEP]
        fitted = stats.by_question(
            sweep[~sweep["outcome"].isin(["does_not_fit", "error"])], "position", "prompt_tokens"
        )
        fitted = fitted.reindex(columns=self.manifest["settings"]["positions"])
        complete = self.trials[self.trials["question_id"].isin(fitted.dropna().index)]
        alpha, rows = stats.ALPHA / max(1, len(fitted.columns) - 1), []
        for measure in MEASURES:
            level, change = (stats.rate, stats.rate_difference) if measure == "correct" else (stats.mean, stats.mean)
            values = complete.set_index("question_id").astype({measure: float})
            middle = values.loc[values["position"].eq(self.middle).fillna(False), measure]
            for (condition, position), arm in values.groupby(["condition", "position"], dropna=False, sort=False):
                row = {"measure": measure, "condition": condition, "position": position, **asdict(level(arm[measure]))}
                if condition == SWEEP and position != self.middle:
                    paired = change(arm[measure] - middle, alpha)
                    row |= {"change": paired.value, "change_low": paired.low, "change_high": paired.high}
                rows.append(row)
        columns = [
            "measure",
            "condition",
            "position",
            "value",
            "low",
            "high",
            "n",
            "change",
            "change_low",
            "change_high",
        ]
        frame = pd.DataFrame(rows, columns=columns).astype({"position": "Int64"})
        return frame[frame["n"] > 0].assign(**self._labels).reset_index(drop=True)

    @cached_property
    def attention(self) -> pd.DataFrame:
        """The question's attention on each block of each prompt, as the mean over layers and heads."""
        slots = {slot_name(slot): slot for slot in range(self.manifest["settings"]["docs"])}
        rows = [
            (
                trial["question"]["id"],
                trial["position"],
                name,
                slots.get(name),
                np.mean(block["mass"]),
                block["uniform"],
            )
            for trial in self._saved
            if trial["attention"]
            for name, block in trial["attention"]["blocks"].items()
        ]
        frame = pd.DataFrame(rows, columns=["question_id", "position", "block", "slot", "mass", "uniform"])
        frame["vs_uniform"] = frame["mass"] / frame.pop("uniform").replace(0, np.nan)
        frame["is_gold"] = frame["slot"] == frame["position"]
        return frame.astype({"slot": "Int64"}).assign(**self._labels)

    @cached_property
    def attention_by_layer(self) -> pd.DataFrame:
        """Mean attention on the distractor in each slot, per layer, as a multiple of even attention."""
        rows = [
            (layer, slot, mass / block["uniform"])
            for trial in self._saved
            if trial["attention"]
            for slot in range(self.manifest["settings"]["docs"])
            if slot != trial["position"] and (block := trial["attention"]["blocks"][slot_name(slot)])["uniform"]
            for layer, mass in zip(trial["attention"]["layers"], block["mass"], strict=True)
        ]
        frame = pd.DataFrame(rows, columns=["layer", "slot", "vs_uniform"])
        return frame.groupby(["layer", "slot"], as_index=False).mean().assign(**self._labels)

    def figures(self) -> dict[str, Figure]:
        measured = set(self.summary["measure"])
        drawings = {
            "accuracy": (plots.accuracy, self.summary, "correct" in measured),
            "logprob": (plots.logprob, self.summary, "logprob" in measured),
            "attention_by_slot": (plots.attention_by_slot, self.attention, len(self.attention)),
            "attention_shares": (plots.attention_shares, self.attention, len(self.attention)),
            "gold_against_slot": (plots.gold_against_slot, self.attention, len(self.attention)),
            "layer_against_slot": (plots.layer_against_slot, self.attention_by_layer, len(self.attention)),
        }
        figures = {name: drawn(draw, frame) for name, (draw, frame, has_data) in drawings.items() if has_data}
        if len(overview := [name for name in ("accuracy", "logprob", "attention_by_slot") if name in figures]) > 1:
            figures["overview"] = new_figure(4.9 * len(overview), 4.1)
            for name, ax in zip(overview, figures["overview"].subplots(1, len(overview)), strict=True):
                drawings[name][0](drawings[name][1], ax)
        return figures

    def report(self) -> Report:
        return write_up(self)


def _columns(trial: Trial) -> dict[str, Any]:
    gold = trial["attention"] and trial["attention"]["blocks"][slot_name(trial["position"])]
    attention = np.mean(gold["mass"]) if gold else None
    return {"position": trial["position"], "gold_attention": attention, "depth": trial.get("depth")}
