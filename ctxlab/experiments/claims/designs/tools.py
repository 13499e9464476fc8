"""Packing ahead of time against fetching just in time: jit-cost, jit-cache, hybrid and recovery."""

from collections.abc import Iterator
from dataclasses import replace

from ctxlab.core import Block, InputError, Prompt, Tool, ToolCall
from ctxlab.core.order import stable_first
from ctxlab.experiments.claims.cases import TOOL_TOKENS, Ask, Design, Setup, sent
from ctxlab.experiments.compare.rehearsal import rehearse
from ctxlab.strategies import aot as packing
from ctxlab.strategies import hybrid as mixing
from ctxlab.strategies.blocks import ANSWER_RULES, document_text, rules_block
from ctxlab.strategies.document_tools import SEARCH
from ctxlab.strategies.jit import jit
from ctxlab.strategies.protocol import Answer, Strategy, StrategyModel, play
from ctxlab.strategies.tool_loop import ToolResult, run_tools
from ctxlab.tasks.dataset import Document, Question
from ctxlab.tasks.task import Corpus, Task

PACKED = 8  # the k of jit-cost
BAD_START = ", bad start"
_LARGEST_CACHE_MINIMUM = 4096
_LOOK_UP = Tool("look_up", "Gives the whole of the document that best matches the query.", SEARCH.parameters)
_LOOK_UP_RULES = f"Look up each thing that you need to know, then answer the question. {ANSWER_RULES}"
_TWO_LOOK_UPS = (
    Block("question", "Who designed the bridge that the Harlow bus crosses?"),
    Block("first", role="assistant", call=ToolCall("1", _LOOK_UP.name, {"query": "Harlow bus"})),
    Block("bus", "Harlow bus\nThe bus leaves every hour. It crosses the Tamsin bridge.", result_of="1"),
    Block("second", role="assistant", call=ToolCall("2", _LOOK_UP.name, {"query": "Tamsin bridge"})),
    Block("bridge", "Tamsin bridge\nThe bridge opened in 1931. It was designed by Ilse Varga.", result_of="2"),
    Block("answer", "Ilse Varga designed it.", role="assistant"),
)


def jit_cost(setup: Setup, questions: int) -> Design:
    """One call loads one document, as the claim assumes. With a search and then a fetch, two hops take five calls."""
    asked = setup.questions("two-hop ", lambda question: question.hops == 2)[:questions]
    cases = []
    for question in asked:
        # AOT's one call and k documents do not depend on its reply.
        cases.append(setup.played("aot", packing.aot(PACKED), question, f"scripted aot({PACKED})", scripted=True))
        cases.append(setup.played("look-up loop", _look_up_loop, question, local_tokens=TOOL_TOKENS))
    return Design(f"Two-hop questions; a loop that loads one document a call, against k = {PACKED}.", cases)


def jit_cache(setup: Setup, questions: int) -> Design:
    """The steps are scripted, so that any model makes them. The model reads each prompt, and reports its reuse."""
    spine, model = 0, setup.model.model
    if getattr(model, "why_no_reuse", None) or (hasattr(model, "cache") and not model.cache.max_bytes):
        raise InputError(f"{model.name} reuses no prefix of any kind. Use another model, or a larger cache_bytes.")
    if setup.model.is_hosted:  # below its minimum Claude caches nothing, whatever the blocks are
        spine = replace(setup, long_tokens=2 * _LARGEST_CACHE_MINIMUM).documents_that_fit(10**6, least=1)
    loop, cases = mixing.hybrid(always=spine, prefetch=0), []
    for question in setup.questions()[:questions]:
        steps = rehearse(setup.played("loop", loop, question).plan(setup.seed), setup.model, hops=2).trace
        cases.append(sent("loop", question, *(call.prompt for call in steps), local_tokens=1))
    return Design("A scripted loop of two searches and two fetches, sent to the model's real cache.", cases)


def hybrid(setup: Setup, questions: int) -> Design:
    asked = setup.questions()[:questions]
    cases = [built_in(setup, arm, question) for question in asked for arm in ("aot", "jit", "hybrid")]
    return Design("The default aot, jit and hybrid strategies.", [*setup.gold_only(asked), *cases])


def recovery(setup: Setup, questions: int) -> Design:
    asked, cases = setup.questions()[:questions], []
    for question in asked:
        cases += [built_in(setup, arm, question) for arm in ("aot", "jit")]
        cases += [_with_bad_start(built_in(setup, arm, question)) for arm in ("aot", "jit")]
    return Design("The first search finds no gold document; later searches are sound.", cases)


def built_in(setup: Setup, arm: str, question: Question) -> Ask:
    strategy = {"aot": packing.aot, "jit": jit, "hybrid": mixing.hybrid}[arm]()  # type: ignore[operator]
    return setup.played(arm, strategy, question, local_tokens=TOOL_TOKENS)


def _with_bad_start(ask: Ask) -> Ask:
    def strategy(task: Task, model: StrategyModel) -> Iterator[Answer]:
        searches = 0

        def search(query: str, k: int) -> list[Document]:
            nonlocal searches
            searches += 1
            hidden = ask.question.gold if searches == 1 else ()
            return [document for document in task.search(query, k + len(hidden)) if document.id not in hidden]

        yield from _on_corpus(ask.strategy, task, Corpus(task.documents, lambda _: search), model)

    return replace(ask, arm=ask.arm + BAD_START, strategy=strategy, identity=[BAD_START, ask.identity])


def _on_corpus(strategy: Strategy, task: Task, corpus: Corpus, model: StrategyModel) -> Iterator[Answer]:
    for question in task:
        yield from play(strategy, Task([question], corpus), model)


def _look_up_loop(task: Task, model: StrategyModel) -> Iterator[Answer]:
    def look_up(query: str) -> ToolResult | str:
        found = task.search(str(query), 1)
        return ToolResult(document_text(found[0]), (found[0].id,)) if found else "Nothing matches. Try other words."

    for question in task:
        blocks = stable_first([rules_block(_LOOK_UP_RULES), Block("question", question)])
        answer, _ = run_tools(model, Prompt(blocks, tools=[_LOOK_UP], tool_example=_TWO_LOOK_UPS), {"look_up": look_up})
        yield answer
