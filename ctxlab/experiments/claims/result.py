"""A run of the ledger, and several runs side by side."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctxlab.core import InputError
from ctxlab.experiments.claims.ledger import LEDGER
from ctxlab.experiments.claims.measures import Finished, measured
from ctxlab.experiments.claims.rows import COSTS, Row
from ctxlab.experiments.claims.verdicts import judged
from ctxlab.experiments.claims.write_up import run_notes, write_up
from ctxlab.experiments.models import caption
from ctxlab.experiments.report import Report, write_csv
from ctxlab.experiments.result import Result
from ctxlab.plots.claims import forest_figure
from ctxlab.runs.stats import ALPHA
from ctxlab.runs.store import Folder

TABLE = "claims.csv"
_COLUMNS = ["claim", "verdict", "effect", "low", "high", "n", "part", "says", "measure", "unit", "smallest", "largest"]
_COLUMNS += ["contexts", "questions_needed", "control", "arms", "why", "setting", "model", "origin"]


class ClaimsResult(Result):
    """`table` has a row for each part of each claim, and `trials` one for each claim, arm and question."""

    @cached_property
    def _by_claim(self) -> dict[str, pd.DataFrame]:
        places = {trial["key"]: number for number, trial in enumerate(self._saved)}
        tables = {}
        for name, cases in self.manifest["cases"].items():
            done = [(labels, places[labels["key"]]) for labels in cases if labels["key"] in places]
            finished = [Finished(labels, self._saved[at], self.traces[at], at) for labels, at in done]
            priced = any(row["measure"] in (*COSTS, "hit_share") for row in self.manifest["claims"][name]["rows"])
            tables[name] = measured(finished, self.scorer, self.manifest, priced or self.is_billed)
        return tables

    @cached_property
    def trials(self) -> pd.DataFrame:
        """`trace` is the place of a row's calls in `traces`. Rows that share one, as two claims may, were paid once."""
        tables = {name: table for name, table in self._by_claim.items() if len(table)}
        frame = pd.concat(tables, names=["claim"]).reset_index("claim").reset_index(drop=True)
        is_billed = (frame["outcome"] != "scripted") & self.is_billed
        return frame.assign(
            model=self._labels["model"],
            origin=pd.Series(self._labels["origin"], frame.index).mask(frame["outcome"] == "scripted", "simulated"),
            cost_model=self.manifest["pricing"]["model"],
            cost_origin=is_billed.map({True: "measured", False: "simulated"}),
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = []
        for name, claim in self.manifest["claims"].items():
            for row in map(Row.from_dict, claim["rows"]):
                found = judged(row, self._by_claim[name], ALPHA / self.manifest["family"], claim["questions"])
                if not self.manifest["cases"][name]:
                    found["why"] = claim["setting"]
                fixed = {key: getattr(row, key) for key in ("part", "says", "measure", "unit", "smallest", "largest")}
                rows.append({"claim": name, **found, **fixed, "setting": claim["setting"], **self._source(row)})
        types = {"questions_needed": "Int64", "smallest": "float64", "largest": "float64"}
        return pd.DataFrame(rows, columns=_COLUMNS).astype(types)

    def _source(self, row: Row) -> dict[str, Any]:
        if row.measure == "hit_share":  # no model was called
            return {"model": self.manifest["pricing"]["model"], "origin": "simulated"}
        is_billed = self.is_billed and row.measure != "uncached_usd"
        return self._labels | ({"origin": "simulated"} if row.measure in COSTS and not is_billed else {})

    def combined(self, *others: "ClaimsResult") -> "Ledger":
        """One table and one forest plot over several runs, such as one for each model. Each keeps its own verdicts."""
        return Ledger([self, *others])

    def figures(self) -> dict[str, Figure]:
        return {"claims": forest_figure(self.table)}

    def report(self) -> Report:
        subtitle = f"{caption(self.manifest['model'])}, with {self.manifest['data']}"
        return write_up(self.table, subtitle, run_notes(self.manifest, self.trials, self.table))

    def save(self, folder: Folder) -> None:
        """Write `claims.csv`, `trials.csv`, the forest plot and `report.html`."""
        facts = {key: value for key, value in self.manifest.items() if key != "cases"} | {"scorer": self.scorer_name}
        self.report().save(Path(folder).expanduser(), self.trials, self.figures(), facts)
        write_csv(self.table, Path(folder).expanduser() / TABLE)


class Ledger:
    """The rows of several runs, in the order of the claims. Nothing is pooled."""

    def __init__(self, runs: Sequence[ClaimsResult]) -> None:
        if strays := [run for run in runs if not isinstance(run, ClaimsResult)]:
            raise InputError(f"Only runs of claims can be combined, not a {type(strays[0]).__name__}. Use load_run.")
        self._runs = runs
        rows = pd.concat([run.table for run in runs], ignore_index=True)
        claims = list(dict.fromkeys([*LEDGER, *rows["claim"]]))
        order = rows.assign(
            claim=rows["claim"].map(claims.index), part=rows.groupby(["claim", "part"], sort=False).ngroup()
        )
        self.table = rows.loc[order.sort_values(["claim", "part"], kind="stable").index].reset_index(drop=True)

    def figures(self) -> dict[str, Figure]:
        return {"claims": forest_figure(self.table)}

    def report(self) -> Report:
        subtitle = "; ".join(dict.fromkeys(caption(run.manifest["model"]) for run in self._runs))
        notes = (note for run in self._runs for note in run_notes(run.manifest, run.trials, run.table))
        return write_up(self.table, subtitle, list(dict.fromkeys(notes)))

    def save(self, folder: Folder) -> None:
        """Write the files that one run would."""
        if ((path := Path(folder).expanduser()) / "manifest.json").exists():
            raise InputError(f"{folder} holds a run, whose report this would replace. Use another folder.")
        trials = pd.concat([run.trials.assign(run=number) for number, run in enumerate(self._runs)], ignore_index=True)
        facts = [{key: run.manifest[key] for key in ("model", "data", "settings", "pricing")} for run in self._runs]
        self.report().save(path, trials, self.figures(), {"runs": facts})
        write_csv(self.table, path / TABLE)

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report().fragment()
