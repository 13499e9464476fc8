"""Open a saved run."""

from pathlib import Path

from ctxlab.experiments.compare.result import CompareResult
from ctxlab.experiments.position.result import PositionResult
from ctxlab.experiments.result import Result, read_run
from ctxlab.runs.store import Folder, read_manifest
from ctxlab.tasks.scoring import SCORERS, Scorer

_RESULTS: dict[str, type[Result]] = {"position": PositionResult, "compare": CompareResult}


def load_run(folder: Folder, *, scorer: str | Scorer | None = None) -> Result:
    """The result of a saved run, finished or not. It needs no model, no key and none of the original data."""
    experiment = read_manifest(Path(folder).expanduser())["experiment"]
    manifest, trials = read_run(folder, experiment)
    if scorer is None:
        scorer = manifest.get("scorer", "words")
        if scorer not in SCORERS:
            manifest["notes"].append(f"The run used the scorer {scorer}; pass it as scorer= to get its numbers again.")
            scorer = "words"
    return _RESULTS[experiment](manifest, trials, scorer)
