"""How a call's tokens, and those that it read from a cache, divide among its blocks."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from ctxlab.caching.tokens import FRAME_TOKENS, Sizes, unscaled_tokens
from ctxlab.core import CtxlabError
from ctxlab.core.prompt import shown_text
from ctxlab.widgets.trace_viewer.steps import Step, tools_text

if TYPE_CHECKING:
    from ctxlab.models.local.model import LocalModel

TOOLS, TEMPLATE = "(tools)", "(template)"
_SLACK_TOKENS = 2 * FRAME_TOKENS


@dataclass(frozen=True)
class Division:
    """By block name, with `TOOLS` or `TEMPLATE` for what belongs to no block. What is unknown is absent."""

    tokens: Mapping[str, int] = field(default_factory=dict)
    cached: Mapping[str, int] = field(default_factory=dict)
    is_counted: bool = False  # by the model's own tokenizer, rather than estimated


def divide(step: Step, before: Step | None, model: "LocalModel | None") -> Division:
    if not step.tokens or not step.has_text:
        return Division()
    # A call that the server compacted was read in several passes, whose cache figures are reported as one.
    read = step.usage.cache_read if step.usage and step.usage.prompt == step.tokens else None
    if model and (not step.usage or wrote(model, step)):
        with suppress(CtxlabError):
            if len(owners := model.render(step.call.prompt).owners) == step.tokens:
                names = [TEMPLATE, *(block.name for block in step.blocks)]
                everywhere, in_prefix = (Counter(o or TEMPLATE for o in part) for part in (owners, owners[: read or 0]))
                cached = {} if read is None else {name: in_prefix[name] for name in names}
                return Division({name: everywhere[name] for name in names}, cached, is_counted=True)
    return _estimated(step, before, read)


def wrote(model: "LocalModel", step: Step) -> bool:
    return bool(step.call.reply and step.call.reply.model == model.name)


def _estimated(step: Step, before: Step | None, read: int | None) -> Division:
    """The measured total, shared out by length between the points that are known.

    Those are the last call's total, if the prompt only grew, and the end of a cached prefix that stops at a block.
    """
    prompt, reply = step.call.prompt, step.call.reply
    on_claude = bool(reply and "stop_reason" in reply.details)
    texts = {TOOLS: tools_text(prompt)} if prompt.tools or prompt.schema else {}
    if prompt.tools and not on_claude:  # Claude is not shown the example
        texts[TOOLS] += "".join(map(shown_text, prompt.tool_example))
    texts |= {block.name: shown_text(block) for block in step.blocks}
    estimates = [0, *accumulate(FRAME_TOKENS + unscaled_tokens(text) for text in texts.values())]
    known = [(len(texts), step.tokens or 0)]
    if before and before.tokens and _only_grew(before, step):
        known.append((len(texts) - len(step.blocks) + len(before.blocks), before.tokens))
    sizes = Sizes(estimates, known)
    if read and len(texts) > 1:
        miss, depth = min((abs(sizes[depth] - read), depth) for depth in range(1, len(texts)))
        if miss <= _SLACK_TOKENS or (on_claude and miss < sizes.total - read):  # Claude reads whole blocks
            sizes = Sizes(estimates, [known[0], (depth, read), *known[1:]])
    spans = dict(zip(texts, pairwise(sizes[depth] for depth in range(len(texts) + 1)), strict=True))
    cached = {} if read is None else {name: max(0, min(stop, read) - start) for name, (start, stop) in spans.items()}
    return Division({name: stop - start for name, (start, stop) in spans.items()}, cached)


def _only_grew(before: Step, step: Step) -> bool:
    return before.call.lane == step.call.lane and not step.rewrites
