"""The per-trial scores behind the findings, which ship with the package."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from ctxlab.analysis.analyse import Analysis
from ctxlab.core import InputError
from ctxlab.core.shipped import shipped
from ctxlab.stats import Sample

RESULTS = shipped("data") / "results"
LEDGER_FILE = RESULTS / "claims.csv"


class Published(Analysis):
    """A published run, with `estimate`, `contrast`, `interaction` and `plot`.

    Attributes:
        trials: A row for each trial, with ids, factors and numbers, and no text.
        about: The model, the data, the settings and the versions.
    """

    def __init__(self, trials: pd.DataFrame, about: dict[str, Any]) -> None:
        self.trials, self.about = trials, about
        self.sample = Sample(trials, about["unit"], about["clusters"])
        self.labels, self.factors = about["labels"], about["factors"]

    def __repr__(self) -> str:
        return f"{self.labels['model']}, {self.labels['origin']}: {len(self.trials):,} trials on {self.about['data']}"


def published(name: str) -> Published:
    """Open one of the full-size runs behind the findings. No model is loaded.

    Args:
        name: The run, such as "granite-middle" or "xquad". An unknown name is answered with the list.

    Example:
        `cl.published("granite-middle").estimate("correct", by="arm")`
    """
    if name not in (names := published_names()):
        hint = f"Did you mean {close[0]!r}? " if (close := get_close_matches(str(name), names, 1)) else ""
        raise InputError(f"No published run is called {name!r}. {hint}The runs are {', '.join(names)}.")
    scores, about = published_files(name)
    return Published(pd.read_csv(scores, keep_default_na=False, na_values=[""]), json.loads(about.read_bytes()))


def published_claims() -> pd.DataFrame:
    """The published ledger, in the columns of `claims(...).table`, with each row's `run` for `published`.

    Example:
        `cl.published_claims()[["claim", "part", "verdict", "effect", "low", "high", "n"]]`
    """
    table = pd.read_csv(LEDGER_FILE, dtype={"questions_needed": "Int64", "part": str, "why": str})
    return table.fillna({"part": "", "why": ""})


def published_names() -> list[str]:
    return sorted(path.stem for path in RESULTS.glob("*.json"))


def published_files(name: str) -> tuple[Path, Path]:
    return RESULTS / f"{name}.csv.gz", RESULTS / f"{name}.json"
