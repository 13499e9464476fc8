"""The prefix cache of a serving engine, after vLLM: whole blocks, no breakpoints, no lifetime, and a fixed capacity."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ctxlab.core import InputError


@dataclass(frozen=True)
class HashedPrompt:
    """A prompt known only by the ids of its blocks, as in the Mooncake traces. The last block may be partial."""

    block_ids: Sequence[Hashable]
    tokens: int


def simulate_engine(
    prompts: Iterable[Sequence[int] | HashedPrompt], *, block_size: int = 16, capacity_tokens: int | None = None
) -> pd.DataFrame:
    """One row per prompt, served in order: prompt_tokens, cache_read, held_tokens, model and origin.

    A prompt given as token ids reuses whole blocks only and always recomputes its last token. A HashedPrompt follows
    its trace's convention: each leading block already held is a hit, up to the prompt's length. The least recently
    used block goes first, tails before heads. The hit rate is `cache_read.sum() / prompt_tokens.sum()`.
    """
    if not isinstance(block_size, int) or block_size < 1:
        raise InputError(f"block_size is {block_size!r}; give a whole number of tokens, 1 or more.")
    if capacity_tokens is not None and not capacity_tokens >= 0:
        raise InputError(f"capacity_tokens is {capacity_tokens!r}; give zero or more, or None for no limit.")
    held: OrderedDict[int, None] = OrderedDict()
    key_of: dict[tuple[int, Hashable], int] = {}
    rows = []
    for number, prompt in enumerate(prompts):
        blocks, tokens, reusable = _blocks(prompt, block_size, number)
        parent = -1
        keys = [parent := key_of.setdefault((parent, block), len(key_of)) for block in blocks]
        leading = next((index for index, key in enumerate(keys) if key not in held), len(keys))
        for key in reversed(keys):
            held[key] = None
            held.move_to_end(key)
        while capacity_tokens is not None and len(held) * block_size > capacity_tokens:
            held.popitem(last=False)
        rows.append((tokens, min(leading * block_size, reusable), len(held) * block_size))
    frame = pd.DataFrame(rows, columns=["prompt_tokens", "cache_read", "held_tokens"], dtype="int64")
    return frame.assign(model=f"serving engine, {block_size}-token blocks", origin="simulated")


def _blocks(prompt: Sequence[int] | HashedPrompt, size: int, number: int) -> tuple[Sequence[Hashable], int, int]:
    """Its blocks, its length, and the most of it that can come from the cache."""
    if isinstance(prompt, HashedPrompt):
        if not prompt.tokens // size <= len(prompt.block_ids) <= -(-prompt.tokens // size):
            raise InputError(
                f"Prompt {number} has {prompt.tokens:,} tokens in {len(prompt.block_ids):,} blocks, which does not "
                f"fit block_size={size}. Pass the block size that the trace was hashed with."
            )
        return prompt.block_ids, prompt.tokens, prompt.tokens
    if isinstance(prompt, str):
        raise InputError(f"Prompt {number} is text; pass its token ids, such as model.render(prompt).ids.")
    ids = prompt.tolist() if hasattr(prompt, "tolist") else prompt  # a tensor's elements hash by identity
    blocks = [tuple(ids[start : start + size]) for start in range(0, len(ids) - size + 1, size)]
    return blocks, len(ids), max(0, len(ids) - 1) // size * size
