"""Price recorded conversations under each history policy, at several windows."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from tqdm.auto import tqdm

from ctxlab.caching.prefix import Reader
from ctxlab.caching.prices import Price, cost_usd
from ctxlab.caching.projection import project, uncached_usd
from ctxlab.caching.rules import RULES
from ctxlab.core import InputError, Usage
from ctxlab.experiments.models import PRICED_AS
from ctxlab.experiments.replay.result import FULL, ReplayResult
from ctxlab.experiments.replay.stand_in import Pace, Played, StandIn, play
from ctxlab.runs.store import Folder, Store
from ctxlab.strategies.history import Policy, Trigger, compact, keep_everything, mask, summarise, truncate
from ctxlab.tasks.transcripts import Transcript, read_transcripts

POLICIES: dict[str, Policy] = {
    FULL: keep_everything,
    "truncate": truncate(),
    "mask": mask(),
    "summarise": summarise(),
    "compact": compact(),
}
_DEFAULT_TRIGGER = Trigger()


def replay(
    transcripts: Any,
    *,
    policies: str | Iterable[str] | Mapping[str, Policy] = tuple(POLICIES),
    windows: Sequence[int] | None = None,
    trigger: Trigger = _DEFAULT_TRIGGER,
    summary_tokens: int = 300,
    gap_seconds: float = 30.0,
    step_seconds: float = 5.0,
    priced_as: str = PRICED_AS,
    price: Price | None = None,
    out: Folder | None = None,
    progress: bool = True,
) -> ReplayResult:
    """What `transcripts` would have cost on `priced_as` under each policy. This gives cost, not quality.

    No model is called. Every reply is the recorded one, and every summary is `summary_tokens` of filler. A user's turn
    comes `gap_seconds` after the last call, and any other call after `step_seconds`. The default `windows` are a
    quarter, a half and the whole of a round number that holds the longest conversation.
    """
    arms = _named(policies)
    if not all(0 <= seconds < math.inf for seconds in (gap_seconds, step_seconds)):
        raise InputError(f"The gap is {gap_seconds!r} seconds and the step {step_seconds!r}; each must be 0 or more.")
    if not isinstance(summary_tokens, int) or summary_tokens < 1:
        raise InputError(f"summary_tokens is {summary_tokens!r}; give a number of tokens, at least 1.")
    if windows is not None and not (windows and all(isinstance(window, int) and window > 0 for window in windows)):
        raise InputError(f"The windows are {windows!r}; give numbers of tokens, such as 4000,8000,16000.")
    if RULES.of(priced_as).minimum is None or cost_usd(priced_as, Usage(), price=price) is None:
        raise InputError(
            f"The cache rules or the price of {priced_as!r} are unknown. Name a listed Claude model, such as "
            f"{PRICED_AS}; price= (--price) sets other rates for it."
        )
    store, source = Store(out, "replay"), read_transcripts(transcripts)
    # Each call follows a reply. With no gap, the cache would take them for concurrent requests, which miss each other.
    pace = Pace(*(max(seconds, 2 * RULES.first_token_seconds) for seconds in (gap_seconds, step_seconds)))
    model = StandIn(priced_as, None, summary_tokens, pace, Reader())

    unedited = [
        _bill(each, play(each, keep_everything, trigger, model), priced_as, price) for each in source.conversations
    ]
    swept = sorted(set(windows or _windows_up_to(max(bill["needs_tokens"] for bill in unedited))))

    def rows(transcript: Transcript, full: dict[str, Any]) -> Iterator[dict[str, Any]]:
        reader = Reader()
        for window in swept:
            for name, policy in arms.items():
                bill = full
                if policy is not keep_everything:
                    played = play(transcript, policy, trigger, replace(model, window=window, reader=reader))
                    if played.edits or len(played.calls) > full["calls"]:
                        bill = _bill(transcript, played, priced_as, price)
                cell = {"policy": name, "window": window, "conversation": transcript.name, "task": transcript.task}
                yield {**cell, "fits": bill["needs_tokens"] <= window, **bill}

    pairs = tqdm(list(zip(source.conversations, unedited, strict=True)), "replay", unit="chat", disable=not progress)
    table = {"rows": [row for pair in pairs for row in rows(*pair)]}
    settings = {"policies": list(arms), "windows": swept, "trigger": asdict(trigger), "summary_tokens": summary_tokens}
    store.put("rows", table)
    manifest = store.start(
        model={"kind": "scripted", "name": priced_as},
        data=source.name,
        settings={**settings, "gap_seconds": gap_seconds, "step_seconds": step_seconds},
        pricing={"model": priced_as, "price": price and asdict(price)},
        notes=list(source.notes),
        trials=["rows"],
    )
    result = ReplayResult(manifest, [table])
    if store.folder:
        result.save(store.folder)
    return result


def _named(policies: str | Iterable[str] | Mapping[str, Policy]) -> dict[str, Policy]:
    """With the full history first, since the others are read against it."""
    if isinstance(policies, Mapping):
        if policies.get(FULL, keep_everything) is not keep_everything or not all(map(callable, policies.values())):
            raise InputError(f"Map names other than {FULL!r} to policies, as in policies={{'mine': mask(keep=1)}}.")
        return {FULL: keep_everything, **policies}
    given = policies.replace(",", " ").split() if isinstance(policies, str) else policies
    names = [str(name).lower().replace("summarize", "summarise") for name in given]
    if unknown := [name for name in names if name not in POLICIES]:
        why = " What a model would save to memory is not in a transcript." * (unknown[0] == "memory")
        raise InputError(f"Cannot replay {unknown[0]!r}; use {', '.join(POLICIES)}, or map names to functions.{why}")
    return {name: POLICIES[name] for name in (FULL, *names)}


def _windows_up_to(tokens: int) -> list[int]:
    largest = 1000 * 2 ** max(0, math.ceil(math.log2(tokens / 1000)))
    return [largest // 4, largest // 2, largest]


def _bill(transcript: Transcript, played: Played, priced_as: str, price: Price | None) -> dict[str, Any]:
    """A call that is over the window is priced as if it were sent. Leaving it out would make overflowing look cheap."""
    sent = project(played.calls, priced_as, times=[call.started for call in played.calls], price=price)
    if not sent["sent"].all():
        raise InputError(f"{transcript.name} cannot be priced. {sent.loc[~sent['sent'], 'note'].iloc[0]}")
    fresh, read, written, output = (
        sent[name].to_numpy(int) for name in ("input", "cache_read", "cache_write", "output")
    )
    prompts, costs = fresh + read + written, sent["cost_usd"].to_numpy()
    is_summary = [call.lane != "main" for call in played.calls]
    is_reply = [not summary for summary in is_summary]
    return {
        "calls": sum(is_reply),
        "edits": sum(not edit.rejected for edit in played.edits),
        "rejected_edits": sum(bool(edit.rejected) for edit in played.edits),
        "summary_calls": sum(is_summary),
        "peak_context": int(prompts[is_reply].max()),
        "needs_tokens": int((prompts + output)[is_reply].max()),
        "prompt_tokens": int(prompts.sum()),
        "cache_read": int(read.sum()),
        "cache_write": int(written.sum()),
        "output_tokens": int(output.sum()),
        "cost_usd": float(costs.sum()),
        "summary_usd": float(costs[is_summary].sum()),
        "uncached_usd": uncached_usd(sent, price),
    }
