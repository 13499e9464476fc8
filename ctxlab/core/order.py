"""Orderings of ranked items and of blocks."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar, get_args

from ctxlab.core.prompt import Block, Lifetime, Volatility

Item = TypeVar("Item")


def edges_first(ranked: Iterable[Item]) -> list[Item]:
    """A permutation of `ranked`: the best first, the second best last, the weakest in the middle."""
    items = list(ranked)
    return items[::2] + items[1::2][::-1]


def stable_first(blocks: Iterable[Block], lifetime: Lifetime = "5m") -> list[Block]:
    """One request's blocks, least volatile first, with a breakpoint after each level that outlives the request.

    System blocks stay ahead of the rest, so nothing after a per-request system block gets a breakpoint.
    """
    levels = get_args(Volatility)
    ordered = sorted(blocks, key=lambda block: (block.role != "system", levels.index(block.volatility)))
    ordered = [replace(block, cache=None) for block in ordered]
    stable = next((index for index, block in enumerate(ordered) if block.volatility == "request"), len(ordered))
    for index in range(stable):
        if index == stable - 1 or levels.index(ordered[index + 1].volatility) > levels.index(ordered[index].volatility):
            ordered[index] = replace(ordered[index], cache=lifetime)
    return ordered
