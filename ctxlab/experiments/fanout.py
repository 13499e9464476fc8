"""What do subagents buy? Fan-out against one window and a tool loop, as the documents grow."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctxlab.analysis import subagents, wording
from ctxlab.analysis.arms import paired_table
from ctxlab.analysis.report import Report, Section
from ctxlab.analysis.result import Result
from ctxlab.core import InputError, Trace
from ctxlab.core.display import counted
from ctxlab.plots import fanout as plots
from ctxlab.runs.case import Case
from ctxlab.runs.models import ModelChoice
from ctxlab.runs.options import Options, experiment, require_counts
from ctxlab.runs.run import Run
from ctxlab.stats import NOTHING, Sample
from ctxlab.strategies.controls import stuff
from ctxlab.strategies.fan_out import fan_out
from ctxlab.strategies.jit import jit
from ctxlab.strategies.named import Arms, named_strategies
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.document_sets import document_sets, per_context
from ctxlab.tasks.knowledge_base import MAX_ARTICLES
from ctxlab.tasks.sampling import data_notes, experiment_data
from ctxlab.tasks.task import Corpus

_BUILT_IN_ARTICLES = 200
_SHOWN: wording.Shown = {
    "Scored": ("scored", wording.WHOLE),
    "Peak context": ("orchestrator_peak", wording.WHOLE),
    "Tokens read": ("prompt_tokens", wording.WHOLE),
    "Calls": ("calls", wording.NUMBER),
    "No cache": ("uncached_usd", wording.per_thousand),
    "Shared cache": ("cost_usd", wording.per_thousand),
}


@experiment
def fanout(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    sizes: Sequence[int] = (5, 10, 20, 50),
    questions: int = 20,
    questions_per_set: int | None = None,
    per_subagent: int = 5,
    also: Arms | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> "FanOutResult | pd.DataFrame":
    """Ask the same questions of more and more documents: by fan-out, in one window, and by JIT.

    Args:
        model: Any model or its name. None is the default local model.
        data: Questions with gold documents, as for `load`. By default, generated ones.
        corpus: Their documents, if they come without.
        sizes: Documents for each question.
        questions: How many to sample.
        questions_per_set: The most that share their documents, and so a cache. By default up to 10, as far as that
            leaves enough sets for an interval.
        per_subagent: Documents for each subagent.
        also: Further arms, such as `{"wide": cl.fan_out(None, per_subagent=10)}`.
        seed: Decides the questions and the documents.
        **options: See `Options`.

    Example:
        `cl.fanout(model, sizes=(5, 20), questions=40).summary`
    """
    arms = {"fan-out": fan_out(None, per_subagent=per_subagent), "one-window": stuff(), "jit": jit()}
    extra = named_strategies(also) if also else {}
    if taken := arms.keys() & extra.keys():
        raise InputError(f"{min(taken)} is an arm already. Give yours another name: also={{'mine': ...}}.")
    if not sizes or not all(isinstance(size, int) and size >= 1 for size in sizes):
        raise InputError(f"The sizes are {sizes!r}; give numbers of documents, each at least 1, such as 5,20,50.")
    require_counts(questions_per_set=questions_per_set)
    arms, sizes = arms | extra, sorted(set(sizes))
    # With room to spare, since articles that state an answer are passed over.
    dataset = experiment_data(data, corpus, min(MAX_ARTICLES, max(_BUILT_IN_ARTICLES, 4 * sizes[-1])))
    sets = document_sets(dataset, sizes, questions, questions_per_set or per_context(questions, 10), seed)
    cases = [
        Case(
            question,
            strategy,
            {"strategy": name, "size": size},
            labels={"set": number},
            context=str(number),
            corpus=index,
            cache=f"{name}/{size}/{number}",
        )
        for number, each in enumerate(sets, start=1)
        for size in sizes
        for index in [Corpus(each.documents(size))]
        for name, strategy in arms.items()
        for question in each.questions
    ]
    asked = [question for each in sets for question in each.questions]
    run = Run("fanout", model, options, asked, seed=seed)
    if options.get("dry_run"):
        return run.expected_cost(cases, ["strategy", "size"])
    settings = {"strategies": list(arms), "sizes": sizes, "per_subagent": per_subagent, "questions": questions}
    with run.started(dataset.name, settings, data_notes(dataset, questions, len(asked))):
        run.evaluate(cases)
    return FanOutResult.of(run)


class FanOutResult(Result):
    """The result of `fanout`. `trace(strategy, size, question_id)` has every call behind one answer."""

    def arm_names(self, frame: pd.DataFrame) -> pd.Series:
        return frame["strategy"] + ", " + frame["size"].astype(str) + " docs"

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each strategy, size and question. Tokens and costs cover every call, the subagents' too.

        `orchestrator_peak` is the largest prompt of the model that answers. `cost_usd` is with a cache that the
        questions of a set share, and `uncached_usd` with none.
        """
        lanes = pd.DataFrame(
            _by_lane(each.case.question, trace) for each, trace in zip(self.finished, self.traces, strict=True)
        )
        peaks = self.calls.groupby(["trial", self.calls["lane"] == "main"])["size"].max().unstack()
        peaks = peaks.reindex(index=lanes.index, columns=[True, False]).fillna(0).astype(int)
        return pd.concat(
            [self.standard_table, peaks.set_axis(["orchestrator_peak", "subagent_peak"], axis=1), lanes], axis=1
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each size and strategy, with 95% intervals. Means are over the trials that gave a reply."""
        rows = []
        for _, cell in self.sample.cells(self.factors):
            ran = cell.where(cell.frame["abstained"].notna())
            rows.append({"relayed": ran.frame["relayed"].mean()})
            for name in ("orchestrator_peak", "prompt_tokens", "uncached_usd"):  # a mean of the known would mislead
                rows[-1] |= (ran.mean(name) if ran.frame[name].notna().all() else NOTHING).columns(name, f"{name}_")
        return pd.concat([self.arms, pd.DataFrame(rows)], axis=1).sort_values("size", kind="stable", ignore_index=True)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Fan-out's accuracy less each other arm's, paired by question, at each size. The intervals hold together."""
        return leads(self.sample, self.settings["strategies"]).assign(**self.labels)

    @property
    def causes(self) -> pd.DataFrame:
        """How many trials of each strategy and size were right, and where each of the others went wrong."""
        trials = self.trials
        cause = trials["cause"].fillna(trials["outcome"].str.replace("_", " "))
        table = pd.crosstab([trials["strategy"], trials["size"]], cause).rename_axis(columns=None)
        table = table[sorted(table, key=lambda name: (name != "correct", -table[name].sum()))]
        return table.reindex(self.settings["strategies"], level="strategy")

    def figures(self) -> dict[str, Figure]:
        scored = self.trials.dropna(subset=["correct"])
        return {} if scored.empty else {"fanout": plots.overview(self.summary, scored)}

    def report(self) -> Report:
        summary, trials = self.summary, self.trials
        names = {
            "Documents": summary["size"],
            "Strategy": summary["strategy"],
            "Accuracy": list(map(wording.accuracy, summary.to_dict("records"))),
        }
        sections = [
            Section(
                "Accuracy, peak context and the total bill",
                "Brackets and bars are 95% intervals. The peak is the largest prompt of the model that answers. Tokens "
                "read and dollars cover every call, the subagents' too. Dollars are per 1,000 questions: with no "
                "cache, and with one that the questions of a set share.",
                ["fanout"],
                wording.table(summary, names, _SHOWN),
            ),
            Section(
                "Where answers were lost",
                "Dropped by a subagent: it read all the gold evidence, and did not name the answer. Split across "
                "subagents: the hops of a question fell to different subagents, and none named the answer. Subagent "
                "failed: gold evidence went unread. Present but missed: the answering call held the gold documents, "
                "or the answer from a subagent that had them.",
                table=self.causes.reset_index(),
            ),
        ]
        findings, notes = self._trade(), []
        findings += [
            f"fan-out against {r['against']}, {counted(r['size'], 'document')}: {wording.gap(r)}"
            for r in self.differences.to_dict("records")
        ]
        if idle := trials["without_gold"].sum():
            findings.append(
                f"Of {idle:,} conclusions drawn from no gold evidence, {trials['false_leads'].sum():,} offered "
                "something instead of saying that there was nothing."
            )
        if failed := trials["failed_subagents"].sum():
            notes.append(
                f"{failed} of {trials['subagents'].sum()} subagents failed, leaving {trials['unread'].sum()} documents "
                "unread. The orchestrator was told, and those trials are scored."
            )
        about = f"{counted(self.settings['per_subagent'], 'document')} to a subagent"
        return self.written("What does fan-out buy?", about, findings, sections, notes)

    def _trade(self) -> list[str]:
        """Fan-out against one window, at the largest size at which both ran."""
        table = self.summary.dropna(subset=["prompt_tokens"]).set_index(["size", "strategy"])
        if not (
            sizes := [size for size, name in table.index if name == "fan-out" and (size, "one-window") in table.index]
        ):
            return []
        fanned, single = (table.loc[max(sizes), name] for name in ("fan-out", "one-window"))
        return [
            f"At {max(sizes)} documents the orchestrator peaks at {fanned['orchestrator_peak']:,.0f} tokens, against "
            f"{single['orchestrator_peak']:,.0f} in one window. With its subagents it reads "
            f"{fanned['prompt_tokens'] / single['prompt_tokens']:.2f} times as many tokens."
        ]


def leads(sample: Sample, strategies: Sequence[str]) -> pd.DataFrame:
    """The first strategy less each of the others, at each size, as one family of comparisons."""
    pairs, cells = [(strategies[0], other) for other in strategies[1:]], list(sample.cells("size"))
    tables = [paired_table(cell, "strategy", pairs, len(pairs) * len(cells)).assign(**size) for size, cell in cells]
    return pd.concat(tables, ignore_index=True)


def _by_lane(question: Question, trace: Trace) -> dict[str, Any]:
    calls, admitted = subagents.subagent_calls(trace), subagents.found_nothing(trace, question)
    failed = [call for call in calls if not subagents.conclusion(call)]
    return {
        "subagents": len({call.lane for call in calls}),
        "failed_subagents": len({call.lane for call in failed}),
        "unread": sum(len(subagents.documents_given(call)) for call in failed),
        "relayed": float(subagents.relayed(trace, question)) if calls else np.nan,
        "without_gold": len(admitted),
        "false_leads": admitted.count(False),
    }
