from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o
from ctxlab.core import InputError

_SWITCHES = {"off": [False], "on": [True], "both": [False, True]}
_MaxTokens = Annotated[int | None, typer.Option(min=1, help="Default: 20 locally, 16,000 on Claude.")]


def rot(
    model: o.ModelName = None,
    filler: Annotated[
        Path | None, typer.Option("--filler", "--data", help="A file or folder of text. Default: generated help pages.")
    ] = None,
    lengths: Annotated[str, typer.Option(help="Tokens in the whole prompt.")] = "1000,2000,4000,8000",
    depths: Annotated[str, typer.Option(help="From 0, the start, to 1, the end.")] = "0,0.25,0.5,0.75,1",
    needles: Annotated[str, typer.Option(help="The kinds to ask.")] = "literal,paraphrased,several-keys,two-hop",
    items: Annotated[int, typer.Option("--items", "--questions", min=1, help="Facts for each kind of needle.")] = 12,
    together: Annotated[int, typer.Option(min=1, help="Items of each kind that share a haystack.")] = 4,
    distractors: Annotated[str, typer.Option(help="Near misses: off, on or both.")] = "off",
    order: Annotated[str, typer.Option(help="Of the filler: coherent, shuffled or both.")] = "coherent",
    controls: Annotated[bool, typer.Option(help="Also ask with the needle alone, and with none.")] = True,
    max_tokens: _MaxTokens = None,
    scorer: o.ScorerName = "words",
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    out: o.Out = Path("out/rot"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Hide facts in longer and longer text; find the model's effective length."""
    from ctxlab.experiments.rot import run
    from ctxlab.experiments.rot.design import Grid
    from ctxlab.tasks.filler import ORDERS
    from ctxlab.tasks.load import load

    # Mistakes that are quick to find come before the model is loaded.
    if distractors not in _SWITCHES:
        raise InputError(f"--distractors is {distractors!r}; use off, on or both.")
    sizes, places = o.whole_numbers(lengths, "--lengths"), o.fractions(depths, "--depths")
    grid = Grid.checked(sizes, places, _SWITCHES[distractors], ORDERS if order == "both" else order)
    text = filler and load(corpus=filler)
    sweep = partial(
        run.rot,
        o.load_model(model, dtype, device, window),
        text,
        lengths=grid.lengths,
        depths=grid.depths,
        needles=needles,
        items=items,
        together=together,
        distractors=grid.distractors,
        order=grid.orders,
        controls=controls,
        max_tokens=max_tokens,
        scorer=scorer,
        budget=budget,
        token_budget=token_budget,
        price=o.parse_price(price),
        dry_run=dry_run,
        cluster=cluster,
        seed=seed,
        out=out,
    )
    o.finish(sweep, out)


def dilution(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    ks: Annotated[str | None, typer.Option(help="Passages in the prompt. Default: 1,2,4,8,16,32,50.")] = None,
    questions: o.Questions = 50,
    layout: Annotated[str, typer.Option(help="ranked, reversed, shuffled, edges, restated or volatility.")] = "ranked",
    chunk_chars: Annotated[int | None, typer.Option(min=1, help="Cut longer documents, so that more fit.")] = None,
    controls: Annotated[bool, typer.Option(help="Also ask closed-book, and with the evidence alone.")] = True,
    max_tokens: _MaxTokens = None,
    scorer: o.ScorerName = "words",
    budget: o.BudgetUsd = None,
    token_budget: o.TokenBudget = None,
    price: o.PriceList = None,
    dry_run: o.DryRun = False,
    cluster: o.Cluster = None,
    out: o.Out = Path("out/dilution"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
) -> None:
    """Retrieve more and more passages; plot recall and accuracy together."""
    from ctxlab.experiments.dilution import run
    from ctxlab.tasks.load import load, require_complete

    # Mistakes that are quick to find come before the model is loaded.
    counts = None if ks is None else o.whole_numbers(ks, "--ks")
    dataset = require_complete(load(data, corpus)) if data or corpus else None
    sweep = partial(
        run.dilution,
        o.load_model(model, dtype, device, window),
        dataset,
        ks=counts,
        questions=questions,
        layout=layout,
        chunk_chars=chunk_chars,
        controls=controls,
        max_tokens=max_tokens,
        scorer=scorer,
        budget=budget,
        token_budget=token_budget,
        price=o.parse_price(price),
        dry_run=dry_run,
        cluster=cluster,
        seed=seed,
        out=out,
    )
    o.finish(sweep, out)
