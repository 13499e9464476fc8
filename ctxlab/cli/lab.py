import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from ctxlab.core import InputError
from ctxlab.core.shipped import shipped


def lab(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="Where your copies of the notebooks go.")] = Path(
        "ctxlab-notebooks"
    ),
    browser: Annotated[bool, typer.Option(help="Open a browser tab.")] = True,
) -> None:
    """Copy the notebooks, never over your own, and open JupyterLab."""
    try:
        copy_notebooks(folder)
    except OSError as error:
        raise InputError(
            f"The notebooks cannot be copied to {folder}: {error.strerror}. Name another folder."
        ) from error
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1", f"--ServerApp.root_dir={folder}"]
    raise typer.Exit(subprocess.run(command if browser else [*command, "--no-browser"], check=False).returncode)


def copy_notebooks(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in sorted(shipped("notebooks").glob("*.ipynb")):
        if not (folder / notebook.name).exists():
            shutil.copyfile(notebook, folder / notebook.name)
