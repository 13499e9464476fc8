"""Audits a log of Messages requests: what each read from the cache, why it missed, and what that cost."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ctxlab.caching import audit_view
from ctxlab.caching.cache import Cache, Outcome, Record
from ctxlab.caching.causes import FIXES, REMARKS, Diagnosis, Finding
from ctxlab.caching.log import BadLine, Source, read_log
from ctxlab.caching.prefix import Count
from ctxlab.caching.prices import Price, cost_usd
from ctxlab.caching.rules import RULES, Rules
from ctxlab.caching.simulator import TOKEN_COLUMNS, counted_by, timeline, token_columns
from ctxlab.caching.what_if import Step, WhatIfs

_COUNTS = (*TOKEN_COLUMNS, "predicted_read", "observed_read", "lost_tokens")
_AMOUNTS = ("time", "cost_usd", "lost_usd", "seconds", "first_token_seconds")
_CAUSE_COLUMNS = ["cause", "avoidable", "requests", "lost_tokens", "lost_usd", "line", "place", "detail", "fix"]


@dataclass(eq=False, repr=False)
class Audit:
    """`requests` has one row per request, in the order of the log.

    Its token columns and cost are the logged ones where the line had usage (origin "measured"), and otherwise those
    that the rules give ("simulated"). `lost_usd` is what the unread tokens cost beyond the price of reading them.
    """

    requests: pd.DataFrame
    bad_lines: list[BadLine]
    notes: list[str]
    rules: Rules
    _what_ifs: WhatIfs = field(repr=False)

    @property
    def cost_usd(self) -> float | None:
        """The whole log's cost, or None if that of any request is unknown."""
        costs = self.requests["cost_usd"]
        return None if costs.isna().any() else float(costs.sum())

    @property
    def hit_rate(self) -> float | None:
        """The share of all prompt tokens that were read from the cache."""
        tokens = self.requests[["input", "cache_read", "cache_write"]]
        if tokens.isna().any(axis=None) or not tokens.sum().sum():
            return None
        return float(tokens["cache_read"].sum() / tokens.sum().sum())

    @cached_property
    def causes(self) -> pd.DataFrame:
        """One row per cause, dearest first, each with its worst example. A cold start is not listed."""
        rows = []
        for cause, group in self.requests[self.requests["cause"].isin([*FIXES, *REMARKS])].groupby("cause"):
            worst = group.loc[group["lost_tokens"].fillna(0).idxmax()]
            lost = (group["lost_tokens"].sum(), group["lost_usd"].sum(skipna=False))
            example = worst[["line", "place", "detail"]]
            rows.append((cause, cause in FIXES, len(group), *lost, *example, (FIXES | REMARKS)[str(cause)]))
        frame = pd.DataFrame(rows, columns=_CAUSE_COLUMNS).astype({"avoidable": "bool", "lost_usd": "float64"})
        return frame.sort_values(["lost_usd", "lost_tokens"], ascending=False, ignore_index=True)

    @property
    def avoidable(self) -> list[str]:
        """The causes that a change to the requests would remove, dearest first. Empty for a healthy log."""
        return list(self.causes.loc[self.causes["avoidable"], "cause"])

    def what_ifs(self, rates: Iterable[float] = (0.1, 10.0)) -> pd.DataFrame:
        """Replays the log under each of several changes. `rates` are multiples of the logged traffic rate.

        Every row is simulated, the first with nothing changed, so that a saving never compares a best case with a bill.
        """
        return self._what_ifs.table(rates)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, in which whatever is unknown is null."""
        return {
            "cost_usd": self.cost_usd,
            "hit_rate": self.hit_rate,
            "rules_as_of": self.rules.as_of,
            "causes": audit_view.plain_rows(self.causes),
            "bad_lines": [vars(bad) for bad in self.bad_lines],
            "notes": self.notes,
            "requests": audit_view.plain_rows(self.requests),
        }

    def __repr__(self) -> str:
        return audit_view.as_text(self._headline(), self.causes, self.notes, self.bad_lines)

    def _repr_html_(self) -> str:
        return audit_view.as_html(self._headline(), self.causes, self.notes, self.bad_lines)

    def _headline(self) -> str:
        return audit_view.headline(self.requests, self.cost_usd, self.hit_rate, self.rules.as_of)


@contextmanager
def collector_paused() -> Iterator[None]:
    """The audit builds millions of objects and no cycles. Scanning them makes its time grow faster than the log."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@collector_paused()
def audit(log: Source, *, rules: Rules = RULES, price: Price | None = None, count: Count | None = None) -> Audit:
    """`log` is the path of a JSONL file, several paths, or the lines as dicts. Nothing is sent anywhere.

    `price` replaces the list price of every model in the log. `count` sizes prompts that have no usage, for example
    `lambda body: client.messages.count_tokens(**body).input_tokens`.
    """
    read = read_log(log, rules=rules, count=count)
    records = read.records
    order = timeline(records)
    cache, diagnosis = Cache(rules), Diagnosis((records[index].request for index, _ in order), rules)
    rows: list[dict[str, Any]] = [{}] * len(records)
    steps = []
    for index, now in order:
        record = records[index]
        outcome = cache.send(record, now)
        finding, shared = diagnosis.explain(record, now, outcome)
        rows[index] = _row(record, outcome, finding, price)
        steps.append(Step(record, now, outcome.sizes, shared, finding.change, finding.lead))
    frame = pd.DataFrame(rows).astype(dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(_AMOUNTS, "float64"))
    for name in ("cause", "place", "detail"):  # None, not NaN, so that `cause is None` and `if cause` work
        frame[name] = pd.Series([row[name] for row in rows], dtype=object)
    notes = [*read.notes, *_notes(frame, records, rules)]
    return Audit(frame, read.bad_lines, notes, rules, WhatIfs(steps, rules, price))


def _row(record: Record, outcome: Outcome, finding: Finding, price: Price | None) -> dict[str, Any]:
    model, usage = record.request.model, outcome.billed
    cost = lost = lost_usd = None
    if usage:
        cost = cost_usd(model, usage, price=price, details=record.details)
        lost = max(0, min(finding.could_read, usage.prompt) - usage.cache_read)
        lost_usd = None if cost is None else 0.0
    if usage and lost and cost is not None:
        # A longer read takes the place of what came next in the prompt: 1h writes, 5m writes, then plain input.
        written = min(lost, usage.cache_write)
        ideal = replace(
            usage,
            input=usage.input - (lost - written),
            cache_read=usage.cache_read + lost,
            cache_write=usage.cache_write - written,
            cache_write_1h=max(0, usage.cache_write_1h - lost),
        )
        lost_usd = cost - (cost_usd(model, ideal, price=price, details=record.details) or 0.0)
    return {
        "source": record.source,
        "line": record.line,
        "time": record.time,
        "model": model,
        "origin": "measured" if record.usage else "simulated",
        **token_columns(usage),
        "predicted_read": outcome.predicted_read,
        "observed_read": record.usage.cache_read if record.usage else None,
        "tokens": counted_by(record, outcome),
        "cause": finding.cause,
        "place": finding.place,
        "detail": finding.detail,
        "lost_tokens": lost,
        "lost_usd": lost_usd,
        "cost_usd": cost,
        "seconds": record.seconds,
        "first_token_seconds": record.first_token_seconds,
    }


def _notes(frame: pd.DataFrame, records: list[Record], rules: Rules) -> list[str]:
    notes = []
    if simulated := int((frame["origin"] == "simulated").sum()):
        notes.append(
            f"Requests with no usage: {simulated:,}. Their reads are the best case under the rules, their cost leaves "
            "out the output, and unless counted their tokens are estimates."
        )
    if several := sum(record.several_passes for record in records):
        notes.append(
            f"Requests whose usage adds up several passes: {several:,}. It prices them, but is not compared with "
            "the prediction."
        )
    if overruled := sum(bool(record.request.rejected and record.usage) for record in records):
        notes.append(f"Requests that the rules reject, but that were billed: {overruled:,}. The rules may be stale.")
    if unknown := [model for model in frame["model"].unique() if rules.of(model).minimum is None]:
        notes.append(f"The cache minimum is unknown for {', '.join(unknown)}; only logged usage shows what it caches.")
    unpriced = frame["cost_usd"].isna()
    if unpriced.any():
        note = f"The cost is unknown for {unpriced.sum():,} requests to {', '.join(frame['model'][unpriced].unique())}."
        notes.append(note if unpriced.all() else f"{note} The rest cost {audit_view.dollars(frame['cost_usd'].sum())}.")
    return notes
