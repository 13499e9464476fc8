from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o


def tune(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    questions: Annotated[int, typer.Option(min=2, help="How many questions to sample, over both splits.")] = 60,
    held_out: Annotated[float, typer.Option(help="The share of them that is kept for the report.")] = 0.7,
    max_trials: Annotated[int, typer.Option(min=0, help="Layouts to try, besides the plain top-k ones.")] = 30,
    traffic: Annotated[float, typer.Option(help="Questions per hour; it decides how often the cache is warm.")] = 60,
    max_cost: Annotated[float, typer.Option(help="The most that a layout may cost, as a share of top-10 RAG.")] = 0.5,
    tolerance: Annotated[float, typer.Option(help="The loss of accuracy against top-10 RAG that passes.")] = 0.03,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Default: 64 locally, 16,000 on Claude.")] = None,
    scorer: o.ScorerName = "words",
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    out: o.Out = Path("out/tune"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Search for the best layout for the money, and test it on held-out questions."""
    from ctxlab.experiments.tune import run
    from ctxlab.tasks.load import load, require_complete

    # Mistakes that are quick to find come before the model is loaded.
    run.check_settings(questions, held_out, max_trials, traffic, max_cost, tolerance, max_tokens)
    dataset, rates = require_complete(load(data, corpus)), o.parse_price(price)
    start = partial(
        run.tune,
        o.load_model(model, dtype, device, window),
        dataset,
        questions=questions,
        held_out=held_out,
        max_trials=max_trials,
        traffic=traffic,
        max_cost=max_cost,
        tolerance=tolerance,
        max_tokens=max_tokens,
        scorer=scorer,
        budget=budget,
        token_budget=token_budget,
        price=rates,
        dry_run=dry_run,
        cluster=cluster,
        seed=seed,
        out=out,
    )
    if result := o.finish(start, out, "This assumes that the dearest layouts survive each cut."):
        typer.echo(f"\n# The winner, also in {out / 'winner.py'}\n{result.code}", nl=False)
