from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o
from ctxlab.core import InputError

DEMO_QUESTIONS = 20
_MAX_TOKENS = "Default: 20 locally (100 for a key-value file), 16,000 on Claude."


def position(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    docs: Annotated[int, typer.Option(help="Documents in each prompt.")] = 10,
    positions: Annotated[str | None, typer.Option(help="Slots for the gold one. Default: 0,2,5,7,9 among 10.")] = None,
    questions: o.Questions = 100,
    max_tokens: Annotated[int | None, typer.Option(help=_MAX_TOKENS)] = None,
    controls: Annotated[bool, typer.Option(help="Also ask closed-book, and with the gold passage alone.")] = True,
    scorer: o.ScorerName = "words",
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    out: o.Out = Path("out/position"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Move the evidence through the prompt; measure the answer and the attention."""
    from ctxlab.experiments.position.design import check_positions
    from ctxlab.experiments.position.sweep import position as sweep
    from ctxlab.tasks.load import load

    # Mistakes that are quick to find come before the model is loaded.
    slots = check_positions(docs, None if positions is None else o.whole_numbers(positions, "--positions"))
    dataset = load(data, corpus)
    run = partial(
        sweep,
        o.load_model(model, dtype, device, window),
        dataset,
        docs=docs,
        positions=slots,
        questions=questions,
        max_tokens=max_tokens,
        controls=controls,
        scorer=scorer,
        budget=budget,
        token_budget=token_budget,
        price=o.parse_price(price),
        dry_run=dry_run,
        cluster=cluster,
        seed=seed,
        out=out,
    )
    o.finish(run, out)


def demo(model: o.ModelName = None, out: o.Out = Path("out/demo"), seed: o.Seed = 0) -> None:
    """A small position sweep on the built-in data: a few minutes on two cores."""
    if model and model.startswith("claude-"):
        raise InputError("The demo runs a local model. For Claude, use ctxlab position with --budget or --dry-run.")
    position(model, questions=DEMO_QUESTIONS, out=out, seed=seed)
