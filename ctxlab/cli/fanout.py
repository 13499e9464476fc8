from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o


def fanout(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    sizes: Annotated[str, typer.Option(help="The numbers of documents to ask each question of.")] = "5,10,20,50",
    questions: o.Questions = 20,
    questions_per_set: Annotated[int, typer.Option(min=1, help="The most questions that share documents.")] = 10,
    per_subagent: Annotated[int, typer.Option(min=1, help="How many documents each subagent reads.")] = 5,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Default: 64 locally, 16,000 on Claude.")] = None,
    scorer: o.ScorerName = "words",
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    out: o.Out = Path("out/fanout"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Compare subagent fan-out with one window and with JIT, as the documents grow in number."""
    from ctxlab.experiments.fanout import run
    from ctxlab.tasks.load import load, require_complete

    # Mistakes that are quick to find come before the model is loaded.
    counts, rates = o.whole_numbers(sizes, "--sizes"), o.parse_price(price)
    dataset = require_complete(load(data, corpus)) if data or corpus else None
    start = partial(
        run.fanout,
        o.load_model(model, dtype, device, window),
        dataset,
        sizes=counts,
        questions=questions,
        questions_per_set=questions_per_set,
        per_subagent=per_subagent,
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
    o.finish(start, out, "This assumes very short conclusions, and a search and a fetch a hop.")
