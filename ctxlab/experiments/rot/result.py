"""The tables and figures of a sweep of length against depth, all derived from its saved trials."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.experiments.report import Report
from ctxlab.experiments.rot import intervals
from ctxlab.experiments.rot.design import NO_NEEDLE
from ctxlab.experiments.rot.effective import effective_length
from ctxlab.experiments.rot.intervals import CLUSTERS
from ctxlab.experiments.rot.write_up import write_up
from ctxlab.experiments.sweep import SWEEP, SweepResult
from ctxlab.plots import rot as plots
from ctxlab.plots.rot import ARM
from ctxlab.plots.style import drawn
from ctxlab.runs.runner import Trial
from ctxlab.runs.stats import ALPHA
from ctxlab.tasks.scoring import words

_ACCURACY, _CHANGE = ("accuracy", "low", "high", "n"), ("change", "change_low", "change_high")
_MEASURES = ("logprob", "needle_attention", "needle_vs_uniform")


class RotResult(SweepResult):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per prompt. `length` and `depth` are targets, met by `prompt_tokens` and `achieved_depth`.

        `recited` is how often the replies about the haystack's other items gave this item's answer unasked.
        """
        floats = ("depth", "achieved_depth", "needle_attention", "needle_vs_uniform", "filler_passes")
        frame = self._table(_columns).astype(
            {"length": "Int64", "distractors": "boolean", **dict.fromkeys(floats, float)}
        )
        frame.insert(frame.columns.get_loc("chance") + 1, "recited", _recited(frame))
        return frame.assign(depth_origin="measured" if self.manifest["model"]["kind"] == "local" else "estimated")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each kind of needle at each length, over all depths, with its paired `change` from the shortest length.

        `n` counts items. The intervals of the changes are widened for the number of lengths (Bonferroni).
        """
        rows = []
        for arm, trials, correct in self._arms():
            short, *longer = correct.columns
            for length, at in trials.groupby("length"):
                row = {**arm, "length": length, **at[["prompt_tokens", "recited"]].mean(), **_accuracy(at)}
                if length != short:
                    change = intervals.difference(correct[length] - correct[short], ALPHA / len(longer))
                    row |= dict(zip(_CHANGE, astuple(change), strict=False))
                for measure in _MEASURES:
                    names = (measure, f"{measure}_low", f"{measure}_high")
                    row |= dict(zip(names, astuple(intervals.mean(at[measure])), strict=False))
                rows.append(row)
        columns = [*ARM, "length", "prompt_tokens", *_ACCURACY, *_CHANGE, "recited"]
        columns += [measure + end for measure in _MEASURES for end in ("", "_low", "_high")]
        return pd.DataFrame(rows, columns=columns).assign(**self._labels)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Accuracy at each length and depth, with the mean size and depth achieved. `n` of `trials` are scored."""
        sweep = self.trials[self.trials["condition"] == SWEEP].set_index(CLUSTERS)
        keys = [*ARM, "length", "depth"]
        rows = [
            {
                **dict(zip(keys, key, strict=True)),
                **cell[["prompt_tokens", "achieved_depth"]].astype(float).mean().to_dict(),
                **_accuracy(cell),
                "trials": len(cell),
                "do_not_fit": (cell["outcome"] == "does_not_fit").sum(),
            }
            for key, cell in sweep.groupby(keys, sort=False)
        ]
        return pd.DataFrame(rows).assign(**self._labels)

    @cached_property
    def controls(self) -> pd.DataFrame:
        """Accuracy with the needle alone, and in the shortest haystack with nothing planted."""
        controls = self.trials[self.trials["condition"] != SWEEP].set_index(CLUSTERS)
        rows = [
            {"needle": needle, "condition": condition, **_accuracy(trials)}
            for (needle, condition), trials in controls.groupby(["needle", "condition"], sort=False)
        ]
        return pd.DataFrame(rows, columns=["needle", "condition", *_ACCURACY]).assign(**self._labels)

    @cached_property
    def effective_length(self) -> pd.DataFrame:
        """The longest length up to which accuracy keeps 85% of the shortest's, as `tokens`.

        With 95% confidence it is `at_least` one length and `below` another; a bound that is not shown is missing.
        """
        blind = self.controls[self.controls["condition"] == NO_NEEDLE].set_index("needle")["accuracy"].fillna(0)
        rows = []
        for arm, trials, correct in self._arms():
            recited = trials.loc[trials["length"] == correct.columns[0], "recited"].fillna(0).mean()
            guessed = max(blind.get(arm["needle"], 0), trials["chance"].max(), recited)
            rows.append({**arm, **effective_length(correct, guessed)})
        frame = pd.DataFrame(rows, columns=[*ARM, "short_accuracy", "tokens", "at_least", "below", "verdict"])
        return frame.astype(dict.fromkeys(("tokens", "at_least", "below"), "Int64")).assign(**self._labels)

    def figures(self) -> dict[str, Figure]:
        attended = self.summary.dropna(subset=["needle_attention"])
        drawings = {
            "accuracy": (plots.accuracy, self.summary),
            "logprob": (plots.logprob, self.summary.dropna(subset=["logprob"])),
            "attention": (plots.attention, attended),
            "attention_per_token": (plots.attention_per_token, attended),
        }
        figures = {name: drawn(draw, frame) for name, (draw, frame) in drawings.items() if len(frame)}
        return {"heat_map": plots.heat_maps(self.cells), **figures}

    def report(self) -> Report:
        return write_up(self)

    def _arms(self) -> Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]:
        """Each arm, its trials, and `correct` by length. Only what was scored at every length counts.

        A length at which most prompts did not fit is left out, rather than take their pairs at the others with it.
        """
        scored = self.trials[self.trials["condition"] == SWEEP].dropna(subset=["correct"]).set_index(CLUSTERS)
        for key, trials in scored.groupby(ARM, sort=False):
            correct = trials.set_index("length", append=True)["correct"].astype(float).unstack().sort_index(axis=1)
            if len(correct := correct.loc[:, correct.count() >= correct.count().max() / 2].dropna()):
                counted = trials.index.isin(correct.index) & trials["length"].isin(correct.columns)
                yield dict(zip(ARM, key, strict=True)), trials[counted], correct


def _columns(trial: Trial) -> dict[str, Any]:
    seen = trial.get("evidence", {})
    return {
        "needle": trial["question"]["kind"],
        **{name: trial.get(name) for name in ("length", "depth", "distractors", "order", "achieved_depth")},
        "needle_attention": seen.get("mass"),
        "needle_vs_uniform": seen.get("vs_uniform"),
        **{name: trial.get(name) for name in ("haystack", "filler_passes", "chance")},
    }


def _recited(trials: pd.DataFrame) -> pd.Series:
    """A model that reads out planted sentences whatever it is asked is right this often without having looked."""
    shares = {}
    answered = trials[(trials["condition"] == SWEEP) & trials["correct"].notna()]
    for _, haystack in answered.groupby([*ARM, "length", "haystack"]):
        said = {row: set(words(reply)) for row, reply in haystack["reply"].items()}
        for row, answer in haystack["answer"].items():
            others = [answer.casefold() in reply for other, reply in said.items() if other != row]
            shares[row] = sum(others) / len(others) if others else None
    return pd.Series(shares, trials.index, dtype=float)


def _accuracy(trials: pd.DataFrame) -> dict[str, Any]:
    return dict(zip(_ACCURACY, astuple(intervals.rate(trials["correct"])), strict=True))
