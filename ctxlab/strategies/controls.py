"""The arms that the others are read against."""

from collections.abc import Iterator, Sequence

from ctxlab.core import Block, Prompt, Reply
from ctxlab.core.order import stable_first
from ctxlab.strategies.blocks import ANSWER_RULES, document_blocks, rules_block
from ctxlab.strategies.layouts import ranked
from ctxlab.strategies.protocol import StrategyModel
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.task import Task


def closed_book(task: Task, model: StrategyModel) -> Iterator[Reply]:
    """No documents: what the model knows already."""
    for question in task:
        yield model.generate(Prompt([rules_block(f"Answer the question. {ANSWER_RULES}"), Block("question", question)]))


def gold_only(task: Task, model: StrategyModel) -> Iterator[Reply]:
    """Perfect retrieval. A strategy cannot see gold labels, so the runner gives this one a corpus of gold alone."""
    for question in task:
        yield model.generate(Prompt(ranked(question, task.documents)))


def stuff(task: Task, model: StrategyModel) -> Iterator[Reply]:
    """The whole corpus, cached, ahead of every question."""
    for question in task:
        yield model.generate(stuffed(question, task.documents))


def stuffed(question: str, documents: Sequence[Document]) -> Prompt:
    corpus = document_blocks(documents, volatility="static")
    return Prompt(stable_first([rules_block(), *corpus, Block("question", question)]))
