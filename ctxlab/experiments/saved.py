"""Open a saved run."""

from pathlib import Path
from pkgutil import resolve_name

from ctxlab.experiments.result import Result, read_run
from ctxlab.runs.store import Folder, read_manifest
from ctxlab.tasks.scoring import SCORERS, Scorer

_RESULTS = {
    "position": "position.result:PositionResult",
    "compare": "compare.result:CompareResult",
    "conversation": "conversation.result:ConversationResult",
    "fanout": "fanout.result:FanOutResult",
    "replay": "replay.result:ReplayResult",
    "reuse": "reuse.result:ReuseResult",
    "blend": "blend:BlendResult",
    "attribution": "attribution.result:AttributionResult",
    "rot": "rot.result:RotResult",
    "dilution": "dilution.result:DilutionResult",
    "claims": "claims.result:ClaimsResult",
    "tune": "tune.result:TuneResult",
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
    kind: type[Result] = resolve_name(f"ctxlab.experiments.{_RESULTS[experiment]}")
    return kind(manifest, trials, scorer)
