"""How large a history is. On Claude each count is a request, so one count is shared out among the blocks."""

import json

from ctxlab.core import Block, Prompt
from ctxlab.strategies.protocol import StrategyModel

_FRAME_BYTES = 16  # the role markers around a block, so that many short ones are not taken for nothing


def size(prompt: Prompt, model: StrategyModel) -> int:
    """The prompt's tokens. A call still waiting for its result is given an empty one, or it could not be counted."""
    answered = {block.result_of for block in prompt}
    waiting = [Block("result", result_of=b.call.id) for b in prompt if b.call and b.call.id not in answered]
    return model.count_tokens(prompt.extended(waiting) if waiting else prompt)


def shares(prompt: Prompt, tokens: int) -> list[float]:
    """Each block's part of `tokens`, in proportion to its bytes. The tools' definitions take a part too."""
    weights = [weight(block) for block in prompt]
    tools = sum(len(tool.description) + len(str(tool.parameters)) for tool in prompt.tools)
    rate = tokens / (sum(weights) + tools)
    return [rate * each for each in weights]


def weight(block: Block) -> int:
    """Bytes, which follow tokens across scripts better than characters do."""
    hidden = [block.call.name, dict(block.call.arguments)] if block.call else block.opaque and dict(block.opaque)
    text = block.text + (json.dumps(hidden, ensure_ascii=False, default=str) if hidden else "")
    return _FRAME_BYTES + len(text.encode(errors="replace"))
