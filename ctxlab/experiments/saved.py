"""Open a saved run."""

from pathlib import Path

from ctxlab.experiments.blend import BlendResult
from ctxlab.experiments.compare.result import CompareResult
from ctxlab.experiments.conversation.result import ConversationResult
from ctxlab.experiments.fanout.result import FanOutResult
from ctxlab.experiments.position.result import PositionResult
from ctxlab.experiments.replay.result import ReplayResult
from ctxlab.experiments.result import Result, read_run
from ctxlab.experiments.reuse.result import ReuseResult
from ctxlab.runs.store import Folder, read_manifest
from ctxlab.tasks.scoring import SCORERS, Scorer

_RESULTS: dict[str, type[Result]] = {
    "position": PositionResult,
    "compare": CompareResult,
    "conversation": ConversationResult,
    "fanout": FanOutResult,
    "replay": ReplayResult,
    "reuse": ReuseResult,
    "blend": BlendResult,
}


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
