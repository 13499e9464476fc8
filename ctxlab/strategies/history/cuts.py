"""Where a history can be cut, and how to put it together again so that the request is still valid."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, takewhile

from ctxlab.core import Block, Prompt
from ctxlab.core.prompt import Lifetime
from ctxlab.core.text import shared_length
from ctxlab.strategies.history.sizes import shares, size
from ctxlab.strategies.protocol import StrategyModel

SUMMARY, INDEX = "history summary", "history index"  # the names of the blocks that stand in for what was cut


def stable_length(blocks: Sequence[Block]) -> int:
    """The length of the stable prefix: the leading blocks that are system blocks or outlive a request."""
    return sum(1 for _ in takewhile(lambda block: block.role == "system" or block.volatility != "request", blocks))


def is_message(block: Block) -> bool:
    """Whether it is something that the user said, rather than a tool's result or a summary."""
    return block.role == "user" and block.kind == "text" and block.name not in (SUMMARY, INDEX)


def is_thinking(block: Block) -> bool:
    return (block.opaque or {}).get("type") in ("thinking", "redacted_thinking")


def cut_points(blocks: Sequence[Block]) -> list[int]:
    """Each index at which what follows can stand alone: a user's turn, or a step of a tool loop, with no call open."""
    start, points = stable_length(blocks), []
    waiting: set[str] = set()
    for index in range(start, len(blocks)):
        block, before = blocks[index], blocks[index - 1]
        if index > start and not waiting:
            opens_turn = is_message(block) and (before.role == "assistant" or before.kind == "tool_result")
            if opens_turn or (block.role == "assistant" and before.kind == "tool_result"):
                points.append(index)
        if block.call:
            waiting.add(block.call.id)
        waiting.discard(block.result_of or "")
    return points


def choose_cut(prompt: Prompt, model: StrategyModel, keep: float) -> int | None:
    """The earliest cut after which the history is at most `keep` of the whole context, or of the window if smaller.

    The stable prefix stays on top of that. Beside a large prefix a cut therefore frees little, and the trigger soon
    fires again: lower `keep` by the prefix's share of the context.

    The newest exchange stays whatever its size. None if there is nothing before it.
    """
    if not (points := cut_points(prompt.blocks)):
        return None
    tokens = size(prompt, model)
    before = [0.0, *accumulate(shares(prompt, tokens))]
    room = keep * min(tokens, model.window or tokens)
    return next((point for point in points if before[-1] - before[point] <= room), points[-1])


def cut_at(prompt: Prompt, point: int, stand_in: Sequence[Block] = ()) -> Prompt:
    """The stable prefix, `stand_in`, and all from `point` on. A cut inside a tool loop keeps the user's request."""
    blocks, start = prompt.blocks, stable_length(prompt.blocks)
    request: list[Block] = []
    if blocks[point].role == "assistant":
        for block in reversed(blocks[start:point]):
            if is_message(block):
                request.insert(0, block)
            elif request:
                break
        if not request and not stand_in:  # an earlier summary may be all that opens the conversation
            request = [block for block in blocks[start:point] if block.name in (SUMMARY, INDEX)]
    return edited(prompt, [*blocks[:start], *stand_in, *request, *blocks[point:]])


def edited(prompt: Prompt, blocks: Sequence[Block]) -> Prompt:
    """`blocks` in place of the prompt's, less the thinking after the first change: it is bound to what came before."""
    same = shared_length(prompt.blocks, blocks)
    return prompt.with_blocks([*blocks[:same], *(block for block in blocks[same:] if not is_thinking(block))])


def with_breakpoints(prompt: Prompt, lifetime: Lifetime = "5m") -> Prompt:
    """A breakpoint after the stable prefix, which survives every edit, and one on the newest user block."""
    blocks, start = list(prompt.blocks), stable_length(prompt.blocks)
    newest = next((index for index in reversed(range(len(blocks))) if blocks[index].role == "user"), -1)
    marked = sum(bool(tool.cache) for tool in prompt.tools) + sum(bool(block.cache) for block in blocks)
    wanted = [newest] if any(block.cache for block in blocks[:start]) else [newest, start - 1]
    for index in wanted[: max(0, 4 - marked)]:  # Claude allows four
        if index >= 0 and not blocks[index].cache and not is_thinking(blocks[index]):
            blocks[index] = replace(blocks[index], cache=lifetime)
    return prompt.with_blocks(blocks)
