"""Each call of a trace: its size, how it ended, and which earlier call it is compared with."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ctxlab.core import Block, Call, Prompt, Usage
from ctxlab.core.prompt import shown_text
from ctxlab.experiments.conversation.timeline import seen_blocks

MISFIT, FAILED, SCRIPTED = "did not fit", "failed", "scripted"
# A trace keeps only the message of a DoesNotFit.
_TOO_LONG = re.compile(r"The prompt has ([\d,]+) tokens|The request does not fit(?:.*?(\d+) tokens >)?")


@dataclass(frozen=True)
class Step:
    """`blocks` are what the model saw, after any edit by the server. `ending` is a reply's stop, or why it has none."""

    call: Call
    blocks: tuple[Block, ...]
    ending: str
    tokens: int | None
    before: int | None = None  # the index of the call that it is compared with
    rewrites: bool = False  # whether that call's blocks are no longer its prefix

    @property
    def usage(self) -> Usage | None:
        """None where no model read the prompt."""
        return self.call.reply.usage if self.call.reply and self.ending != SCRIPTED else None

    @property
    def has_text(self) -> bool:
        """A run keeps only the outline of a prompt that did not fit."""
        return self.ending != MISFIT or any(block.text for block in self.blocks)

    @property
    def origin(self) -> str:
        """A real model times its reply, or gives the service's own reason for stopping."""
        reply = self.call.reply
        return "measured" if reply and (reply.seconds is not None or "stop_reason" in reply.details) else "simulated"


def read_steps(calls: Sequence[Call]) -> list[Step]:
    """A call is compared with the last one of its lane whose text was kept.

    A side call is compared with the call just before it if it shares more with that one, as a summariser does with
    the conversation, or a subagent with another that had the same briefing.
    """
    steps: list[Step] = []
    latest: dict[str, int] = {}
    for index, call in enumerate(calls):
        step = Step(call, seen_blocks(call) if call.reply else call.prompt.blocks, *_ending(call))
        before, shared, rewrites = latest.get(call.lane), 0, False
        if before is not None:
            earlier = steps[before].blocks
            rewrites = (shared := unchanged_length(earlier, step.blocks, step.has_text)) < len(earlier)
            rewrites |= tools_text(steps[before].call.prompt) != tools_text(call.prompt)
        may_borrow = steps and (before is None or call.lane != "main")
        if may_borrow and unchanged_length(steps[-1].blocks, step.blocks) > shared:
            before, rewrites = index - 1, False
        steps.append(Step(call, step.blocks, step.ending, step.tokens, before, rewrites))
        if step.has_text:
            latest[call.lane] = index
    return steps


def unchanged_length(before: Sequence[Block], now: Sequence[Block], by_text: bool = True) -> int:
    """The number of leading blocks in common."""
    for index, (old, new) in enumerate(zip(before, now, strict=False)):
        if old is not new and (old.name != new.name or (by_text and not same_content(old, new))):
            return index
    return min(len(before), len(now))


def same_content(old: Block, new: Block) -> bool:
    """A moved breakpoint is no change, but a new order of a call's arguments is one."""
    parts = ("role", "result_of", "is_error", "opaque", "call")
    return all(getattr(old, part) == getattr(new, part) for part in parts) and shown_text(old) == shown_text(new)


def tools_text(prompt: Prompt) -> str:
    """The tools and the answer's schema, which come before the blocks."""
    parts = [f"{t.name}: {t.description}\n{json.dumps(dict(t.parameters), ensure_ascii=False)}" for t in prompt.tools]
    return "\n\n".join([*parts, *([f"Schema: {json.dumps(dict(prompt.schema))}"] if prompt.schema else [])])


def call_table(steps: Sequence[Step]) -> pd.DataFrame:
    """One row per call. What is unknown, such as the cache's part in a call that failed, is missing."""
    answered = [step for step in steps if step.usage and step.call.reply]
    models = dict.fromkeys(step.call.reply.model for step in answered if step.call.reply and step.call.reply.model)
    frame = pd.DataFrame(
        {
            "lane": step.call.lane,
            "tokens": step.tokens,
            "cache_read": step.usage and step.usage.cache_read,
            "cache_write": step.usage and step.usage.cache_write,
            "output": step.usage and step.usage.output,
            "ending": step.ending,
            "rewrites": step.rewrites,
        }
        for step in steps
    )
    frame = frame.astype(dict.fromkeys(("tokens", "cache_read", "cache_write", "output"), "Int64"))
    unnamed = "a scripted model" if answered else "no model replied"
    origins = " and ".join(dict.fromkeys(step.origin for step in answered)) or "nothing measured"
    return frame.rename_axis("call").assign(model=", ".join(models) or unnamed, origin=origins)


def _ending(call: Call) -> tuple[str, int | None]:
    if reply := call.reply:
        ending = SCRIPTED if reply.details.get("scripted") else reply.stop.replace("_", " ")
        return ending, reply.details.get("context_tokens", reply.usage.prompt)
    if too_long := _TOO_LONG.match(call.error or ""):
        size = too_long[1] or too_long[2]
        return MISFIT, int(size.replace(",", "")) if size else None
    return (FAILED if any(block.text for block in call.prompt) else MISFIT), None
