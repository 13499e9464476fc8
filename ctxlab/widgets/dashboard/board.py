"""A comparison, a conversation experiment or a fan-out in one shape. What its summary has is taken from there."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ctxlab.core import InputError, Trace
from ctxlab.experiments.compare.result import CompareResult
from ctxlab.experiments.conversation.result import ConversationResult
from ctxlab.experiments.fanout.result import FanOutResult
from ctxlab.experiments.report import Report
from ctxlab.experiments.result import Result

EXPERIMENTS = ("compare", "conversation", "fanout")
CORRECT, NOT_SCORABLE = "correct", "not scorable"
_ARM_COLUMNS = ["arm", "accuracy", "low", "high", "scored", "cost_usd", "cache_hit_rate", "p95_seconds", "is_control"]
_LABELS = ["model", "origin", "cost_model", "cost_origin"]


@dataclass(frozen=True, eq=False)
class Board:
    """`answers` has a row for each question or probe, with its `trial`'s place in `result.traces` and its `call`.

    Its index names a row in a way that stays the same as a run grows.
    """

    result: Result
    arms: pd.DataFrame
    answers: pd.DataFrame
    score: str = "Accuracy"
    cost_per: str = "questions"
    latency_of: str = "a question's calls, summed"

    @cached_property
    def report(self) -> Report:
        return self.result.report()

    @cached_property
    def failures(self) -> pd.DataFrame:
        return self.answers[~self.answers["cause"].isin([CORRECT, NOT_SCORABLE])]

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Counts by arm and cause: the right answers, the failures by frequency, and then what was not scored."""
        table = pd.crosstab(self.answers["arm"], self.answers["cause"]).reindex(self.arms["arm"], fill_value=0)
        order = sorted(table, key=lambda cause: (cause != CORRECT, cause in self.unscored, -table[cause].sum()))
        return table[order].rename_axis(columns=None)

    @cached_property
    def unscored(self) -> set[str]:
        """The causes that are left out of accuracy."""
        return set(self.answers.loc[~self.answers["is_scored"], "cause"])

    @property
    def progress(self) -> tuple[int, int]:
        return len(self.result.traces), len(self.result.manifest["trials"])


def read_board(result: object) -> Board:
    if isinstance(result, CompareResult):
        return _comparison(result)
    if isinstance(result, ConversationResult):
        return _conversation(result)
    if isinstance(result, FanOutResult):
        return _fan_out(result)
    hint = "Use its figures() instead." if isinstance(result, Result) else "For one trace, use trace_viewer."
    raise InputError(
        f"The dashboard takes the result or the folder of compare, conversation or fanout, not this "
        f"{type(result).__name__}. {hint}"
    )


def _comparison(result: CompareResult) -> Board:
    trials = result.trials
    repeats = trials["repeat"].map(lambda repeat: f"/{repeat}" if repeat else "")
    trials = trials.assign(answer=trials["answer"].where(trials["answerable"], "(unanswerable)"))
    answers = _questions(trials, trials["strategy"], trials["question_id"] + repeats)
    return Board(result, _arms(result.summary.rename(columns={"strategy": "arm"})), answers)


def _fan_out(result: FanOutResult) -> Board:
    trials, summary = result.trials, result.summary
    arm, names = (frame["strategy"] + ", " + frame["size"].astype(str) + " docs" for frame in (trials, summary))
    ran = trials.assign(arm=arm, seconds=list(map(_seconds, result.traces)))
    by_arm = ran[~trials["outcome"].isin(["does_not_fit", "error"])].groupby("arm")
    arms = summary.assign(
        arm=names,
        cache_hit_rate=names.map(by_arm["cache_read"].sum() / by_arm["prompt_tokens"].sum()),
        p95_seconds=names.map(by_arm["seconds"].quantile(0.95)),
        is_control=False,
    )
    return Board(result, _arms(arms), _questions(trials, arm, trials["question_id"]))


def _conversation(result: ConversationResult) -> Board:
    probes, saved = result.probes, result._saved
    places = {(trial["policy"], trial["conversation"]): place for place, trial in enumerate(saved)}
    trials = [places[pair] for pair in zip(probes["policy"], probes["conversation"], strict=True)]
    ends = [saved[trial]["calls_by_turn_end"][:turn][-1] for trial, turn in zip(trials, probes["turn"], strict=True)]
    turns = probes["turn"].astype(str)
    answers = probes.assign(
        arm=probes["policy"],
        question="Turn " + turns + ": the " + probes["subject"].astype(str),
        cause=probes["cause"].fillna(CORRECT),
        is_scored=probes["recalled"].notna(),
        trial=trials,
        call=[max(0, end - 1) for end in ends],  # the turn's last, or the one that ended the conversation before it
    )
    seconds: dict[str, list[float | None]] = {}
    for policy, trial in sorted(set(zip(probes["policy"], trials, strict=True))):
        seconds.setdefault(policy, []).extend(call.reply.seconds for call in result.traces[trial] if call.reply)
    p95 = {policy: pd.Series(each, dtype=float).quantile(0.95) for policy, each in seconds.items()}
    arms = result.summary.rename(columns={"policy": "arm", "recall": "accuracy", "probes": "scored"})
    arms = _arms(arms.assign(is_control=False))
    return Board(
        result,
        arms.assign(p95_seconds=arms["arm"].map(p95).astype(float)),
        _named(answers, probes["conversation"] + "/" + turns),
        score="Recall",
        cost_per="conversations",
        latency_of="one model call",
    )


def _arms(summary: pd.DataFrame) -> pd.DataFrame:
    frame = summary.reindex(columns=[*_ARM_COLUMNS, *_LABELS])
    return frame.astype(dict.fromkeys(("accuracy", "low", "high", "cost_usd", "cache_hit_rate", "p95_seconds"), float))


def _questions(trials: pd.DataFrame, arm: pd.Series, item: pd.Series) -> pd.DataFrame:
    ended, is_scored = trials["outcome"].str.replace("_", " "), trials["correct"].notna()
    cause = trials["cause"].fillna(ended).where(is_scored | ended.isin(["error", "does not fit"]), NOT_SCORABLE)
    return _named(trials.assign(arm=arm, cause=cause, is_scored=is_scored, trial=range(len(trials)), call=-1), item)


def _named(answers: pd.DataFrame, item: pd.Series) -> pd.DataFrame:
    names = pd.Index(answers["arm"] + "/" + item, name="failure")
    return answers[["arm", "cause", "question", "answer", "reply", "is_scored", "trial", "call"]].set_axis(names)


def _seconds(trace: Trace) -> float:
    return pd.Series([call.reply.seconds for call in trace if call.reply], dtype=float).sum(skipna=False)
