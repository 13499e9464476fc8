"""Just in time: the model starts with no documents and fetches what it wants."""

from collections.abc import Iterator

from ctxlab.core import Block
from ctxlab.core.order import stable_first
from ctxlab.strategies.blocks import ANSWER_RULES, rules_block
from ctxlab.strategies.document_tools import document_handlers, with_document_tools
from ctxlab.strategies.protocol import Answer, Strategy, StrategyModel
from ctxlab.strategies.tool_loop import run_tools
from ctxlab.tasks.task import Task

_RULES = f"Search the documents and read those you need, then answer the question. {ANSWER_RULES}"


def jit(*, max_steps: int = 8, results: int = 5) -> Strategy:
    """A tool loop of at most `max_steps` calls. Each search shows `results` matches."""

    def jit(task: Task, model: StrategyModel) -> Iterator[Answer]:
        for question in task:
            prompt = with_document_tools(stable_first([rules_block(_RULES), Block("question", question)]))
            answer, _ = run_tools(model, prompt, document_handlers(task, results), max_steps)
            yield answer

    return jit
