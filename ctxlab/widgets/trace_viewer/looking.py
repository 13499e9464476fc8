"""Where a local model looks as it writes a call's reply."""

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from ctxlab.core import InputError
from ctxlab.widgets.trace_viewer.sizes import wrote
from ctxlab.widgets.trace_viewer.steps import Step

if TYPE_CHECKING:
    from ctxlab.models.local.model import LocalModel
    from ctxlab.models.local.tokens import Rendered


@dataclass(frozen=True)
class Look:
    mass: dict[str, float]  # by block, and for the first token, the template and the reply itself
    weights: np.ndarray  # [token]
    rendered: "Rendered"
    method: str

    def shades(self, block: str, text: str) -> list[tuple[str, float]] | None:
        """The block's text in pieces, each with its weight. The bytes of one character are one piece.

        None if the model saw the block in another form, as it does a tool call.
        """
        rendered = self.rendered
        if not (span := rendered.spans.get(block)) or not (core := text.strip()):
            return None
        cursor = rendered.text.find(core, rendered.offsets[span.start][0], rendered.offsets[span.stop - 1][1])
        if cursor < 0:
            return None
        pieces, end = [], cursor + len(core)
        for stop, tokens in groupby(span, key=lambda token: min(end, rendered.offsets[token][1])):
            weight = sum(float(self.weights[token]) for token in tokens if token)  # the first token would swamp them
            if stop > cursor:
                pieces.append((rendered.text[cursor:stop], weight))
                cursor = stop
        return pieces


def look(model: "LocalModel", step: Step) -> Look:
    """Raises a CtxlabError that says why, if there is nothing to measure."""
    reply = step.call.reply
    if reply is None or step.usage is None:
        raise InputError("No model answered this call, so there is no attention to read.")
    prompt = step.call.prompt.with_blocks(step.blocks)
    if wrote(model, step) and (any(block.kind != "text" for block in reply.blocks) or not reply.text):
        # The trace has the parsed call and not its tokens. Decoding is greedy, so the model writes them again.
        seen = model.attention(prompt, max_tokens=reply.usage.output)
    elif reply.text.strip():
        seen = model.attention(prompt, answer=reply.text)
    else:
        raise InputError(f"This reply has no text, and {model.name} did not write it, so it cannot be read again.")
    method = f"Attention is from the reply's tokens: the raw mean of all heads, measured on {model.name}."
    if not wrote(model, step):
        method += (
            f" That model did not write the reply, so this says nothing direct about {reply.model or 'its author'}."
        )
    weights = np.asarray(np.nanmean(seen.weights[seen.layers], axis=(0, 1), dtype=np.float64))
    return Look(seen.by_block()["mass"].to_dict(), weights, seen.rendered, method)
