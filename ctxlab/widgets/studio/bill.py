"""What a layout would cost on Claude in service, where each block changes as often as its volatility says."""

import math
from dataclasses import dataclass, replace
from string import ascii_letters

from ctxlab.caching.projection import minimum_warnings, project, uncached_usd
from ctxlab.core import Block, Call, Prompt, Reply, Usage

REQUESTS, TURNS = 1000, 10  # in all, and in each conversation


@dataclass(frozen=True)
class Bill:
    """Dollars for `REQUESTS`, or None where `notes` says why they are unknown."""

    cost_usd: float | None
    uncached_usd: float | None
    notes: list[str]


def bill(prompt: Prompt, answer: str, model: str, gap_seconds: float) -> Bill:
    """The first conversation meets a cold cache. Every later one costs what the second does."""
    reply = Reply((Block("reply", answer, role="assistant"),), Usage())
    calls = [Call(_request(prompt, number), reply) for number in range(2 * TURNS)]
    sent = project(calls, model, gap_seconds=gap_seconds)
    first, second = (part["cost_usd"].sum(skipna=False) for part in (sent[:TURNS], sent[TURNS:]))
    if math.isnan(cost := float(first + second * (REQUESTS / TURNS - 1))):
        why = sent["note"].iloc[0].removesuffix(".")
        return Bill(None, None, [f"No projected cost: {why}."])
    notes = [*_advice(prompt, is_written=sent["cache_write"].any()), *minimum_warnings(prompt, model)]
    return Bill(cost, REQUESTS * uncached_usd(sent[:1]), notes)


def first_invalidated(prompt: Prompt) -> Block | None:
    """The first block that the next request changes. A blank block is not sent."""
    return next((b for b in prompt if b.volatility == "request" and _is_sent(b)), None)


def _request(prompt: Prompt, number: int) -> Prompt:
    versions = {"request": number, "conversation": number // TURNS}
    return prompt.with_blocks(
        _version(block, versions[block.volatility]) if block.volatility in versions else block for block in prompt
    )


def _version(block: Block, number: int) -> Block:
    """Another block of the same size."""
    if block.call:
        return replace(block, call=replace(block.call, name=ascii_letters[number] + block.call.name[1:]))
    if block.opaque:
        return replace(block, opaque={**block.opaque, "signature": ascii_letters[number]})
    return replace(block, text=ascii_letters[number] + block.text[1:]) if _is_sent(block) else block


def _is_sent(block: Block) -> bool:
    return bool(block.text.strip()) or block.kind != "text"


def _advice(prompt: Prompt, is_written: bool) -> list[str]:
    changing = first_invalidated(prompt)
    cut = prompt.blocks.index(changing) if changing else len(prompt)
    stable, rest = prompt.blocks[:cut], prompt.blocks[cut:]
    if is_written and changing and (wasted := next((block for block in rest if block.cache), None)):
        return [
            f"The breakpoint on {wasted.name!r} is written on every request and never read, because {changing.name!r} "
            f"changes each time. Move {changing.name!r} after it, or mark it static if it does not change."
        ]
    if changing and (stranded := next((b for b in rest if b.volatility != "request" and b.text.strip()), None)):
        return [f"{stranded.name!r} cannot be cached while it comes after {changing.name!r}, which changes each time."]
    if changing and not stable:
        return ["Every block is marked as changing on each request. Mark those that do not as static, to cache them."]
    if stable and not stable[-1].cache:
        return [f"Claude caches only up to a breakpoint. The last block that could carry one is {stable[-1].name!r}."]
    return []
