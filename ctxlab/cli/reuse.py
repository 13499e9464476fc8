from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o

Docs = Annotated[int, typer.Option(help="Documents in each prompt.")]


def reuse(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    docs: Docs = 8,
    requests: Annotated[int, typer.Option(help="Requests for each layout.")] = 5,
    repeats: Annotated[int, typer.Option(min=1, help="Time each request this often, and take the median.")] = 1,
    out: o.Out = Path("out/reuse"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
) -> None:
    """Measure how much of each layout a real prefix cache reuses."""
    from ctxlab.experiments.reuse import run

    loaded = o.load_model(model, dtype, device, None)
    o.show(
        run.reuse(loaded, data, corpus=corpus, docs=docs, requests=requests, repeats=repeats, seed=seed, out=out), out
    )


def blend(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    docs: Docs = 6,
    percents: Annotated[str, typer.Option(help="How much of the documents to recompute.")] = "0,15,30,60,100",
    questions: o.Questions = 30,
    out: o.Out = Path("out/blend"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
) -> None:
    """Approximate: reuse separately cached documents in any order, and measure what is lost."""
    from ctxlab.experiments.blend import blend as run

    shares = [percent / 100 for percent in o.whole_numbers(percents, "--percents")]
    loaded = o.load_model(model, dtype, device, None)
    o.show(run(loaded, data, corpus=corpus, docs=docs, shares=shares, questions=questions, seed=seed, out=out), out)
