"""One saved trial as one row per turn. Everything that a scorer decides is decided here, so rescoring is free."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.caching.projection import project
from ctxlab.core import Trace
from ctxlab.experiments.conversation.losses import Fate, Tracer
from ctxlab.experiments.conversation.timeline import Step, rejections, server_summary, steps
from ctxlab.runs.runner import Trial
from ctxlab.strategies.history.summaries import LANE
from ctxlab.strategies.memory import SAVE
from ctxlab.tasks.conversations import Fact
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import Scorer, outcome, words

_UNANSWERED = ("does_not_fit", "error")


def turn_rows(trial: Trial, trace: Trace, scorer: Scorer, manifest: Mapping[str, Any]) -> pd.DataFrame:
    ends, facts = trial["calls_by_turn_end"], [Fact(**fact) for fact in trial["facts"]]
    turns = [bisect_right(ends, index) + 1 for index in range(len(trace))]
    played = list(steps(trace.calls, turns))
    delegated = {turn for call, turn in zip(trace, turns, strict=True) if call.lane not in ("main", LANE)}
    tracer = Tracer(played, facts, delegated, any(SAVE in call.prompt.tools for call in trace))
    by_turn: dict[int, list[Step]] = defaultdict(list)
    for step in played:
        by_turn[step.turn].append(step)
    misfits = {
        turn: entry["misfit"] or None
        for call, turn, entry in zip(trace, turns, trial["ledger"], strict=True)
        if "misfit" in entry and call.lane == "main"
    }
    probes, values = {fact.probed: fact for fact in facts}, {v for f in facts for v in (f.value, f.stale) if v}
    rejected, rows = Counter(rejections(trace.calls, turns)), []
    for turn, kind in enumerate(trial["kinds"], 1):
        answer = trial["answers"][min(turn, len(trial["answers"])) - 1]  # an episode that ended early stays ended
        row = {"policy": trial["policy"], "conversation": trial["conversation"], "turn": turn, "kind": kind}
        row |= {"outcome": answer["stop"] if answer["stop"] in _UNANSWERED else "no question", "reply": answer["text"]}
        row |= _context(by_turn[turn], misfits.get(turn)) | {"summaries_rejected": rejected[turn]}
        if fact := probes.get(turn):
            row |= _probe(fact, tracer.fate(fact), answer, values, scorer)
        rows.append(row)
    totals = _calls(trial, trace, manifest).groupby(pd.Series(turns, dtype=int)).agg(lambda v: v.sum(skipna=False))
    return pd.DataFrame(rows).join(totals.reindex(range(1, len(rows) + 1), fill_value=0), on="turn")


def _context(calls: Sequence[Step], misfit: int | None) -> dict[str, Any]:
    """The turn's largest prompt, and any edit. A prompt that did not fit has only its size."""
    largest = max(calls, key=lambda step: step.tokens, default=None)
    edits = [step for step in calls if step.edit]
    kinds = largest.tokens_by_kind() if largest and not misfit else {}
    return {
        "context_tokens": misfit or (largest and largest.tokens),
        **{f"{kind}_tokens": round(tokens) for kind, tokens in kinds.items()},
        "edit": edits[-1].edit if edits else None,
        "edits": len(edits),
        "rewritten_tokens": sum(step.rewritten_tokens for step in edits),
    }


def _probe(fact: Fact, fate: Fate, answer: Mapping[str, Any], values: set[str], scorer: Scorer) -> dict[str, Any]:
    said = set(words(answer["text"]))
    foils = tuple(said & values - {fact.value})  # a reply that lists every value has not recalled this one
    ended = outcome(
        answer["text"], answer["stop"], Question(fact.subject, fact.subject, (fact.value,), foils=foils), scorer
    )
    if ended == "wrong" and fact.stale in said:
        ended = "stale"
    unanswered = {"correct": None, "does_not_fit": "did not fit", "error": None}
    return {
        "outcome": ended,
        "cause": unanswered.get(ended, fate.cause),
        "age": fact.probed - fact.planted,
        "edits_since": fate.edits,
        "in_context": fate.in_context,
        "held": fate.held,
        "was_corrected": fact.stale is not None,
        "from_log": fact.in_log,
        "subject": fact.subject,
        "answer": fact.value,
    }


def _calls(trial: Trial, trace: Trace, manifest: Mapping[str, Any]) -> pd.DataFrame:
    """One row per call. `billed_*` is under the cache that the cost is for, and the rest is the model's own usage."""
    rows = []
    for call, entry in zip(trace, trial["ledger"], strict=True):
        reply = call.reply if call.reply and not call.reply.details.get("scripted") else None
        summaries = (call.lane == LANE) + any(map(server_summary, reply.blocks)) if reply else 0
        is_billed = "cost_usd" in entry
        rows.append(
            {
                "calls": int(reply is not None),
                "summaries": summaries,
                "summaries_cut_off": int(bool(reply and call.lane == LANE and reply.stop == "cut_off")),
                "prompt_tokens": reply.usage.prompt if reply else 0,
                "cache_read": reply.usage.cache_read if reply else 0,
                "output_tokens": reply.usage.output if reply else 0,
                "billed_prompt_tokens": reply.usage.prompt if reply and is_billed else 0,
                "billed_cache_read": reply.usage.cache_read if reply and is_billed else 0,
                "cost_usd": entry.get("cost_usd", 0.0),
            }
        )
    frame = pd.DataFrame(rows, columns=_CALL_COLUMNS).astype({"cost_usd": float, **dict.fromkeys(_BILLED, float)})
    if manifest["model"]["kind"] != "hosted":
        _project(frame, trial, trace, manifest)
    side = pd.Series([call.lane != "main" for call in trace], dtype=bool)
    return frame.assign(side_cost_usd=frame["cost_usd"].where(side, 0.0))


_BILLED = ("billed_prompt_tokens", "billed_cache_read")
_CALL_COLUMNS = ["calls", "summaries", "summaries_cut_off", "prompt_tokens", "cache_read", "output_tokens"]
_CALL_COLUMNS += [*_BILLED, "cost_usd"]


def _project(frame: pd.DataFrame, trial: Trial, trace: Trace, manifest: Mapping[str, Any]) -> None:
    """Price the calls that were not billed, scripted turns too. Another model's calls share no cache with the rest."""
    pricing, streams = manifest["pricing"], defaultdict(list)
    for index, (call, entry) in enumerate(zip(trace, trial["ledger"], strict=True)):
        if "cost_usd" not in entry:
            streams[call.lane == LANE and manifest["summariser"] is not None].append(index)
    for indices in streams.values():
        price = pricing["price"] and Price(**pricing["price"])
        sent = project((trace.calls[index] for index in indices), pricing["model"], price=price).set_axis(indices)
        tokens = sent[["input", "cache_read", "cache_write"]].astype(float)
        frame.loc[indices, "billed_prompt_tokens"] = tokens.sum(axis=1, skipna=False)
        frame.loc[indices, "billed_cache_read"] = tokens["cache_read"]
        frame.loc[indices, "cost_usd"] = sent["cost_usd"]
