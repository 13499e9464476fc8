"""Hybrid: a cached spine, a few prefetched documents, and tools for the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ctxlab.core import Block, InputError
from ctxlab.core.order import stable_first
from ctxlab.strategies.blocks import ANSWER_RULES, document_blocks, facts_block, rules_block
from ctxlab.strategies.document_tools import document_handlers, with_document_tools
from ctxlab.strategies.protocol import Answer, Strategy, StrategyModel
from ctxlab.strategies.tool_loop import run_tools
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.task import Task

_RULES = f"Answer the question from the documents. If those shown are not enough, search for more. {ANSWER_RULES}"


def hybrid(
    *,
    always: int | Sequence[str] = 3,
    prefetch: int = 2,
    facts: Mapping[str, Any] | None = None,
    fact_format: str = "prose",
    max_steps: int = 8,
    results: int = 5,
) -> Strategy:
    """`always` is the ids of the spine's documents, or a number to take from the start of the corpus."""
    profile = [facts_block(facts, fact_format)] if facts else []

    def hybrid(task: Task, model: StrategyModel) -> Iterator[Answer]:
        always_on = _always_on(task, always)
        spine = [rules_block(_RULES), *document_blocks(always_on, role="system", volatility="static"), *profile]
        for question in task:
            found = [d for d in task.search(question, prefetch) if d not in always_on] if prefetch else []
            prompt = with_document_tools(stable_first([*spine, *document_blocks(found), Block("question", question)]))
            answer, _ = run_tools(model, prompt, document_handlers(task, results), max_steps)
            yield answer

    return hybrid


def _always_on(task: Task, always: int | Sequence[str]) -> list[Document]:
    if isinstance(always, int):
        return list(task.documents[:always])
    found = {name: task.fetch(name) for name in ([always] if isinstance(always, str) else always)}
    if missing := [name for name, document in found.items() if document is None]:
        raise InputError(f"The corpus has no document {missing[0]!r} for the spine; `ctxlab data` lists the ids.")
    return [document for document in found.values() if document]
