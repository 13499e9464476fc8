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
            loops = rows["setting"].str.findall(_LOOP).map(lambda kinds: f" ({' and '.join(kinds)} loop)" * bool(kinds))
            says = rows["says"] + loops + ", on Natural Questions" * name.startswith("nq")
            tables.append(rows.assign(says=says, setting=rows["setting"] + f" Data: {run.about['data']}.", run=name))
    return in_order(tables)


def section() -> str:
    """Granite on generated data."""
    rows = _in_words()
    rows = rows[rows["reader"] == _MAIN]
    figure = shown(forest_figure(rows), "claims", "Each row of the ledger, with its interval")
    lines = rows.assign(claim=rows["claim"].map("`{}`".format).mask(rows["claim"].duplicated(), ""))
    names = {"claim": "Claim", "says": "Says", "said": "Verdict", "n": "Questions"}
    return f"{figure}\n\n{markdown(lines[list(names)].rename(columns=names))}"


def repeats_section() -> str:
    """A line for each run."""
    rows = _in_words()
    rows = rows[rows["reader"] != _MAIN].sort_values("reader", ascending=False, kind="stable")
    rows = rows.assign(
        reader=rows["reader"].map(_REPEATS),
        claim=rows["claim"].map("`{}`".format),
        said=(rows["part"] + " " + rows["said"]).str.strip(),
        n=rows["n"].astype(str),
    )
    lines = rows.groupby(["reader", "claim"], sort=False, as_index=False)[["said", "n"]]
    lines = lines.agg(lambda cells: "; ".join(cells.unique()))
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
    said = "**" + rows["verdict"] + "** " + verdict_table(rows)["effect"].str.replace(" points", "")
    said = said.mask(rows["verdict"] == TOO_HARD, "**too hard**: control " + rows["control"].map("{:.0%}".format))
    return rows.assign(said=said, reader=rows["run"].str.partition("-")[0])
