"""What was in front of the model when it answered, and how much of its attention the gold evidence got."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ctxlab.core import Call, Trace
from ctxlab.experiments.compare.design import Plan
from ctxlab.strategies.blocks import document_text
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.scoring import abstains, content_words, mentions

_SUPPORTED_SHARE = 0.8
_MOST_SEARCHED = 2000  # in a larger corpus, only retrieved and gold documents are looked for


def answering_call(trace: Trace, answer: str) -> Call | None:
    """The last call that gave this very answer; or else the last on the main lane; or else the last."""
    replies = [(call, call.reply) for call in reversed(trace.calls) if call.reply]
    gave_it = (call for call, reply in replies if answer and reply.text == answer and call.lane == "main")
    main = (call for call, _ in replies if call.lane == "main")
    return next(chain(gave_it, main, (call for call, _ in replies)), None)


def context_text(call: Call, question: str) -> str:
    """What the model was shown, without its own words or the question."""
    shown = (block.text for block in call.prompt if block.role != "assistant" and block.name != "closing")
    return "\n\n".join(text for text in shown if text != question)


def gold_groups(plan: Plan) -> list[list[str]]:
    """Every group is needed, and any document of a group will do: a gold file stands for several of its chunks."""
    groups: dict[str, list[str]] = {}
    for name in plan.question.gold:
        groups.setdefault(plan.corpus.by_id[name].source or name, []).append(name)
    return list(groups.values()) if len(groups) >= plan.question.hops else [[name] for name in plan.question.gold]


def read_evidence(plan: Plan, episode: Mapping[str, Any], call: Call | None) -> dict[str, Any]:
    if call is None or episode["answers"][0]["stop"] in ("does_not_fit", "error"):
        return {"in_context": None}
    question, answer, by_id = plan.question, episode["answers"][0], plan.corpus.by_id
    context = context_text(call, question.text)
    labelled = dict.fromkeys(name for block in call.prompt for name in block.documents if name in by_id)
    # A user's layout need not label its blocks, so documents are also recognised by their text.
    possible = by_id if len(by_id) <= _MOST_SEARCHED else dict.fromkeys((*episode["retrieved"], *question.gold))
    unlabelled = _squeezed("\n".join(b.text for b in call.prompt if not b.documents and b.role != "assistant"))
    recognised = [n for n in possible if n in by_id and n not in labelled and _appears(by_id[n].text, unlabelled)]
    in_context = [*labelled, *recognised]

    claimed = set() if abstains(answer["text"]) else content_words(answer["text"]) - content_words(question.text)
    needed = {*question.gold, *answer["citations"]}
    unused = [n for n in in_context if n not in needed and not _supports(document_text(by_id[n]), claimed)]
    snippets = "\n".join(block.text for block in call.prompt if block.result_of and not block.documents)
    return {
        "in_context": in_context,
        "gold_groups": gold_groups(plan),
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


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _appears(text: str, squeezed_context: str) -> bool:
    """As it is or as a JSON string, with any spacing."""
    forms = (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    return any(_squeezed(form) in squeezed_context for form in dict.fromkeys(forms))


def _supports(text: str, claimed: set[str]) -> bool:
    """Whether `text` holds every number of a claim and most of its other words."""
    missing = claimed - content_words(text)
    numbers_hold = not any(character.isdigit() for word in missing for character in word)
    return bool(claimed) and numbers_hold and len(missing) <= (1 - _SUPPORTED_SHARE) * len(claimed) + 1e-9
