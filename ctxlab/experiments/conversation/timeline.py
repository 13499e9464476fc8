"""What the reader saw on each call, and how it differed from the call before. All of it is read from the trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ctxlab.caching.tokens import FRAME_TOKENS, unscaled_tokens
from ctxlab.core import Block, Call
from ctxlab.core.text import shared_length
from ctxlab.strategies.history.cuts import INDEX, SUMMARY, stable_length
from ctxlab.strategies.history.policies import MASKED
from ctxlab.strategies.history.summaries import LANE

BLOCK_KINDS = ("system", "summary", "user", "assistant", "tool_output")


@dataclass(frozen=True)
class Step:
    """A call of the main lane that was answered. `edit` is "summary", "restart", "mask" or "truncation", if any."""

    turn: int
    blocks: tuple[Block, ...]
    tokens: int
    sizes: tuple[float, ...]  # `tokens` shared out among the blocks, by estimate
    edit: str | None
    unchanged: int  # the number of leading blocks that the call before had too

    @property
    def rewritten_tokens(self) -> int:
        """All from the edit on, which no cache can hold."""
        return round(sum(self.sizes[self.unchanged :])) if self.edit else 0

    def tokens_by_kind(self) -> dict[str, float]:
        tokens = dict.fromkeys(BLOCK_KINDS, 0.0)
        for block, size in zip(self.blocks, self.sizes, strict=True):
            stands_in = block.name in (SUMMARY, INDEX)
            tokens["summary" if stands_in else "tool_output" if block.result_of else block.role] += size
        tokens["system"] += self.tokens - sum(self.sizes)  # the tools and their example
        return tokens


def steps(calls: Sequence[Call], turns: Sequence[int]) -> Iterator[Step]:
    """`turns` has the turn of each call."""
    before: list[tuple[str, str]] = []
    summarised = False
    for call, turn in zip(calls, turns, strict=True):
        summarised |= call.lane == LANE and call.reply is not None
        if call.lane != "main" or call.reply is None:
            continue
        blocks = seen_blocks(call)
        now = [(block.name, block.text) for block in blocks]
        same = shared_length(before, now)
        edit = _edit(dict(before), dict(now), summarised) if same < len(before) else None
        tokens = call.reply.details.get("context_tokens", call.reply.usage.prompt)
        estimates = [_estimate(block) for block in blocks]
        tools = sum(unscaled_tokens(f"{tool.description}{tool.parameters}") for tool in call.prompt.tools)
        rate = tokens / (sum(estimates) + tools + sum(map(_estimate, call.prompt.tool_example)))
        yield Step(turn, blocks, tokens, tuple(rate * each for each in estimates), edit, same)
        before, summarised = now, False


def rejections(calls: Sequence[Call], turns: Sequence[int]) -> Iterator[int]:
    """The turn of each summary that was written and not taken up, whether or not the next call fitted."""
    before: dict[str, str] = {}
    summarised = False
    for call, turn in zip(calls, turns, strict=True):
        summarised |= call.lane == LANE and call.reply is not None
        if call.lane == "main":
            now = {block.name: block.text for block in call.prompt}
            if summarised and not _has_new_summary(before, now, summarised):
                yield turn
            before, summarised = now, False


def seen_blocks(call: Call) -> tuple[Block, ...]:
    """The prompt's blocks, after whatever the server says it did to them."""
    assert call.reply
    blocks = [*call.prompt.blocks, *filter(server_summary, call.reply.blocks)]
    if compactions := [index for index, block in enumerate(blocks) if server_summary(block)]:
        summary = Block(SUMMARY, server_summary(blocks[compactions[-1]]))
        blocks = [*blocks[: stable_length(blocks)], summary, *blocks[compactions[-1] + 1 :]]
    applied = call.reply.details.get("context_management", {}).get("applied_edits", ())
    results = [index for index, block in enumerate(blocks) if block.result_of]
    for index in results[: sum(edit.get("cleared_tool_uses", 0) for edit in applied)]:
        blocks[index] = replace(blocks[index], text=MASKED)
    return tuple(blocks)


def server_summary(block: Block) -> str:
    """The text of a compaction block. One that failed has none, and the server then ignores it."""
    opaque = block.opaque or {}
    return (opaque.get("content") or "") if opaque.get("type") == "compaction" else ""


def written(block: Block) -> str:
    return " ".join(map(str, [block.call.name, *block.call.arguments.values()])) if block.call else block.text


def _estimate(block: Block) -> float:
    return FRAME_TOKENS + unscaled_tokens(written(block))


def _has_new_summary(before: dict[str, str], now: dict[str, str], summarised: bool) -> bool:
    """A summary can repeat the last one word for word. It was taken up if blocks have gone as well."""
    dropped = not before.keys() <= now.keys()
    return SUMMARY in now and (now[SUMMARY] != before.get(SUMMARY) or (summarised and dropped))


def _edit(before: dict[str, str], now: dict[str, str], summarised: bool) -> str:
    if _has_new_summary(before, now, summarised):
        return "summary"
    if before.keys() <= now.keys():
        return "mask"
    return "restart" if INDEX in now else "truncation"
