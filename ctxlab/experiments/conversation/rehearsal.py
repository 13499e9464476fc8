"""A dry run: play every arm against a scripted reader, to learn its prompts without calling a model."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import Block, Call, Model, Prompt, Reply, ToolCall, Usage
from ctxlab.experiments.compare.rehearsal import cost_of_streams
from ctxlab.experiments.conversation.stage import Plan, Windowed
from ctxlab.runs.recorder import StandIn
from ctxlab.strategies.history.summaries import LANE
from ctxlab.strategies.memory import READ, SAVE


def expected_cost(
    plans: Sequence[Plan], priced_as: str, price: Price | None, summariser: Model | None, summary_tokens: int
) -> pd.DataFrame:
    """Per policy, over all its conversations. Every summary is assumed to take `summary_tokens`."""
    own: dict[tuple[str, int], list[Call]] = {}
    summaries: dict[tuple[str, int], list[Call]] = {}
    for number, plan in enumerate(plans):
        plan.perform(rehearsed := plan.new_stage(stand_in=_reader(plan, summary_tokens)))
        for call in rehearsed.recording.trace:
            if not (plan.stage.is_hosted and call.reply and call.reply.details.get("scripted")):
                streams = summaries if summariser and call.lane == LANE else own
                streams.setdefault((plan.policy, number), []).append(call)
    # The rehearsal has found what does not fit, in the model's own tokens.
    stage = replace(plans[0].stage, model=Windowed(plans[0].stage.model, None))
    tables = [cost_of_streams(own, stage, priced_as, price)]
    if summariser and summaries:
        writer = stage.fork(LANE, summariser)
        if writer.is_hosted or not stage.is_hosted:  # beside Claude, a local summariser is free
            name = summariser.name if writer.is_hosted else priced_as
            tables.append(cost_of_streams(summaries, writer, name, price if name == priced_as else None))
    by_policy = pd.concat(tables).drop(columns=["model", "origin"]).groupby("strategy", sort=False)
    table = by_policy.agg(lambda values: values.sum(skipna=False)).rename_axis("policy").reset_index()
    return table.assign(model=priced_as, origin="simulated")


def _reader(plan: Plan, summary_tokens: int) -> StandIn:
    """It saves each message that asks nothing to memory, and reads one note for each that does."""

    def reply(prompt: Prompt, request: str) -> Reply:
        last = prompt.blocks[-1]
        if last.name.startswith("instruction"):
            return Reply((Block("reply", "fact " * summary_tokens, role="assistant"),), Usage(output=summary_tokens))
        plan.stage.fitted_size(prompt)
        if SAVE in prompt.tools and last.kind == "text":
            tool, argument = (READ, "name") if last.text.endswith("?") else (SAVE, "note")
            call = ToolCall(f"call_{request}", tool.name, {argument: last.text})
            return Reply((Block("call", role="assistant", call=call),), Usage(), "tool_use")
        return Reply((Block("reply", "A scripted answer.", role="assistant"),), Usage())

    return reply
