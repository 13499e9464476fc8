"""Play strategies against a scripted reader, to learn their prompts without calling a model. Never an accuracy."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.caching.projection import minimum_warnings, project
from ctxlab.core import Block, Call, InputError, Prompt, Reply, ToolCall, Usage
from ctxlab.experiments.compare.design import Plan
from ctxlab.runs.episode import run_episode
from ctxlab.runs.recorder import Recorder, Recording
from ctxlab.strategies.aot import aot
from ctxlab.strategies.document_tools import FETCH, SEARCH
from ctxlab.strategies.jit import jit
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.task import Corpus

ASSUMED_OUTPUT_TOKENS = 300  # for each call of a dry run, thinking included
_BREAK_EVEN_KS, _BREAK_EVEN_HOPS, _BREAK_EVEN_QUESTIONS = (1, 2, 3, 5, 8, 12, 20, 30, 50), (1, 2, 3, 4), 8


def rehearse(plan: Plan, model: Recorder, hops: int | None = None) -> Recording:
    """The calls of a reader that searches and fetches once for each hop, and then answers."""
    task, hops = plan.task(), hops or plan.question.hops

    def reader(prompt: Prompt, _: str) -> Reply:
        step = sum(block.call is not None for block in prompt)
        if SEARCH not in prompt.tools or step >= 2 * hops:
            # The question itself, which also serves as a rewritten query.
            return Reply((Block("reply", plan.question.text, role="assistant"),), Usage())
        found = task.retrieved or [task.documents[0].id]
        name, arguments = SEARCH.name, {"query": plan.question.text + "?" * step}  # so that it is no repeat
        if step % 2:
            name, arguments = FETCH.name, {"id": found[step // 2 % len(found)]}
        call = ToolCall(f"call_{step}", name, arguments)
        return Reply((Block(call.id, role="assistant", call=call),), Usage(), "tool_use")

    stage = replace(model, offline=True, stand_in=reader, recording=Recording())
    run_episode(plan.strategy, task, stage)
    return stage.recording


def expected_cost(
    plans: Sequence[Plan], model: Recorder, priced_as: str, price: Price | None, batch: bool = False
) -> pd.DataFrame:
    """Per arm: the calls, tokens and dollars to expect, and the worst case for those same calls."""
    streams: dict[tuple[str, int], list[Call]] = {}
    for plan in plans:
        streams.setdefault(plan.stream, []).extend(rehearse(plan, model).trace)
    return cost_of_streams(streams, model, priced_as, price, batch)


def cost_of_streams(
    streams: Mapping[tuple[str, int], Sequence[Call]],
    model: Recorder,
    priced_as: str,
    price: Price | None,
    batch: bool = False,
) -> pd.DataFrame:
    """The same table for calls that have been rehearsed already. Each stream of an arm starts with a cold cache."""
    output = min(ASSUMED_OUTPUT_TOKENS, model.reply_limit)
    rows: list[tuple[Any, ...]] = []
    modifiers = {**getattr(model.model, "price_modifiers", {}), "batch": batch}
    for (arm, _), calls in streams.items():
        for call, sent in zip(calls, project(calls, priced_as, price=price).to_dict("records"), strict=True):
            if pd.isna(sent["input"]):  # an unknown cache minimum: assume that nothing is cached
                sent |= {"input": model.count_tokens(call.prompt), "cache_read": 0, "cache_write": 0}
            written = max(output, call.reply.usage.output if call.reply else 0)
            usage = Usage(sent["input"], sent["cache_read"], sent["cache_write"], written)
            if call.reply is None or (model.window and usage.prompt > model.window):
                rows.append((arm, 0, 1, 0, 0.0, 0.0))
                continue
            worst = model.budget.worst_usd(priced_as, usage.prompt, model.reply_limit, modifiers)
            rows.append((arm, 1, 0, usage.prompt, model.budget.cost(priced_as, usage, modifiers), worst))
    frame = pd.DataFrame(
        rows, columns=["strategy", "calls", "do_not_fit", "prompt_tokens", "expected_usd", "worst_usd"]
    )
    frame = frame.astype({"expected_usd": float, "worst_usd": float})
    return (
        frame.groupby("strategy", sort=False).sum(min_count=1).reset_index().assign(model=priced_as, origin="simulated")
    )


def idle_breakpoints(plans: Sequence[Plan], model: Recorder, priced_as: str) -> list[str]:
    """A line for each arm that sets breakpoints of which none is far enough in to be cached."""
    lines = []
    for arm, plan in {plan.arm: plan for plan in reversed(plans)}.items():
        for call in rehearse(plan, model).trace.calls[-1:]:
            marked = sum(bool(b.cache) for b in call.prompt) + sum(bool(tool.cache) for tool in call.prompt.tools)
            with suppress(InputError):  # a prompt that Claude would reject is reported where it is priced
                if (short := minimum_warnings(call.prompt, priced_as)) and len(short) >= marked:
                    lines.append(f"{arm}: {short[-1]}")
    return lines[::-1]


def break_even(
    questions: Sequence[Question], corpus: Corpus, model: Recorder, priced_as: str, price: Price | None
) -> list[Mapping[str, Any]]:
    """Simulated cost per question of AOT at each k, and of a JIT loop that wastes no step at each number of hops."""
    settings = [("aot", k, aot(k), 1) for k in _BREAK_EVEN_KS if k <= len(corpus.documents)]
    settings += [("jit", hops, jit(max_steps=2 * hops + 2), hops) for hops in _BREAK_EVEN_HOPS]
    rows: list[Mapping[str, Any]] = []
    for arm, setting, strategy, hops in settings:
        plans = [Plan(arm, strategy, question, 0, corpus, 0) for question in questions[:_BREAK_EVEN_QUESTIONS]]
        calls = [call for plan in plans for call in rehearse(plan, model, hops).trace]
        cost = project(calls, priced_as, price=price)["cost_usd"].sum(skipna=False) / len(plans)
        if pd.notna(cost):
            rows.append({"strategy": arm, "k" if arm == "aot" else "hops": setting, "cost_usd": float(cost)})
    return rows
