from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli import options as o


def attribution(
    model: o.ModelName = None,
    data: o.Data = None,
    corpus: o.Corpus = None,
    docs: Annotated[int, typer.Option(help="Passages in each prompt, one of them the gold one.")] = 10,
    examples: Annotated[int, typer.Option(help="Questions to choose the heads on.")] = 40,
    heads: Annotated[int, typer.Option(min=1, help="How many heads to choose.")] = 4,
    layers: Annotated[int | None, typer.Option(min=1, help="Choose heads only in the first so many layers.")] = None,
    questions: Annotated[int, typer.Option(min=0, help="Other questions, to test the heads and BM25 on.")] = 100,
    thorough: Annotated[
        int, typer.Option(min=0, help="How many of those also get every other method, masking and reranking.")
    ] = 20,
    save: Annotated[bool, typer.Option("--save", help="Keep the heads as this model's default.")] = False,
    out: o.Out = Path("out/attribution"),
    seed: o.Seed = 0,
    dtype: o.Dtype = None,
    device: o.Device = None,
    window: o.Window = None,
    cluster: o.Cluster = None,
) -> None:
    """Find a model's retrieval heads, and test each way of reading which passage it used."""
    from ctxlab.experiments.attribution import run

    result = run.attribution(
        o.load_model(model, dtype, device, window),
        data,
        corpus=corpus,
        docs=docs,
        examples=examples,
        heads=heads,
        layers=layers,
        questions=questions,
        thorough=thorough,
        save=save,
        seed=seed,
        out=out,
        cluster=cluster,
    )
    o.show(result, out)
