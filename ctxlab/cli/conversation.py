from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o

_POLICIES = "Also: subagent, and on Claude server-edit and server-compact."
_EVERY_TURN = "Call the model on turns that ask nothing too. Default: on Claude, but not locally."


def conversation(
    model: o.ModelName = None,
    policies: Annotated[str, typer.Option(help=_POLICIES)] = "full,truncate,mask,summarise,compact,memory",
    turns: Annotated[int, typer.Option(min=4, help="The length of each conversation.")] = 40,
    window: Annotated[
        int | None, typer.Option(min=1, help="Hold the model to this many tokens. Default: 1,500.")
    ] = None,
    conversations: Annotated[int, typer.Option(min=1, help="More of them narrow the intervals.")] = 3,
    trigger_share: Annotated[float, typer.Option(help="Edit at this share of the window.")] = 0.7,
    trigger_tool_share: Annotated[float, typer.Option(help="Edit when tool output is over this share.")] = 0.5,
    trigger_tool_floor: Annotated[int, typer.Option(help="...of a context of at least this many tokens.")] = 4000,
    trigger_turns: Annotated[int, typer.Option(min=0, help="Edit after this many turns; 0 for never.")] = 30,
    summariser: Annotated[str | None, typer.Option(help="Another model to write the summaries.")] = None,
    summary_tokens: Annotated[
        int | None, typer.Option(min=1, help="Default: a twelfth of the window, locally.")
    ] = None,
    every_turn: Annotated[bool | None, typer.Option("--every-turn/--probes-only", help=_EVERY_TURN)] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Default: 40 locally, 16,000 on Claude.")] = None,
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    out: o.Out = Path("out/conversation"),
    seed: Annotated[int, typer.Option(help="Decides the conversations.")] = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
) -> None:
    """Compare history policies on conversations that outgrow the window."""
    from ctxlab.experiments.conversation import run
    from ctxlab.experiments.conversation.arms import named_choices
    from ctxlab.strategies.history import Trigger

    # Mistakes that are quick to find come before the model is loaded.
    choices, prices = named_choices(policies), o.parse_price(price)
    trigger = Trigger(trigger_share, trigger_tool_share, trigger_tool_floor, trigger_turns or None)
    start = partial(
        run.conversation,
        o.load_model(model, dtype, device, None),
        policies=choices,
        turns=turns,
        window=window,
        conversations=conversations,
        trigger=trigger,
        summariser=o.load_model(summariser, dtype, device, None) if summariser else None,
        summary_tokens=summary_tokens,
        every_turn=every_turn,
        max_tokens=max_tokens,
        budget=budget,
        token_budget=token_budget,
        price=prices,
        dry_run=dry_run,
        cluster=cluster,
        seed=seed,
        out=out,
    )
    assumes = (
        "This assumes summaries of a twelfth of the window, and mask and summarise in place of the server's policies."
    )
    o.finish(start, out, assumes)
