"""What `LocalModel` hands back from one prefill."""

from dataclasses import dataclass

from ctxlab.core import Reply
from ctxlab.models.local.alteration import Alteration
from ctxlab.models.local.attention_map import AttentionMap
from ctxlab.models.local.tokens import Rendered
from ctxlab.models.local.turns import Turn


@dataclass(frozen=True)
class Reading:
    """What one prefill gave. `logprob` is in nats, summed over the tokens of the answer that was passed in."""

    reply: Reply
    logprob: float | None
    attention: AttentionMap | None
    tokens: list[int]  # what the prefix cache may take: the prompt and the reply, up to any thought or intervention


def attention_of(turn: Turn, rendered: Rendered, query: str, model: str) -> AttentionMap | None:
    if turn.result.weights is None:
        return None
    thought_tokens = len(turn.context.ids) - len(rendered.ids)
    return AttentionMap(turn.result.weights, rendered, query, turn.rows, model, thought_tokens)


def cacheable(rendered: Rendered, turn: Turn, alteration: Alteration | None) -> list[int]:
    tokens = rendered.ids + ([] if turn.thought else turn.result.tokens[:-1])
    return tokens[: alteration.start] if alteration else tokens
