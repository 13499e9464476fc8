import json

import pytest

from ctxlab.caching.engine import HashedPrompt, simulate_engine
from ctxlab.core import InputError

A, B = list(range(12)), list(range(100, 108))


def reads(prompts, **options):
    return simulate_engine(prompts, block_size=4, **options).cache_read.tolist()


def test_only_whole_blocks_are_reused_and_the_last_token_is_recomputed():
    assert reads([A, A, [*A, 0], [*A[:7], 99, 98], [], A[:3]]) == [0, 8, 12, 4, 0, 0]


def test_a_block_is_keyed_by_everything_before_it():
    assert reads([A, [*B[:4], *A[4:], 0]]) == [0, 0]


def test_the_least_recently_used_goes_first_and_tails_before_heads():
    assert reads([A, B, [*A, 0]], capacity_tokens=16) == [0, 0, 8]
    c = [200, 201, 202, 203]
    assert reads([A[:4], B[:4], A[:5], c, A[:5], B[:5]], capacity_tokens=8) == [0, 0, 4, 0, 4, 0]
    assert reads([A, A], capacity_tokens=0) == [0, 0]
    assert simulate_engine([A, B], block_size=4, capacity_tokens=18).held_tokens.tolist() == [12, 16]


def test_a_trace_hashed_at_another_block_size_is_refused():
    with pytest.raises(InputError, match="block size that the trace was hashed with"):
        simulate_engine([HashedPrompt([1, 2], 1000)])


def test_the_mooncake_trace(data_dir):
    with (data_dir / "mooncake" / "conversation_trace.jsonl").open(encoding="utf-8") as file:
        prompts = [HashedPrompt(row["hash_ids"], row["input_length"]) for row in map(json.loads, file)]
    frame = simulate_engine(prompts, block_size=512)
    assert round(100 * frame.cache_read.sum() / frame.prompt_tokens.sum(), 2) == 37.36
