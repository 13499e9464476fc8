"""Which history policy keeps the facts of a long conversation."""

from functools import partial
from math import comb

import pandas as pd

import ctxlab as cl
from ctxlab.analysis import wording
from ctxlab.plots import conversation as plots
from ctxlab.plots.style import new_figure
from ctxlab.stats import ALPHA
from findings.page import markdown, shown

_BASELINE = "truncate"


def section() -> str:
    run = cl.published("history")
    turns = run.trials.assign(fits=run.trials["outcome"] != "does_not_fit").groupby("policy")
    probes = run.sample.where(run.trials["kind"] == "probe")
    arms = probes.estimate("recalled", "policy").rename(columns={"value": "recall"})
    arms = arms.join(turns["cost_usd"].sum().div(turns["conversation"].nunique()).rename("cost_usd"), on="policy")
    arms = arms.join(turns["fits"].mean().rename("turns_that_fit"), on="policy").sort_values("recall", ascending=False)
    order = list(arms["policy"])
    alpha = ALPHA / comb(len(order), 2)  # the results choose the order, so the intervals must hold for every pair
    gap = partial(probes.difference, "recalled", "policy", alpha=alpha)
    table = {
        "Policy": order,
        "Recall": [wording.interval(row, "recall", unit="%") for row in arms.to_dict("records")],
        f"Against {_BASELINE}": [
            "" if own == _BASELINE else wording.interval(gap(own, _BASELINE).columns(), style="+z.0f") for own in order
        ],
        "Beats": [", ".join(other for other in order if other != own and gap(own, other).low > 0) for own in order],
    }
    figure = new_figure(13, 4.8)
    left, right = figure.subplots(1, 2)
    plots.recall_against_cost(arms.assign(**run.labels, **run.about["cost_labels"]), left)
    plots.losses(probes.frame.set_index("policy").loc[order].reset_index().assign(**run.labels), right)
    return f"{markdown(pd.DataFrame(table))}\n\n{shown(figure, 'history', 'Recall, cost and losses by policy')}"
