import genai_prices
import pytest

from ctxlab.caching.prices import Price, cost_usd, list_price, worst_case_usd
from ctxlab.core import InputError, Usage

MIXED = Usage(input=50, cache_read=10_000, cache_write=3_000, cache_write_1h=2_000, output=100)
OWN = Price(input=3, output=15, cache_read=0.3, cache_write_5m=3.75, cache_write_1h=6)

# Anthropic's pricing page, November 2026: input, output, read, 5-minute write, 1-hour write.
PUBLISHED = {
    "claude-fable-5-2": (8, 40, 0.2, 10, 16),
    "claude-mythos-5-2": (8, 40, 0.2, 10, 16),
    "claude-fable-5-1": (10, 50, 0.25, 12.5, 20),
    "claude-fable-5": (10, 50, 1, 12.5, 20),
    "claude-opus-5-5": (4, 20, 0.2, 5, 8),
    **{f"claude-opus-{v}": (5, 25, 0.5, 6.25, 10) for v in ("5", "4-8", "4-7", "4-6", "4-5", "4-5-20251101")},
    "claude-sonnet-5-5": (2, 10, 0.1, 2.5, 4),
    "claude-sonnet-5": (2, 10, 0.2, 2.5, 4),
    "claude-sonnet-4-6": (3, 15, 0.3, 3.75, 6),
    "claude-haiku-5-5": (0.1, 0.5, 0.01, 0.125, 0.2),
    "claude-haiku-4-5-20251001": (1, 5, 0.1, 1.25, 2),
}


@pytest.mark.parametrize("model", PUBLISHED)
def test_list_prices_are_the_published_ones(model):
    assert list_price(model) == Price(*PUBLISHED[model])
    if model != "claude-haiku-5-5":
        assert list_price(model, 900_000) == list_price(model)


@pytest.mark.parametrize("model", PUBLISHED)
@pytest.mark.parametrize("uncached", [50, 150_000])
def test_cost_agrees_with_the_librarys_own_arithmetic(model, uncached):
    usage = MIXED + Usage(input=uncached)
    theirs = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=10_000,
        cache_write_tokens=3_000,
        cache_write_1h_tokens=2_000,
        output_tokens=100,
    )
    expected = genai_prices.calc_price(theirs, model, provider_id="anthropic").total_price
    assert cost_usd(model, usage) == pytest.approx(float(expected))


def test_each_kind_of_token_has_its_own_rate():
    assert MIXED.prompt == 13_050
    assert cost_usd("anything", MIXED, price=OWN) == pytest.approx(0.0204)
    assert cost_usd("claude-sonnet-4-6", MIXED) == pytest.approx(0.0204)
    assert cost_usd("claude-opus-5", MIXED, price=OWN) == pytest.approx(0.0204)


@pytest.mark.parametrize(
    "model", ["claude-opus-5-6", "claude-sonnet-5-6", "claude-opus-4-50", "claude-haiku-4-5-turbo", "gpt-4o", ""]
)
def test_an_unlisted_model_has_no_cost_rather_than_a_neighbours(model):
    assert cost_usd(model, MIXED) is None
    assert cost_usd(model, Usage()) is None
    assert worst_case_usd(model, 10, 10) is None


def test_haikus_tier_counts_cached_tokens_and_raises_the_whole_request():
    at = Usage(input=1_000, cache_read=99_000, output=1_000)
    assert cost_usd("claude-haiku-5-5", at) == pytest.approx(0.00159)
    assert cost_usd("claude-haiku-5-5", at + Usage(input=1)) == pytest.approx(5 * 0.0015901)


@pytest.mark.parametrize("model, price", [("claude-opus-5-5", None), ("claude-fable-5-2", None), ("new", OWN)])
@pytest.mark.parametrize(
    "details, factor",
    [
        ({"service_tier": "standard", "speed": "standard", "inference_geo": "global", "server_tool_use": None}, 1),
        ({"batch": True}, 0.5),
        ({"batch": True, "service_tier": "batch"}, 0.5),
        ({"service_tier": "batch", "inference_geo": "us"}, 0.55),
        ({"speed": "fast", "inference_geo": "us"}, 2.2),
    ],
)
def test_modifiers_multiply(model, price, details, factor):
    standard = cost_usd(model, MIXED, price=price)
    assert cost_usd(model, MIXED, price=price, details=details) == pytest.approx(factor * standard)


def test_what_cannot_be_priced_is_unknown():
    assert cost_usd("claude-sonnet-5-5", MIXED, details={"speed": "fast"}) is None
    assert cost_usd("claude-sonnet-5-5", MIXED, details={"unpriced": "another model took part"}) is None


def test_web_searches_are_added_and_not_discounted():
    details = {"batch": True, "server_tool_use": {"web_search_requests": 3}}
    assert cost_usd("claude-sonnet-4-6", MIXED, details=details) == pytest.approx(0.0102 + 0.03)


def test_the_worst_case_is_an_hour_long_write_and_a_full_reply():
    assert worst_case_usd("claude-sonnet-5-5", 10_000, 1_000) == pytest.approx(0.05)
    assert worst_case_usd("claude-haiku-5-5", 200_000, 1_000) == pytest.approx(0.2025)
    assert worst_case_usd("claude-opus-5-5", 10_000, 1_000, details={"speed": "fast"}) == pytest.approx(0.2)
    assert worst_case_usd("new", 10**6, 0, price=Price(7, 1, 0, 0, 0)) == pytest.approx(7)


@pytest.mark.parametrize("rate", [-1, float("nan"), float("inf"), "3", None])
def test_a_price_must_be_a_sum_of_money(rate):
    with pytest.raises(InputError, match="dollars per million"):
        Price(rate, 15, 0.3, 3.75, 6)
