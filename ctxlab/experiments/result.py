"""What the results of all experiments share: saved trials in, tables, figures and a report out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.core import InputError, Trace
from ctxlab.experiments.models import labels
from ctxlab.experiments.report import Report
from ctxlab.runs.runner import Trial
from ctxlab.runs.store import Folder, Store, read_manifest
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name


class Result(ABC):
    def __init__(self, manifest: Mapping[str, Any], saved: Sequence[Trial], scorer: str | Scorer = "words") -> None:
        self.manifest, self._saved, self.scorer = manifest, saved, find_scorer(scorer)
        self._labels = labels(manifest["model"])

    @cached_property
    @abstractmethod
    def trials(self) -> pd.DataFrame: ...

    @abstractmethod
    def figures(self) -> dict[str, Figure]:
        """Every figure that this run has the data for, by name."""

    @abstractmethod
    def report(self) -> Report: ...

    @cached_property
    def traces(self) -> list[Trace]:
        """One for each saved trial, in the order of `trials`."""
        return [Trace.from_dict(trial["trace"]) for trial in self._saved]

    @property
    def is_billed(self) -> bool:
        """Whether a hosted model ran it, so that its costs are reported usage rather than simulated."""
        return bool(self.manifest["model"]["kind"] == "hosted")

    @property
    def scorer_name(self) -> str:
        return scorer_name(self.scorer)

    def rescore(self, scorer: str | Scorer) -> Self:
        """The same replies under another scorer. No model is called."""
        return type(self)(self.manifest, self._saved, scorer)

    def save(self, folder: Folder) -> None:
        """Write `trials.csv`, the figures and `report.html`."""
        self.report().save(Path(folder), self.trials, self.figures(), {**self.manifest, "scorer": self.scorer_name})

    def _old_timings(self) -> list[str]:
        replayed = any(trial["replayed"] for trial in self._saved)
        return ["Some timings were read from saved trials; use a new folder to take them again."] * replayed

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report().fragment()


def read_run(folder: Folder, experiment: str) -> tuple[dict[str, Any], list[Trial]]:
    """A saved run's manifest and the trials of it that have finished."""
    manifest = read_manifest(Path(folder).expanduser())
    if manifest["experiment"] != experiment:
        raise InputError(f"{folder} holds a {manifest['experiment']} run, where a {experiment} run is needed.")
    store = Store(folder, experiment)
    trials = [{**trial, "key": key, "replayed": True} for key in manifest["trials"] if (trial := store.get(key))]
    if not trials:
        raise InputError(f"{folder} has no finished trial yet. Run the experiment again to resume it.")
    if len(trials) < len(manifest["trials"]):
        manifest["notes"].append(
            f"This run is unfinished: {len(trials)} of its {len(manifest['trials'])} trials are here."
        )
    return manifest, trials
