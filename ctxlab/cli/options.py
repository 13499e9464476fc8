"""Options that several commands share."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctxlab.core import InputError, Model

if TYPE_CHECKING:
    from ctxlab.caching.prices import Price

ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", help="A Hugging Face id, a folder, or claude-... Default: SmolLM2 (135M, or 1.7B on a GPU)."
    ),
]
Dtype = Annotated[str | None, typer.Option(help="float32, bfloat16 or float16. Default: what suits the device.")]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, cuda, cuda:1, mps, or auto to spread it over GPUs. Default: the best one present."),
]
Window = Annotated[int | None, typer.Option(min=1, help="Override the model's limit on tokens.")]
Out = Annotated[Path, typer.Option(help="Folder for the trials and the report. A rerun resumes from it.")]
Seed = Annotated[int, typer.Option(help="Decides which questions are asked, and every shuffle.")]
Data = Annotated[Path | None, typer.Option(help="A file of questions. Default: the built-in knowledge base.")]
Corpus = Annotated[Path | None, typer.Option(help="A folder or file of documents, if the questions come without.")]
Questions = Annotated[int, typer.Option(min=1, help="How many questions to sample.")]
ScorerName = Annotated[str, typer.Option("--scorer", help="words (whole words), or substring (as in Liu et al.).")]
BudgetUsd = Annotated[
    float | None, typer.Option(help="The most US dollars to spend. Claude needs this or a token cap.")
]
TokenBudget = Annotated[
    int | None, typer.Option(help="The most hosted tokens to use, for a model with no known price.")
]
PriceList = Annotated[str | None, typer.Option(help="Dollars per million tokens: input,output,read,write_5m,write_1h.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the expected cost and send nothing.")]
Cluster = Annotated[str | None, typer.Option(help="The address of a Dask scheduler, such as tcp://127.0.0.1:8786.")]


def parse_price(text: str | None) -> "Price | None":
    from ctxlab.caching.prices import Price

    try:
        return None if text is None else Price(*map(float, text.split(",")))
    except (TypeError, ValueError):
        raise InputError(
            f"--price is {text!r}; give input,output,read,write_5m,write_1h, such as 3,15,0.3,3.75,6."
        ) from None


def load_model(name: str | None, dtype: str | None, device: str | None, window: int | None) -> Model:
    """Load the model, and say where it runs."""
    from ctxlab.experiments.models import open_model

    model = open_model(name, dtype=dtype, device=device, window=window)
    typer.echo(f"Using {model!r}", err=True)
    return model


def whole_numbers(text: str, option: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{option} is {text!r}; give whole numbers with commas between, such as 0,2,5.") from None


def show(result: object, out: Path) -> None:
    typer.echo(f"\n{result!r}\n\nReport: {out / 'report.html'}")


def fractions(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{option} is {text!r}; give fractions with commas between, such as 0,0.5,1.") from None


def finish(run: Callable[[], Any], out: Path, assumes: str = "") -> Any:
    """Run an experiment, and show and return its result. A run that the budget stopped exits with 1.

    A dry run shows its expected cost, with what that `assumes`, and returns None.
    """
    from ctxlab.experiments.compare.rehearsal import ASSUMED_OUTPUT_TOKENS
    from ctxlab.experiments.result import Result

    warnings.filterwarnings("ignore", "The budget stopped")  # the summary says so
    if isinstance(result := run(), Result):
        show(result, out)
        if result.manifest.get("stopped"):
            raise typer.Exit(1)
        return result
    total = result["expected_usd"].sum(skipna=False)
    typer.echo(result.to_string(index=False, float_format="${:,.4f}".format, na_rep="unknown"))
    typer.echo(
        f"\nExpected cost: {f'${total:,.4f}' if total >= 0 else 'unknown'}. Nothing was sent. Token counts are "
        f"estimates, with up to {ASSUMED_OUTPUT_TOKENS} output tokens a call. {assumes}".strip()
    )
    return None
