"""The frontier and the held-out test of a layout search, derived from its saved trials."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.core import InputError
from ctxlab.core.files import write_atomically
from ctxlab.experiments.conversation import intervals
from ctxlab.experiments.report import Report, write_csv
from ctxlab.experiments.result import Result
from ctxlab.experiments.tune.frontier import accuracy_gap, cost_share, rivals
from ctxlab.experiments.tune.rows import tune_rows
from ctxlab.experiments.tune.search import FINALIST
from ctxlab.experiments.tune.space import BASELINE, SPACE, Candidate
from ctxlab.experiments.tune.split import CHOOSE, HELD_OUT
from ctxlab.experiments.tune.traffic import Traffic
from ctxlab.experiments.tune.write_up import write_up
from ctxlab.plots import tune as plots
from ctxlab.plots.style import drawn
from ctxlab.runs.recorder import billed
from ctxlab.runs.stats import by_question
from ctxlab.runs.store import Folder
from ctxlab.strategies.protocol import Strategy


class TuneResult(Result):
    @property
    def splits(self) -> dict[str, list[str]]:
        """The ids of the questions that chose the winner, and of those that it is reported on."""
        return dict(self.manifest["splits"])

    @property
    def winner(self) -> Strategy:
        """The strategy that won on the choosing split. Rescoring does not change it."""
        return self._winner.build()

    @property
    def code(self) -> str:
        """Python that makes `winner`."""
        retriever = self.manifest["retriever"]
        own = f"  # with the search's own retriever=, {retriever!r}" * (retriever != "bm25")
        return f"import ctxlab as cl\n\nwinner = {self._winner.call}{own}\n"

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per candidate and question. `cost_usd` is at the traffic rate; `billed_usd` is what the run paid."""
        pricing, hosted = self.manifest["pricing"], self.manifest["model"]["kind"] == "hosted"
        frame = tune_rows(self._saved, self.traces, self.scorer, Traffic.from_dict(pricing), hosted)
        split_of = {name: split for split, names in self.splits.items() for name in names}
        frame.insert(1, "split", frame["question_id"].map(split_of))
        frame["group"] = frame["question_id"].map(self.manifest["groups"])
        if hosted:
            ledgers = (trial["ledger"] for trial in self._saved)
            frame["billed_usd"] = [billed(t, ledger, pricing) for t, ledger in zip(self.traces, ledgers, strict=True)]
        return frame.assign(**self._all_labels)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Every layout that was tried, with its cheap signals on the screening questions and its `fate`."""
        columns = ["candidate", *SPACE, "simulated_cost_usd", "signal", "fate"]
        frame = pd.DataFrame(self.manifest["candidates"], columns=columns).astype({"signal": float})
        signal = self.manifest["signal"]["name"]
        return frame.assign(spine=frame["spine"].map(len), signal_name=signal, **self._all_labels)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """Accuracy and cost per question of each finalist, by split. `on_frontier` if no other there beats it on both.

        The choosing split flatters those that it chose. Quote the held-out rows.
        """
        rows = []
        for (split, name), trials in self._comparable.groupby(["split", "candidate"], sort=False):
            right = intervals.rate(trials["correct"].astype(float), trials["group"])
            rows.append((name, split, right.value, trials["cost_usd"].mean(), right.low, right.high, right.n))
        frame = pd.DataFrame(rows, columns=["candidate", "split", "accuracy", "cost_usd", "low", "high", "n"])
        frame = frame.sort_values(["split", "cost_usd"], kind="stable", ignore_index=True)
        frame["on_frontier"] = False
        for _, part in frame.dropna(subset=["accuracy", "cost_usd"]).groupby("split"):
            frame.loc[part.index, "on_frontier"] = rivals(part["accuracy"], part["cost_usd"]) == 0
        return frame.assign(role=frame["candidate"].map(self._role), **self._all_labels)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """On the held-out split, paired by question: each candidate against top-10, and the winner against k-only.

        `accuracy` is a difference and `cost_share` a ratio. Each interval is 95% on its own.
        """
        held = self._held_out
        correct, cost = (by_question(held, "candidate", measure) for measure in ("correct", "cost_usd"))
        groups = held.groupby("question_id")["group"].first()
        choice = self.manifest.get("choice", {})
        names = dict.fromkeys([choice.get("winner"), choice.get("k_only"), *correct])
        pairs = [*((name, BASELINE.name) for name in names), (choice.get("winner"), choice.get("k_only"))]
        rows = []
        for name, against in dict.fromkeys(pairs):
            if name != against and name in correct and against in correct:
                gap = accuracy_gap(correct[name] - correct[against], groups)
                share = cost_share(cost[name], cost[against], groups)
                rows += [(name, against, *vars(gap).values(), share.value, share.low, share.high)] * bool(gap.n)
        columns = "candidate against accuracy low high n cost_share cost_low cost_high"
        frame = pd.DataFrame(rows, columns=columns.split())
        return frame.assign(tolerance=self.manifest["settings"]["tolerance"], **self._all_labels)

    @property
    def target_met(self) -> bool | None:
        """Whether the held-out split shows the winner cheap enough and accurate enough.

        None if that is not tested: the comparison is incomplete, or top-10 is too poor for anything to lose to it.
        """
        rows, settings = self.differences, self.manifest["settings"]
        winner, held = self.manifest.get("choice", {}).get("winner"), self._held_out
        rows = rows[(rows["candidate"] == winner) & (rows["against"] == BASELINE.name)]
        if rows.empty or held["question_id"].nunique() < len(self.splits[HELD_OUT]):
            return None
        row = rows.iloc[0]
        if self._baseline_accuracy <= settings["tolerance"] and row["low"] <= 0:
            return None
        return bool(row["cost_share"] <= settings["max_cost"] and row["low"] >= -settings["tolerance"])

    def figures(self) -> dict[str, Figure]:
        frontier = self.frontier.dropna(subset=["accuracy", "cost_usd"])
        drawings = {
            "frontier": (plots.frontier, frontier),
            "differences": (plots.differences, self.differences),
            "screening": (plots.screening, self.candidates.dropna(subset=["simulated_cost_usd"])),
        }
        return {name: drawn(draw, frame) for name, (draw, frame) in drawings.items() if len(frame)}

    def report(self) -> Report:
        return write_up(self)

    def save(self, folder: Folder) -> None:
        """Write the report, with `frontier.csv`, `candidates.csv`, `splits.json` and `winner.py`."""
        super().save(folder := Path(folder))
        write_csv(self.frontier, folder / "frontier.csv")
        write_csv(self.candidates, folder / "candidates.csv")
        write_atomically(folder / "splits.json", json.dumps(self.splits, indent=2))
        if "choice" in self.manifest:
            write_atomically(folder / "winner.py", self.code)

    @property
    def _baseline_accuracy(self) -> float:
        held = self._held_out
        return float(held.loc[held["candidate"] == BASELINE.name, "correct"].astype(float).mean())

    @property
    def _winner(self) -> Candidate:
        if "choice" not in self.manifest:
            raise InputError("The search stopped before it chose a winner. Run it again to resume it.")
        name = self.manifest["choice"]["winner"]
        return next(Candidate.from_dict(each) for each in self.manifest["candidates"] if each["candidate"] == name)

    def _role(self, name: str) -> str:
        choice = self.manifest.get("choice", {})
        holders = {"winner": choice.get("winner"), "best k-only": choice.get("k_only"), "baseline": BASELINE.name}
        return ", ".join(role for role, holder in holders.items() if holder == name)

    @cached_property
    def _comparable(self) -> pd.DataFrame:
        """The finalists' trials, on the questions that all of a split's candidates have reached."""
        trials, fates = self.trials, self.candidates
        finalists = fates.loc[fates["fate"] == FINALIST, "candidate"]
        trials = trials[(trials["split"] != CHOOSE) | trials["candidate"].isin(finalists)]
        reached = trials.groupby("question_id")["candidate"].transform("nunique")
        return trials[reached == trials.groupby("split")["candidate"].transform("nunique")]

    @property
    def _held_out(self) -> pd.DataFrame:
        return self._comparable[self._comparable["split"] == HELD_OUT]

    @property
    def _all_labels(self) -> dict[str, Any]:
        pricing = self.manifest["pricing"]
        costs = {"cost_model": pricing["model"], "cost_origin": "simulated", "traffic": pricing["per_hour"]}
        return {**self._labels, **costs}
