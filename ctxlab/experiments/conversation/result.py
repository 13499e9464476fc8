"""The tables and figures of the experiment on long conversations, all derived from its saved trials."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctxlab.core import InputError, Trace
from ctxlab.experiments.conversation import intervals
from ctxlab.experiments.conversation.rows import turn_rows
from ctxlab.experiments.conversation.timeline import BLOCK_KINDS, server_summary
from ctxlab.experiments.conversation.write_up import write_up
from ctxlab.experiments.report import Report
from ctxlab.experiments.result import Result
from ctxlab.plots import conversation as plots
from ctxlab.plots.style import drawn
from ctxlab.runs import stats
from ctxlab.runs.outcomes import correctness
from ctxlab.strategies.history.summaries import LANE
from ctxlab.tasks.conversations import age_bands

_FIRST_COLUMNS = ["policy", "turn", "correct", "context_tokens", "conversation", "kind", "outcome", "recalled", "cause"]
_WHOLE_NUMBERS = ["context_tokens", "age", "edits_since", *(f"{kind}_tokens" for kind in BLOCK_KINDS)]
_FLAGS = ["in_context", "was_corrected", "from_log"]
_FOR_TABLES = ["held", "summaries_rejected"]  # read by `survival` and `summary` alone
_TEXTS = {"cause": object, "edit": object}  # even where every value is missing


class ConversationResult(Result):
    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per policy, conversation and turn.

        `correct` is missing unless the turn is a probe that the model got to answer. Compare policies by `recalled`,
        which also counts a probe that did not fit, as a miss.
        """
        return self._turns.drop(columns=_FOR_TABLES)

    @cached_property
    def probes(self) -> pd.DataFrame:
        """The turns that ask for a fact, less any conversation that a failed call left unfinished."""
        return self._whole[self._whole["kind"] == "probe"].drop(columns=_FOR_TABLES)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per policy. Counts and costs are means per conversation; `cost_usd` includes `side_cost_usd`."""
        rows = [{"policy": name, **_summarise(turns)} for name, turns in self._whole.groupby("policy", sort=False)]
        return pd.DataFrame(rows).assign(**self._labels, **self._cost_labels)

    @cached_property
    def by_age(self) -> pd.DataFrame:
        """Recall by the number of turns between a fact and its probe."""
        bands = age_bands(self.manifest["settings"]["turns"])
        names = [f"{band.start}-{band.stop - 1}" for band in bands]
        ages = pd.cut(self.probes["age"].astype(int), [0, *(band.stop - 1 for band in bands)], labels=names)
        return self._rates(self.probes.assign(age=ages), "age", "recalled", "recall")

    @cached_property
    def survival(self) -> pd.DataFrame:
        """The share of facts still in the context, or in memory, after each number of edits. No reader is involved.

        A fact is followed until its probe, so each row is over the facts that lived through that many edits.
        """
        facts = self._whole.dropna(subset=["held"])[["policy", "conversation", "held"]].explode("held").dropna()
        facts = facts.assign(edits=facts.groupby(level=0).cumcount(), held=facts["held"].astype(float))
        return self._rates(facts.reset_index(drop=True), "edits", "held", "held")

    @cached_property
    def losses(self) -> pd.DataFrame:
        """The number of probes by policy and by where the fact was lost."""
        causes = self.probes["cause"].fillna("recalled")
        table = pd.crosstab(self.probes["policy"], causes).reindex(self.probes["policy"].unique())
        return table[[cause for cause in plots.CAUSES if cause in table]].rename_axis(columns=None)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each policy's recall minus that of `truncate`, or else of the first policy, paired by probe.

        The intervals are widened for the number of comparisons (Bonferroni), to hold together with 95% confidence.
        """
        recalled = self.probes.pivot(index=["conversation", "turn"], columns="policy", values="recalled").astype(float)
        policies, rows = list(self.probes["policy"].unique()), []
        against = "truncate" if "truncate" in policies else next(iter(policies), "")
        for policy in (name for name in policies if name != against):
            gaps = (recalled[policy] - recalled[against]).rename("gap").reset_index()
            gap = intervals.difference(gaps["gap"], gaps["conversation"], stats.ALPHA / (len(policies) - 1))
            rows.append((policy, against, *vars(gap).values(), gap.excludes_zero))
        columns = ["policy", "against", "recall", "low", "high", "n", "detectable"]
        return pd.DataFrame(rows, columns=columns).assign(**self._labels)

    def trace(self, policy: str, conversation: int | str = 0) -> Trace:
        """Every call of one conversation, with the originals of all that the policy removed.

        `conversation` is its number, or its id as in `trials`.
        """
        wanted = (conversation, f"{self.manifest['settings']['seed']}-{conversation}")
        for trial, trace in zip(self._saved, self.traces, strict=True):
            if trial["policy"] == policy and trial["conversation"] in wanted:
                return trace
        raise InputError(f"There is no trial of {policy!r} on conversation {conversation!r}; see .trials.")

    def summaries(self, policy: str, conversation: int | str = 0) -> list[str]:
        """What the summariser wrote, in order and unedited, whether or not it was accepted."""
        replies = [(call.lane, call.reply) for call in self.trace(policy, conversation) if call.reply]
        by_server = [text for _, reply in replies for block in reply.blocks if (text := server_summary(block))]
        return by_server or [reply.text for lane, reply in replies if lane == LANE]

    def figures(self) -> dict[str, Figure]:
        first = self.trials[self.trials["conversation"] == self.trials["conversation"].iloc[0]]
        figures = {"context": plots.context_by_policy(first)}
        if self.probes.empty:
            return figures
        drawings = {
            "recall_by_age": (plots.recall_by_age, self.by_age),
            "losses": (plots.losses, self.probes),
            "survival": (plots.survival, self.survival if self.survival["edits"].any() else self.survival[:0]),
            "recall_against_cost": (plots.recall_against_cost, self.summary.dropna(subset=["cost_usd"])),
        }
        return figures | {name: drawn(draw, frame) for name, (draw, frame) in drawings.items() if len(frame)}

    def report(self) -> Report:
        return write_up(self)

    @cached_property
    def _turns(self) -> pd.DataFrame:
        pairs = zip(self._saved, self.traces, strict=True)
        frame = pd.concat([turn_rows(*pair, self.scorer, self.manifest) for pair in pairs], ignore_index=True)
        is_probe = frame["kind"] == "probe"
        frame["correct"] = correctness(frame["outcome"]).where(is_probe)
        frame["recalled"] = frame["correct"].mask(is_probe & (frame["outcome"] == "does_not_fit"), 0)
        frame = frame.reindex(columns=list(dict.fromkeys([*_FIRST_COLUMNS, *frame, *_WHOLE_NUMBERS])))
        frame = frame.astype(dict.fromkeys(_WHOLE_NUMBERS, "Int64") | dict.fromkeys(_FLAGS, "boolean") | _TEXTS)
        return frame.assign(window=self.manifest["settings"]["window"], **self._labels, **self._cost_labels)

    @cached_property
    def _whole(self) -> pd.DataFrame:
        """Half a conversation would look cheap, and would have only young facts."""
        failed = (self._turns["outcome"] == "error").groupby([self._turns["policy"], self._turns["conversation"]])
        return self._turns[~failed.transform("any")]

    @property
    def _cost_labels(self) -> dict[str, str]:
        origin = "measured" if self.is_billed else "simulated"
        return {"cost_model": self.manifest["pricing"]["model"], "cost_origin": origin}

    def _rates(self, frame: pd.DataFrame, by: str, measure: str, name: str) -> pd.DataFrame:
        rows = [
            (policy, level, *vars(intervals.rate(group[measure], group["conversation"])).values())
            for policy, own in frame.groupby("policy", sort=False)
            for level, group in own.groupby(by, observed=True)
        ]
        return pd.DataFrame(rows, columns=["policy", by, name, "low", "high", "n"]).assign(**self._labels)


def _summarise(turns: pd.DataFrame) -> dict[str, Any]:
    probes, conversations = turns[turns["kind"] == "probe"], turns["conversation"].nunique()
    recall = intervals.rate(probes["recalled"], probes["conversation"])
    corrected = probes[probes["was_corrected"] & probes["correct"].notna()]
    cost = stats.mean(turns.groupby("conversation")["cost_usd"].agg(lambda costs: costs.sum(skipna=False)))
    fitted = turns["outcome"] != "does_not_fit"
    means = ("calls", "edits", "summaries", "summaries_cut_off", "rewritten_tokens", "side_cost_usd")
    return {
        "recall": recall.value,
        "low": recall.low,
        "high": recall.high,
        "probes": recall.n,
        "conversations": conversations,
        "in_context": probes["in_context"].astype(float).mean(),
        "stale": int((corrected["outcome"] == "stale").sum()),
        "corrections_answered": len(corrected),
        "turns_that_fit": fitted.mean(),
        "mean_context": turns["context_tokens"].astype(float).mean(),
        "peak_context": turns["context_tokens"].astype(float).max(),
        **{name: turns[name].sum(skipna=False) / conversations for name in means},
        "summaries_rejected": turns["summaries_rejected"].sum() / conversations,
        "cache_hit_rate": turns["cache_read"].sum() / (turns["prompt_tokens"].sum() or np.nan),
        "billed_hit_rate": turns["billed_cache_read"].sum() / (turns["billed_prompt_tokens"].sum() or np.nan),
        "cost_usd": cost.value,
        "cost_low": cost.low,
        "cost_high": cost.high,
    }
