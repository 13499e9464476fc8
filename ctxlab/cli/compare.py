import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o
from ctxlab.core import InputError

_STRATEGIES = "Also: fan-out, aot-reversed, aot-shuffled, aot-edges, aot-restated, aot-volatility."


def compare(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    strategies: Annotated[str, typer.Option(help=_STRATEGIES)] = "aot,jit,hybrid,closed-book,gold-only,stuff",
    questions: o.Questions = 30,
    repeats: Annotated[int, typer.Option(min=1, help="Ask each question this often; Claude's replies vary.")] = 1,
    fit_window: Annotated[bool, typer.Option("--fit-window", help="Cut the corpus to what fits the window.")] = False,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Default: 64 locally, 16,000 on Claude.")] = None,
    scorer: o.ScorerName = "words",
    judge: Annotated[str | None, typer.Option(help="A model to judge long-form answers and faithfulness.")] = None,
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    batch: Annotated[bool, typer.Option("--batch", help="Use Message Batches; single-call strategies only.")] = False,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    baseline: Annotated[Path | None, typer.Option(help="A saved run; exit with 1 on a real regression.")] = None,
    out: o.Out = Path("out/compare"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Compare AOT, JIT and hybrid layouts on a local model or on Claude."""
    from ctxlab.experiments.compare import run
    from ctxlab.experiments.compare.design import named_arms
    from ctxlab.experiments.compare.result import CompareResult
    from ctxlab.experiments.result import read_run
    from ctxlab.tasks.load import load, require_complete

    # Mistakes that are quick to find come before the model is loaded.
    arms, dataset = named_arms(strategies), require_complete(load(data, corpus))
    if baseline and baseline.resolve() == out.resolve():
        raise InputError("--baseline and --out are the same folder, so the baseline would be replaced. Change --out.")
    earlier = baseline and CompareResult(*read_run(baseline, "compare"))
    start = partial(
        run.compare,
        o.load_model(model, dtype, device, window),
        dataset,
        strategies=arms,
        questions=questions,
        repeats=repeats,
        fit_window=fit_window,
        max_tokens=max_tokens,
        scorer=scorer,
        judge=judge,
        budget=budget,
        token_budget=token_budget,
        price=o.parse_price(price),
        batch=batch,
        dry_run=dry_run,
        cluster=cluster,
        seed=seed,
        out=out,
    )
    result = o.finish(start, out, "This assumes one search and one fetch a hop, and leaves out a judge.")
    if result and earlier:
        try:
            result.assert_no_regression(earlier)
        except AssertionError as regression:
            sys.exit(f"Regression against {baseline}:\n{regression}")
        typer.echo(f"No detectable regression against {baseline}.")
