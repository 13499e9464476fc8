"""What tokens cost on Anthropic's API. List prices come from genai-prices; a missing one is None, never zero."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from numbers import Real
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from ctxlab.core import InputError, Usage
from ctxlab.core.display import Displayed, Table

# genai-prices has these for only some models and dates, and cannot combine them.
_BATCH_FACTOR = 0.5
_US_ONLY_FACTOR = 1.1
_FAST_FACTOR = 2.0  # for a price that the user supplies; a listed model has its own fast rates
_USD_PER_WEB_SEARCH = 0.01


@dataclass(frozen=True)
class Price(Displayed):
    """Standard rates in US dollars per million tokens. Batch, speed and region modifiers apply on top."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            if not isinstance(rate, Real) or not 0 <= float(rate) < math.inf:
                raise InputError(f"The price has {name}={rate!r}; give dollars per million tokens, zero or more.")

    def _table(self) -> Table:
        return Table("US dollars per million tokens", list(vars(self)), [[f"{rate:g}" for rate in vars(self).values()]])


def list_price(model: str, prompt_tokens: int = 0, *, fast: bool = False) -> Price | None:
    """Today's rates for a prompt of this size. Past a tier's threshold, the whole request is dearer."""
    tiers = _tiers(model, fast)
    return next((price for start, price in reversed(tiers) if prompt_tokens > start), None)


def cost_usd(model: str, usage: Usage, *, price: Price | None = None, details: Mapping[str, Any] = {}) -> float | None:
    """The cost of one request, or None if its price is unknown.

    Price requests one by one: a summed Usage would cross tiers that no request crossed. `details` is
    `Reply.details`, or the API's own usage object.
    """
    fast = details.get("speed") == "fast"
    rates = price or list_price(model, usage.prompt, fast=fast)
    if rates is None or details.get("unpriced"):
        return None
    per_million = (
        usage.input * rates.input
        + usage.cache_read * rates.cache_read
        + (usage.cache_write - usage.cache_write_1h) * rates.cache_write_5m
        + usage.cache_write_1h * rates.cache_write_1h
        + usage.output * rates.output
    )
    if price and fast:
        per_million *= _FAST_FACTOR
    if details.get("batch") or details.get("service_tier") == "batch":
        per_million *= _BATCH_FACTOR
    if details.get("inference_geo") == "us":
        per_million *= _US_ONLY_FACTOR
    searches = (details.get("server_tool_use") or {}).get("web_search_requests") or 0
    return per_million / 1e6 + searches * _USD_PER_WEB_SEARCH


def worst_case_usd(
    model: str, prompt_tokens: int, max_tokens: int, *, price: Price | None = None, details: Mapping[str, Any] = {}
) -> float | None:
    """The most that one model pass can cost: every prompt token at the dearest rate, and a reply of full length.

    Pass the request's `speed` and `inference_geo` in `details`. Server-side compaction adds passes to this.
    """
    if prompt_tokens < 0 or max_tokens < 0:
        raise InputError(f"Token counts cannot be negative; got {prompt_tokens} and max_tokens={max_tokens}.")
    ways = (
        Usage(input=prompt_tokens, output=max_tokens),
        Usage(cache_read=prompt_tokens, output=max_tokens),
        Usage(cache_write=prompt_tokens, output=max_tokens),
        Usage(cache_write=prompt_tokens, cache_write_1h=prompt_tokens, output=max_tokens),
    )
    costs = [cost_usd(model, usage, price=price, details=details) for usage in ways]
    return max((cost for cost in costs if cost is not None), default=None)


@cache
def _tiers(model: str, fast: bool) -> tuple[tuple[int, Price], ...]:
    """Each price with the prompt size above which it applies. Cached, as the library takes 0.1 ms a request."""
    try:
        _, listed = get_snapshot().find_provider_model(model, None, "anthropic", None)
    except LookupError:
        return ()
    # The library matches some ids by prefix, which would give a new model an older one's price.
    if _undated(model) != _undated(listed.id):
        return ()
    if fast and not any(variant.when.get("speed") == "fast" for variant in listed.price_variants or ()):
        return ()
    prices = listed.get_prices(datetime.now(UTC), {"speed": "fast"} if fast else None)
    units = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    rates: list[Any] = [getattr(prices, f"{unit}_mtok", None) for unit in units]
    if None in rates:
        return ()
    starts = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return tuple((start, Price(*(_above(start, rate) for rate in rates))) for start in sorted({-1, *starts}))


def _above(start: int, rate: Any) -> float:
    if not isinstance(rate, TieredPrices):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= start), rate.base))


def _undated(model: str) -> str:
    return re.sub(r"-(\d{8}|latest|0)$", "", model)
