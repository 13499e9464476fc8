from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o


def claims(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    only: Annotated[
        list[str] | None, typer.Option(help="A claim, such as middle. Repeat it, or use commas. Default: all 16.")
    ] = None,
    questions: Annotated[
        int | None, typer.Option(min=1, help="For each claim. Default: enough to decide it, up to 600.")
    ] = None,
    long_tokens: Annotated[
        int | None, typer.Option(min=1, help="What counts as a full window. Default: the model's, up to 32,768.")
    ] = None,
    chunk_chars: Annotated[
        int | None, typer.Option(min=1, help="Cut documents into chunks of at most this size.")
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Default: 32 or 48 locally, 16,000 on Claude.")] = None,
    scorer: o.ScorerName = "words",
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    out: o.Out = Path("out/claims"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Test the field's rules of thumb on a model: supported, refuted or inconclusive."""
    from ctxlab.experiments.claims import run
    from ctxlab.tasks.load import load, require_complete

    # Mistakes that are quick to find come before the model is loaded.
    run.chosen_entries(only or None)
    rates = o.parse_price(price)
    dataset = require_complete(load(data, corpus)) if data or corpus else None
    o.finish(
        lambda: run.claims(
            o.load_model(model, dtype, device, window),
            dataset,
            only=only or None,
            questions=questions,
            long_tokens=long_tokens,
            chunk_chars=chunk_chars,
            max_tokens=max_tokens,
            scorer=scorer,
            budget=budget,
            token_budget=token_budget,
            price=rates,
            dry_run=dry_run,
            seed=seed,
            out=out,
        ),
        out,
    )


def ledger(
    runs: Annotated[list[Path], typer.Argument(help="The folders of runs of `ctxlab claims`.")],
    out: Annotated[Path, typer.Option(help="Folder for the table, the plot and the report.")] = Path("out/ledger"),
) -> None:
    """Put several runs of `claims`, such as one for each model, in one table and forest plot."""
    from ctxlab.experiments.claims.result import Ledger
    from ctxlab.experiments.saved import load_run

    combined = Ledger([load_run(folder) for folder in runs])  # type: ignore[misc]
    combined.save(out)
    o.show(combined, out)
