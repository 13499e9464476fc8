"""The tables and figures of an attribution run."""

import math
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctxlab.attention.scores import Head
from ctxlab.core import InputError, Trace
from ctxlab.experiments.attribution.heads import Evidence
from ctxlab.experiments.attribution.write_up import write_up
from ctxlab.experiments.report import Report, write_csv
from ctxlab.experiments.result import Result
from ctxlab.plots import attribution as plots
from ctxlab.plots.style import drawn
from ctxlab.runs import stats
from ctxlab.runs.outcomes import correctness
from ctxlab.runs.runner import Trial
from ctxlab.runs.store import Folder
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import outcome

_ORDER = ["heads", "content-free", "dummy", "raw", "ablation", "bm25"]


class AttributionResult(Result):
    @property
    def heads(self) -> list[Head]:
        """The chosen (layer, head) pairs, best first."""
        return self._evidence.best(self.manifest["settings"]["heads"])

    @cached_property
    def by_head(self) -> pd.DataFrame:
        """Every head on the choosing split, best first: the gold passage's mean `lead`, and how often it is first."""
        return self._evidence.table(len(self.heads)).assign(**self._labels)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per question and method. A tie counts against the gold passage."""
        unseen = iter(self._evidence.cross_validated(len(self.heads)))
        rows = []
        for trial in self._saved:
            is_choosing = trial["kind"] == "choosing"
            scores = {**trial["scores"], "heads": next(unseen)} if is_choosing else trial["scores"]
            for method in sorted(scores, key=_ORDER.index):
                own = np.array(scores[method])
                rank = int((own >= own[trial["gold"]]).sum())
                rows.append(
                    {
                        "question_id": trial["question"]["id"],
                        "split": "choosing" if is_choosing else "held-out",
                        "thorough": trial["kind"] == "thorough",
                        "method": method,
                        "position": trial["gold"],
                        "gold_rank": rank,
                        "top1": int(rank == 1),
                        "top3": int(rank <= 3),
                        "spearman": math.nan if method == "ablation" else _spearman(own, scores.get("ablation")),
                        "passes": 0 if method == "bm25" else trial["passes"].get(method, math.nan),
                    }
                )
        return pd.DataFrame(rows).assign(**self._labels)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Per set of questions and method, with 95% intervals. The "thorough" questions are among the held-out."""
        trials = self.trials
        held_out = (trials["split"] == "held-out") & trials["method"].isin(["heads", "bm25"])
        sets = {"held-out": held_out, "thorough": trials["thorough"], "choosing": trials["split"] == "choosing"}
        rows = [
            {
                "questions": name,
                "method": method,
                "n": len(own),
                **_columns("top1", stats.rate(own["top1"])),
                **_columns("top3", stats.rate(own["top3"])),
                **_columns("spearman", stats.mean(own["spearman"] if name == "thorough" else own["spearman"][:0])),
                "passes": own["passes"].mean(),
            }
            for name, belongs in sets.items()
            for method, own in trials[belongs].groupby("method", sort=False)
        ]
        frame, bounds = pd.DataFrame(rows), ["spearman_low", "spearman_high"]
        frame[bounds] = frame[bounds].clip(-1, 1)
        return frame.assign(**self._labels)

    @cached_property
    def masking(self) -> pd.DataFrame:
        """The paired change in the answer's log-probability, in nats, when heads are masked."""
        masked = pd.DataFrame([trial["masked"] for trial in self._thorough if trial["masked"]])
        pairs = [] if masked.empty else [("retrieval", "none"), ("random", "none"), ("retrieval", "random")]
        rows = [{"masked": a, "against": b, **asdict(stats.mean(masked[a] - masked[b]))} for a, b in pairs]
        return pd.DataFrame(rows).assign(**self._labels)

    @cached_property
    def answers(self) -> pd.DataFrame:
        """One row per thorough question and arrangement of its passages."""
        rows = []
        for trial, trace in zip(self._thorough, self.traces, strict=True):
            question = Question.from_dict(trial["question"])
            for arm, call in zip(trial["arms"], trace, strict=True):
                assert call.reply
                ended = outcome(call.reply.text, call.reply.stop, question, self.scorer)
                said = {"outcome": ended, "prompt_tokens": call.reply.usage.prompt, "reply": call.reply.text}
                rows.append({"question_id": question.id, **arm, **said})
        frame = pd.DataFrame(rows)
        return frame if frame.empty else frame.assign(correct=correctness(frame["outcome"]), **self._labels)

    @cached_property
    def reranking(self) -> pd.DataFrame:
        """Per arrangement, the paired change from the order as given."""
        if self.answers.empty:
            return pd.DataFrame()
        arms = dict(list(self.answers.astype({"correct": float}).set_index("question_id").groupby("arm", sort=False)))
        given = arms["as given"]
        rows = [
            {
                "arm": name,
                "n": len(arm),
                **arm[["correct", "gold_kept", "prompt_tokens"]].mean(),
                **_columns("correct_change", stats.rate_difference(arm["correct"] - given["correct"])),
                **_columns("logprob_change", stats.mean(arm["logprob"] - given["logprob"])),
            }
            for name, arm in arms.items()
        ]
        return pd.DataFrame(rows).assign(**self._labels)

    @cached_property
    def traces(self) -> list[Trace]:
        """One for each thorough question, with a call for each arrangement."""
        return [Trace.from_dict(trial["trace"]) for trial in self._thorough]

    def figures(self) -> dict[str, Figure]:
        sets = dict(list(self.summary.groupby("questions")))
        compared = sets.get("thorough", sets["choosing"])
        figures = {"methods": drawn(plots.methods, compared), "heads": drawn(plots.heads, self.by_head)}
        if "held-out" in sets:
            figures["by_position"] = drawn(plots.by_position, self.trials[self.trials["split"] == "held-out"])
        if not self.masking.empty:
            figures["masking"] = drawn(plots.masking, self.masking)
        return figures

    def report(self) -> Report:
        return write_up(self)

    def save(self, folder: Folder) -> None:
        super().save(folder)
        write_csv(self.by_head, Path(folder) / "heads.csv")
        if not self.answers.empty:
            write_csv(self.answers, Path(folder) / "answers.csv")

    @cached_property
    def _evidence(self) -> Evidence:
        if len(choosing := [trial for trial in self._saved if trial["kind"] == "choosing"]) < 2:
            raise InputError("This run has too few finished examples to choose heads. Run it again to resume it.")
        return Evidence.of(choosing, self.manifest["settings"]["layers"])

    @property
    def _thorough(self) -> list[Trial]:
        return [trial for trial in self._saved if trial["kind"] == "thorough"]


def _columns(name: str, estimate: stats.Estimate) -> dict[str, Any]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _spearman(scores: np.ndarray, truth: list[float] | None) -> float:
    if truth is None or np.ptp(scores) == 0 or np.ptp(truth) == 0:
        return math.nan
    return float(pd.Series(scores).corr(pd.Series(truth), method="spearman"))
