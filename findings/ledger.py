"""The ledger, judged again from the published trials and the plans that were fixed before them."""

from functools import cache

import pandas as pd

import ctxlab as cl
from ctxlab.analysis.published import published_names
from ctxlab.experiments.claims.result import in_order, ledger_table
from ctxlab.experiments.claims.verdicts import TOO_HARD
from ctxlab.experiments.claims.write_up import verdict_table
from ctxlab.plots.claims import forest_figure
from findings.page import markdown, shown
from findings.runs import CLAIMS

_MAIN = "granite"
_REPEATS = {"smol": "SmolLM2-360M", "nq": "Granite, Natural Questions"}  # by the first word of a run's name
_LOOP = r"\b(guided|free) loop"


@cache
def table() -> pd.DataFrame:
    """The rows of data/results/claims.csv."""
    tables = []
    for name in CLAIMS:
        if name in published_names():
            run = cl.published(name)
            rows = ledger_table(run.about["claims"], run.trials, run.labels | run.about["cost_labels"])
            says = rows["says"] + ", on Natural Questions" * name.startswith("nq")
            tables.append(rows.assign(says=says, setting=rows["setting"] + f" Data: {run.about['data']}.", run=name))
    return in_order(tables)


def section() -> str:
    """Granite on generated data, with a line for each claim."""
    rows = _in_words()
    rows = rows[rows["reader"] == _MAIN]
    lines = _joined(rows, ["name"])
    figure = forest_figure(rows.assign(says=rows["says"] + rows["loop"]))
    verdicts = markdown(lines.set_axis(["Claim", "Verdicts", "Questions"], axis=1))
    return f"{shown(figure, 'claims', 'Each row of the ledger, with its interval')}\n\n{verdicts}"


def repeats_section() -> str:
    rows = _in_words()
    rows = rows[rows["reader"] != _MAIN]
    rows = rows.assign(reader=rows["reader"].map(_REPEATS))
    lines = _joined(rows.sort_values("reader", kind="stable"), ["reader", "name"])
    return markdown(lines.set_axis(["Repeated on", "Claim", "Verdicts", "Questions"], axis=1))


def full_section() -> str:
    rows = table()
    verdicts = verdict_table(rows)[["claim", "verdict", "effect", "claimed", "n"]].rename(columns={"claim": "row"})
    verdicts.insert(0, "run", rows["run"])
    control = rows["control"].map("{:.0%}".format, "ignore")
    verdicts = verdicts.assign(arms=rows["arms"], control=control, note=rows["why"])
    return markdown(verdicts.rename(columns=str.capitalize))


def _in_words() -> pd.DataFrame:
    rows = table()
    effects = verdict_table(rows)["effect"].str.replace(" points", "")
    said = (rows["part"] + " " + effects + " **" + rows["verdict"] + "**").str.strip()
    said = said.mask(rows["verdict"] == TOO_HARD, "**too hard**: " + rows["why"])  # its effect would mean nothing
    loops = rows["setting"].str.findall(_LOOP).map(lambda kinds: f", {' and '.join(kinds)} loop" * bool(kinds))
    return rows.assign(
        said=said, loop=loops, name="`" + rows["claim"] + "`" + loops, reader=rows["run"].str.partition("-")[0]
    )


def _joined(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """A claim's parts on one line."""
    parts = rows.astype({"n": str}).groupby(by, sort=False, as_index=False)[["said", "n"]]
    return parts.agg(lambda cells: "; ".join(cells.unique()))
