"""Ahead of time: pack the prompt first, then ask once."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxlab.core import Block, InputError, Prompt, Reply
from ctxlab.core.prompt import Lifetime
from ctxlab.strategies.blocks import document_blocks, facts_block, format_facts
from ctxlab.strategies.layouts import LAYOUTS
from ctxlab.strategies.protocol import Answer, Layout, Strategy, StrategyModel
from ctxlab.strategies.spine import check_lifetime, spine_documents
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.retrieval import Reranker
from ctxlab.tasks.task import Task

_REWRITE = "Rewrite the question as a short search query. Reply with the query alone."
_CITED_ANSWER = {
    "type": "object",
    "properties": {
        "answer": {"type": "string"},
        "citations": {"type": "array", "items": {"type": "string"}, "description": "Ids of the documents used"},
    },
    "required": ["answer", "citations"],
    "additionalProperties": False,
}


def aot(
    k: int = 5,
    layout: str | Layout = "ranked",
    *,
    candidates: int = 20,
    rewrite: bool = False,
    rerank: Reranker | None = None,
    facts: Mapping[str, Any] | None = None,
    fact_format: str | None = None,
    cite: bool = False,
    always: int | Sequence[str] = 0,
    cache: Lifetime | None = None,
) -> Strategy:
    """Retrieve `candidates`, rerank them, keep `k`, lay them out and make one call.

    `rewrite` spends a first call on the search query. `fact_format` ("json", "yaml", "table" or "prose") is how the
    documents and any standing `facts` are written. `cite` constrains the reply to an answer with citations.
    `always` is a spine of documents that follow the rules in every prompt: their ids, or a number to take from the
    start of the corpus. `cache` ("5m" or "1h") puts a breakpoint after the rules, the spine and the facts.
    """
    if not isinstance(k, int) or k < 1:
        raise InputError(f"k is {k!r}; give a number of documents, at least 1, as in aot(k=5, layout=...).")
    if not callable(layout) and layout not in LAYOUTS:
        raise InputError(f"Unknown layout {layout!r}; use one of {list(LAYOUTS)}, or a function.")
    check_lifetime(cache)
    arrange = layout if callable(layout) else LAYOUTS[layout]
    profile = [facts_block(facts, fact_format or "prose")] if facts else []

    def strategy(task: Task, model: StrategyModel) -> Iterator[Answer | Reply]:
        always_on = spine_documents(task, always)
        written = [_written(document, fact_format, cite) for document in always_on]
        standing = [*document_blocks(written, role="system", volatility="static"), *profile]
        for question in task:
            found = task.search(_query(question, model) if rewrite else question, max(k, candidates))
            kept = [d for d in (rerank(question, found) if rerank else found)[:k] if d not in always_on]
            blocks = list(arrange(question, [_written(document, fact_format, cite) for document in kept]))
            prompt = Prompt(_with_standing(blocks, standing, cache), schema=_CITED_ANSWER if cite else None)
            reply = model.generate(prompt)
            yield _cited(reply) if cite else reply

    strategy.__name__ = "aot" if layout == "ranked" else getattr(layout, "__name__", f"aot-{layout}")
    return strategy


def _query(question: str, model: StrategyModel) -> str:
    prompt = Prompt([Block("rules", _REWRITE, role="system"), Block("question", question)])
    return model.fork("rewrite").generate(prompt).text.strip() or question


def _written(document: Document, style: str | None, with_id: bool) -> Document:
    if style:
        fields = {"id": document.id * with_id, "title": document.title, "text": document.text}
        return replace(document, title="", text=format_facts({k: v for k, v in fields.items() if v}, style))
    return replace(document, title=f"[{document.id}] {document.title}".strip()) if with_id else document


def _with_standing(blocks: list[Block], standing: list[Block], cache: Lifetime | None) -> list[Block]:
    """The spine and the facts follow the stable system blocks, and are cached if those are."""
    at = next((i for i, b in enumerate(blocks) if b.role != "system" or b.volatility == "request"), len(blocks))
    stable = [*blocks[:at], *standing]
    if cache:  # Claude rejects a breakpoint that outlives an earlier one
        stable = [replace(block, cache=block.cache and cache) for block in stable]
    if stable:
        stable[-1] = replace(stable[-1], cache=cache or (blocks[at - 1].cache if at else None))
    return [*stable, *blocks[at:]]


def _cited(reply: Reply) -> Answer:
    try:
        value = json.loads(reply.text)
        return Answer(str(value["answer"]), reply.stop, tuple(str(name).strip("[] ") for name in value["citations"]))
    except (ValueError, KeyError, TypeError):
        return Answer("", "malformed" if reply.stop == "end" else reply.stop)
