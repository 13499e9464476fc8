"""What was in front of the model when it answered, and how much of its attention the gold evidence got."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctxlab.core import Call, Trace
from ctxlab.experiments.compare.design import Plan
from ctxlab.strategies.blocks import document_text
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.scoring import abstains, content_words, mentions

_SUPPORTED_SHARE = 0.8


def answering_call(trace: Trace) -> Call | None:
    answered = [call for call in trace if call.reply]
    return next((call for call in reversed(answered) if call.lane == "main"), answered[-1] if answered else None)


def context_text(call: Call, question: str) -> str:
    """What the model was shown, without its own words or the question."""
    shown = (
        block.text for block in call.prompt if block.role != "assistant" and block.name not in ("rules", "closing")
    )
    return "\n\n".join(text for text in shown if text != question)


def read_evidence(plan: Plan, episode: Mapping[str, Any], call: Call | None) -> dict[str, Any]:
    if call is None or episode["answers"][0]["stop"] in ("does_not_fit", "error"):
        return {"in_context": None}
    question, answer, by_id = plan.question, episode["answers"][0], plan.corpus.by_id
    context = context_text(call, question.text)
    # A user's layout need not label its blocks, so documents are also recognised by their text.
    labelled = (name for block in call.prompt for name in block.documents if name in by_id)
    recognised = (n for n in (*episode["retrieved"], *question.gold) if n in by_id and by_id[n].text in context)
    in_context = list(dict.fromkeys([*labelled, *recognised]))

    claimed = set() if abstains(answer["text"]) else content_words(answer["text"]) - content_words(question.text)
    needed = {*question.gold, *answer["citations"]}
    unused = [n for n in in_context if n not in needed and not _supports(document_text(by_id[n]), claimed)]
    snippets = "\n".join(block.text for block in call.prompt if block.result_of and not block.documents)
    return {
        "in_context": in_context,
        "unused": len(unused),
        "supported": _supports(context, claimed) if claimed else None,
        "answer_in_snippet": any(mentions(snippets, text) for text in question.answers),
    }


def gold_attention(model: Any, call: Call, gold: Sequence[Document]) -> dict[str, float]:
    """The answer's raw attention on the gold documents in the prompt, averaged over layers and heads."""
    if not gold or model.why_no_attention or not call.reply or not call.reply.text.strip():
        return {}
    rendered, tokens = model.render(call.prompt), set()
    for document in gold:
        blocks = [block for block in call.prompt if block.documents == (document.id,)]
        tokens |= {position for block in blocks for position in rendered.spans[block.name]}
        if not blocks and (start := rendered.text.find(document.text)) >= 0:
            stop = start + len(document.text)
            tokens |= {position for position, (a, b) in enumerate(rendered.offsets) if a < stop and b > start}
    if not (at := sorted(tokens - {0})):
        return {}
    seen = model.attention(call.prompt, None, answer=call.reply.text)
    mass = float(np.mean(seen.weights[seen.layers][..., at].sum(-1)))
    return {"gold_attention": mass, "gold_vs_uniform": mass / float(seen.uniform()[at].sum())}


def _supports(text: str, claimed: set[str]) -> bool:
    """Whether `text` holds every number of a claim and most of its other words."""
    missing = claimed - content_words(text)
    numbers_hold = not any(character.isdigit() for word in missing for character in word)
    return bool(claimed) and numbers_hold and len(missing) <= (1 - _SUPPORTED_SHARE) * len(claimed) + 1e-9
