"""Run, publish and redraw the findings."""

from pathlib import Path
from typing import Annotated

import typer

import ctxlab as cl
from ctxlab.analysis.published import LEDGER_FILE
from findings import interventions, large_models, ledger, runs
from findings.publish import export
from findings.redraw import PAGES, redrawn

RUNS = runs.RUNS | interventions.RUNS
app = typer.Typer(add_completion=False, help=__doc__)
Names = Annotated[list[str], typer.Argument(help=", ".join(RUNS))]
FOLDER = Path("out/findings")


@app.command()
def run(
    names: Names, data: Annotated[Path, typer.Option(envvar="CTXLAB_DATA_DIR", help="The public data.")] = Path()
) -> None:
    """Measure, or go on where a run stopped."""
    for name in names:
        print(RUNS[name](data, FOLDER / name))


@app.command()
def publish(names: Names, folder: Annotated[Path, typer.Option(help="Where the runs are.")] = FOLDER) -> None:
    """Write the scores of finished runs to data/results."""
    for name in names:
        (interventions.publish if name in interventions.RUNS else export)(name, cl.load_run(folder / name))


@app.command()
def analyse(folder: Annotated[Path, typer.Argument(help="Holds babilong, chroma and toon.")]) -> None:
    """Work out the contrasts in other people's runs on large models."""
    large_models.analysed(folder).to_csv(large_models.FILE, index=False)


@app.command()
def redraw() -> None:
    """Make claims.csv and every table and figure of the findings from data/results. No model is loaded."""
    ledger.table().to_csv(LEDGER_FILE, index=False, float_format="%.4g")
    for page in PAGES:
        page.write_text(redrawn(page.read_text(encoding="utf-8")), encoding="utf-8")


app()
