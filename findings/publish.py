"""Write a run's per-trial scores to data/results. Public data may not be copied, so no text goes with them."""

import json
import re
from collections.abc import Sequence

import pandas as pd

from ctxlab.analysis.published import RESULTS, published_files
from ctxlab.analysis.result import Result

_OWN_WORDS = ("outcome", "cause", "condition", "kind", "origin")  # columns of names that ctxlab or a data format gives
_TIMING = ["seconds", "concurrency"]  # of a machine that was doing other work
_ABOUT = ("experiment", "data", "settings", "pricing", "versions")


def export(name: str, result: Result, keep: Sequence[str] = ()) -> None:
    """Numbers, factors and the columns in `keep` are written as they are. Questions and clusters are numbered."""
    trials, sample = result.trials, result.sample
    if result.run.missing and result.manifest["experiment"] != "claims":  # which stop early by design
        raise ValueError(f"{name} is not finished. Run it again first.")
    if "recalled" in trials:  # a probe that did not fit is a miss, as in the result's own estimates
        trials = trials.assign(correct=trials["recalled"])
    ids = list(dict.fromkeys([*sample.question, *sample.clusters]))
    named = {*result.factors, *_TIMING, *_OWN_WORDS, *keep}
    trials = trials.assign(**{c: pd.NA for c in _TIMING if c in trials}).convert_dtypes()
    columns = [c for c in trials if c in ids or c in named or pd.api.types.is_numeric_dtype(trials[c])]
    table = trials[columns].assign(**{c: _numbered(trials[c]) for c in ids}).astype(object)
    table = table.map(lambda value: float(f"{value:.6g}") if isinstance(value, float) else value)
    about = {key: value for key, value in result.manifest.items() if key in _ABOUT} | {
        "model": result.manifest["model"],
        "labels": result.labels,
        "cost_labels": result.cost_labels,
        "factors": result.factors,
        "unit": list(sample.question),
        "clusters": list(sample.clusters),
        "claims": result.manifest["facts"].get("claims"),
    }
    text = json.dumps(about, indent=1, ensure_ascii=False)
    if path := re.search(r'"/\w[^"]*"', text):
        raise ValueError(f"{name} names the path {path[0]}, which would be published.")
    RESULTS.mkdir(exist_ok=True)
    scores, facts = published_files(name)
    table.to_csv(scores, index=False, compression={"method": "gzip", "mtime": 0})
    facts.write_text(text + "\n", encoding="utf-8")


def _numbered(ids: pd.Series) -> pd.Series:
    """An id may be an article's title."""
    return pd.Series(pd.factorize(ids)[0], ids.index, "Int64").mask(ids.isna())
