"""One claim's saved trials as a table, with a row for each arm and item. Scoring happens here, so rescoring is free."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price, cost_usd
from ctxlab.caching.projection import project
from ctxlab.core import Trace, Usage
from ctxlab.experiments.conversation.rows import turn_rows
from ctxlab.runs.outcomes import UNSCORED
from ctxlab.runs.recorder import billed
from ctxlab.runs.runner import Trial
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import Scorer, outcome

_NUMBERS = [
    "correct",
    "calls",
    "documents",
    "context_tokens",
    "hit_share",
    "results_reused",
    "cost_usd",
    "uncached_usd",
]
COLUMNS = ["arm", "item", "context", "outcome", *_NUMBERS, "question", "reply", "answer", "trace"]


@dataclass(frozen=True)
class Finished:
    """`number` is the trial's place among the run's traces."""

    labels: Mapping[str, Any]
    trial: Trial
    trace: Trace
    number: int


def measured(finished: Sequence[Finished], scorer: Scorer, manifest: Mapping[str, Any], priced: bool) -> pd.DataFrame:
    """Simulating a bill is slow, so it is done only if `priced`."""
    rows: list[dict[str, Any]] = []
    by_arm: dict[str, list[Finished]] = defaultdict(list)
    for each in finished:
        by_arm[each.labels["arm"]].append(each)
    for arm, trials in by_arm.items():
        if "conversation" in trials[0].trial:
            rows += [{"arm": arm, **row} for each in trials for row in _probes(each, scorer, manifest)]
        else:
            bills = zip(trials, _bills(trials, manifest) if priced else [{}] * len(trials), strict=True)
            rows += [{"arm": arm, **_answer(each, scorer), **bill} for each, bill in bills]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(_NUMBERS, float))


def _answer(finished: Finished, scorer: Scorer) -> dict[str, Any]:
    question, answer = Question.from_dict(finished.trial["question"]), finished.trial["answers"][0]
    scripted, calls = finished.labels["scripted"], finished.trace.calls
    ended = "scripted" if scripted else outcome(answer["text"], answer["stop"], question, scorer)
    row = {key: finished.labels[key] for key in ("item", "context")} | {"outcome": ended, "trace": finished.number}
    row |= {"question": question.text, "reply": "" if scripted else answer["text"]}
    row |= {"answer": question.answers[0] if question.answers else ""}
    if ended in UNSCORED:  # a trial that broke off would look cheap
        return row
    usages = [call.reply.usage for call in calls if call.reply]
    return row | {
        "correct": None if scripted else ended == "correct",
        "calls": len(usages),
        "documents": len({name for call in calls for block in call.prompt for name in block.documents}),
        "context_tokens": None if scripted else max((usage.prompt for usage in usages), default=0),
        "results_reused": _results_reused(usages) if any(call.prompt.tools for call in calls) else None,
    }


def _results_reused(usages: Sequence[Usage]) -> float | None:
    """Of what a loop's earlier steps added to its first prompt, the share that later steps read from the cache."""
    earlier = [usage.prompt - usages[0].prompt for usage in usages[1:-1]]
    read = [min(size, max(0, u.cache_read - usages[0].prompt)) for size, u in zip(earlier, usages[2:], strict=True)]
    return sum(read) / sum(earlier) if sum(earlier) > 0 else None


def _bills(trials: Sequence[Finished], manifest: Mapping[str, Any]) -> Iterator[dict[str, float]]:
    """Claude's own usage if it ran them. Otherwise an arm is priced as one stream, but scripted trials start cold."""
    pricing = manifest["pricing"]
    model, price = pricing["model"], pricing["price"] and Price(**pricing["price"])
    scripted = trials[0].labels["scripted"]
    is_billed = manifest["model"]["kind"] == "hosted" and not scripted
    if is_billed:
        calls = [vars(call.reply.usage if call.reply else Usage()) for each in trials for call in each.trace]
    else:
        streams = [[each] for each in trials] if scripted else [list(trials)]
        frames = (project((call for each in stream for call in each.trace), model, price=price) for stream in streams)
        calls = [call for frame in frames for call in frame.to_dict("records")]
    waiting = iter(calls)
    for each in trials:
        own = list(islice(waiting, len(each.trace)))
        # A subagent that failed leaves an answer, and a bill without what it should have read.
        is_whole = each.trial["answers"][0]["stop"] not in UNSCORED and all(call.reply for call in each.trace)
        if not is_whole or any(pd.isna(call["input"]) for call in own):
            yield {}
            continue
        plain = [Usage(call["input"] + call["cache_read"] + call["cache_write"], output=call["output"]) for call in own]
        uncached = (cost_usd(model, usage, price=price) for usage in plain)
        tokens = sum(usage.input for usage in plain)
        yield {
            "hit_share": sum(call["cache_read"] for call in own) / tokens if tokens else math.nan,
            "cost_usd": billed(each.trace, each.trial["ledger"], pricing)
            if is_billed
            else sum(c["cost_usd"] for c in own),
            "uncached_usd": sum(math.nan if cost is None else cost for cost in uncached),
        }


def _probes(finished: Finished, scorer: Scorer, manifest: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A probe that does not fit is a miss: keeping a conversation inside its window is the policy's job."""
    turns = turn_rows(finished.trial, finished.trace, scorer, {**manifest, "summariser": None})
    for probe in turns[turns["kind"] == "probe"].to_dict("records"):
        failed = probe["outcome"] == "error"
        yield {
            "item": f"{finished.labels['item']}:{probe['subject']}",
            "context": finished.labels["context"],
            "outcome": probe["outcome"],
            "correct": None if failed else probe["outcome"] == "correct",
            "calls": probe["calls"],
            "context_tokens": None if failed else probe["context_tokens"],
            "question": f"What is the {probe['subject']}?",
            "reply": probe["reply"],
            "answer": probe["answer"],
            "trace": finished.number,
        }
