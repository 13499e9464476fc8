"""What does reusing documents out of place save in time, and lose in answers? Every blended result is approximate."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.caching.projection import project
from ctxlab.core import Call, InputError, Prompt, Trace
from ctxlab.core.text import digest
from ctxlab.experiments.models import PRICED_AS, ModelChoice, caption, open_local_model
from ctxlab.experiments.report import Report, Section, reader_notes
from ctxlab.experiments.result import Result
from ctxlab.plots import reuse as plots
from ctxlab.plots.style import drawn
from ctxlab.runs import stats
from ctxlab.runs.outcomes import correctness
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.strategies import layouts
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.retrieval import bm25
from ctxlab.tasks.scoring import is_scorable, outcome


class BlendResult(Result):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per question and share. The cold pass has no `share`."""
        rows = []
        for trial, trace in zip(self._saved, self.traces, strict=True):
            question, cost = Question.from_dict(trial["question"]), project(trace.calls[:1], PRICED_AS)["cost_usd"][0]
            for reading, call in zip(trial["readings"], trace, strict=True):
                assert call.reply
                ended = outcome(call.reply.text, call.reply.stop, question, self.scorer)
                measured = {
                    "first_token_seconds": call.reply.first_token_seconds,
                    "reply": call.reply.text,
                    "replayed": trial["replayed"],
                }
                rows.append({"question_id": question.id, **reading, "outcome": ended, **measured, "cost_usd": cost})
        frame = pd.DataFrame(rows)
        frame.insert(2, "correct", correctness(frame["outcome"]))
        return frame.assign(
            **self._labels, approximate=frame["share"] < 1, cost_model=PRICED_AS, cost_origin="simulated"
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Per share: the time saved, and the paired change from the cold pass, with 95% intervals."""
        trials = self.trials.set_index("question_id").astype({"correct": float})
        cold, rows = trials[trials["share"].isna()], []
        for share, blended in trials.groupby("share"):
            row = {
                "share": share,
                "time_saved": 1 - blended["first_token_seconds"].sum() / cold["first_token_seconds"].sum(),
            }
            row |= {
                "accuracy": blended["correct"].mean(),
                "cold_accuracy": cold["correct"].mean(),
                "kl": blended["kl"].mean(),
            }
            row |= {"same_reply": (blended["reply"] == cold["reply"]).mean(), "n": len(blended)}
            for measure, change in (("correct", stats.rate_difference), ("logprob", stats.mean)):
                paired = change(blended[measure] - cold[measure])
                row |= {f"{measure}_change": paired.value, f"{measure}_low": paired.low, f"{measure}_high": paired.high}
            rows.append(row)
        return pd.DataFrame(rows).assign(model=self._labels["model"], origin="measured, with approximate reuse")

    def figures(self) -> dict[str, Figure]:
        return {
            "blend_logprob": drawn(plots.blend_logprob, self.summary),
            "blend_accuracy": drawn(plots.blend_accuracy, self.summary),
        }

    def report(self) -> Report:
        table = pd.DataFrame(
            {
                "Recomputed": f"{row['share']:.0%}",
                "Time saved": f"{row['time_saved']:.0%}",
                "Accuracy": f"{row['accuracy']:.0%}",
                "Change, points": "{:+.0f} [{:+.0f}, {:+.0f}]".format(*(100 * row[f"correct_{k}"] for k in _INTERVAL)),
                "Log-probability change": "{:+.2f} [{:+.2f}, {:+.2f}]".format(
                    *(row[f"logprob_{k}"] for k in _INTERVAL)
                ),
                "KL": f"{row['kl']:.3f}",
                "Same reply": f"{row['same_reply']:.0%}",
            }
            for row in self.summary.to_dict("records")
        )
        first, manifest = self.summary.iloc[0], self.manifest
        subtitle = (
            f"{caption(manifest['model'])}: {first['n']} questions from {manifest['data']}, "
            f"{manifest['settings']['docs']} documents each."
        )
        notes = [
            *manifest["notes"],
            *self._old_timings(),
            "Approximate: below 100%, the model does not compute what a cold pass would. Times are to the first token, "
            "with each document already cached alone.",
            f"Claude's cache reuses only prefixes: simulated on {PRICED_AS}, 1,000 such prompts cost "
            f"${1000 * self.trials['cost_usd'].mean():.2f} at any share.",
        ]
        text = "Changes are from the cold pass, paired by question, with 95% intervals."
        if (self.summary.loc[self.summary["share"] == 1, "time_saved"].abs() > 0.2).any():
            notes.append(
                "Recomputing everything should save no time, so THESE TIMINGS ARE UNRELIABLE: the machine was busy."
            )
        section = Section("Time saved against quality lost", text, ["blend_logprob", "blend_accuracy"], table)
        findings = [f"A cold pass answers {first['cold_accuracy']:.0%} correctly."]
        return Report("Reuse beyond the prefix (approximate)", subtitle, findings, notes, [section])


_INTERVAL = ("change", "low", "high")


def blend(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    docs: int = 6,
    shares: Sequence[float] = (0, 0.15, 0.3, 0.6, 1),
    questions: int = 30,
    max_tokens: int = 20,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> BlendResult:
    """Answer from `docs` retrieved documents that were cached separately, recomputing each share of their tokens."""
    from ctxlab.models.local.blend import Blender
    from ctxlab.models.local.replay import Drift

    if not len(shares) or not all(0 <= share <= 1 for share in shares) or docs < 1:
        raise InputError(
            f"The shares are {list(shares)} and docs is {docs}; give fractions from 0 to 1, and at least 1."
        )
    store, dataset = Store(out, "blend"), require_complete(load(data, corpus))
    search, shares = bm25(dataset.documents), sorted({float(share) for share in shares})
    usable = (q for q in shuffled(dataset, questions, seed) if q.answers and is_scorable(q) and search(q.text, 1))
    plans = [
        (q, Prompt(layouts.shuffled(q.text, search(q.text, docs))))
        for q, _ in zip(usable, range(questions), strict=False)
    ]
    if not plans:
        raise InputError(f"No question in {dataset.name} has a short answer and a matching document. Use other data.")
    local = open_local_model(model, "Blending cached documents")
    blender = Blender(local)
    blender.cold(plans[0][1], max_tokens=1)  # a warm-up

    def perform(batch: list[tuple[Question, Prompt]]) -> Iterator[Trial]:
        for question, prompt in batch:
            asked: dict[str, Any] = {"answer": question.answers[0], "max_tokens": max_tokens}
            cold = blender.cold(prompt, **asked)
            readings = [(None, cold), *((share, blender.read(prompt, share, **asked)) for share in shares)]
            yield {
                "question": asdict(question),
                "readings": [
                    {
                        "share": share,
                        "logprob": each.logprob,
                        "kl": Drift.between(cold.logits, each.logits, local.dtype).kl,
                    }
                    for share, each in readings
                ],
                "trace": Trace([Call(prompt, each.reply) for _, each in readings]).to_dict(),
            }

    description = local.describe()
    settings = {"docs": docs, "shares": shares, "max_tokens": max_tokens, "seed": seed}
    runner = Runner(
        store, [{digest([description, settings, asdict(plan[0]), asdict(plan[1])]): plan} for plan in plans]
    )
    manifest = store.start(
        model=description, data=dataset.name, settings=settings, notes=reader_notes(dataset), trials=runner.keys
    )
    runner.run(perform, progress=progress)
    result = BlendResult(manifest, runner.finished())
    if store.folder:
        result.save(store.folder)
    return result
