"""The prompt that the studio opens on when it is given none."""

from dataclasses import replace

from ctxlab.core import Block, Prompt
from ctxlab.strategies.blocks import document_blocks, rules_block
from ctxlab.tasks.load import load
from ctxlab.tasks.retrieval import bm25

_PAGES = 6


def example() -> tuple[Prompt, str]:
    """A prompt and its answer, with two faults to find: a clock ahead of the cached pages, and evidence mid-way."""
    data = load()
    question = data.questions[0]
    gold = [page for page in data.documents if page.id in question.gold]
    others = [page for page in bm25(data.documents)(question.text, _PAGES) if page not in gold]
    *pages, last = document_blocks([*others[:2], *gold, *others[2:]], volatility="static")
    clock = Block("clock", "The time is 09:41 on Tuesday.")
    blocks = [rules_block(), clock, *pages, replace(last, cache="5m"), Block("question", question.text)]
    return Prompt(blocks), question.answers[0]
