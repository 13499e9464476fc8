"""What subagents buy, against one window and the tool loops."""

import ctxlab as cl
from ctxlab.analysis import wording
from ctxlab.analysis.arms import arm_table
from ctxlab.experiments.fanout import leads
from ctxlab.plots import fanout as plots
from ctxlab.plots.style import new_figure
from findings.page import markdown, shown

_SHOWN: wording.Shown = {"Peak": ("orchestrator_peak", wording.WHOLE), "Cost": ("uncached_usd", wording.per_thousand)}


def section() -> str:
    run = cl.published("fanout")
    arms = arm_table(run.sample, ["size", "strategy"], [column for column, _ in _SHOWN.values()])
    gaps = leads(run.sample, run.about["settings"]["strategies"]).to_dict("records")
    said = {(gap["size"], gap["against"]): wording.interval(gap, "accuracy", style="+z.0f") for gap in gaps}
    rows = arms.to_dict("records")
    names = {
        "Arm": [f"{row['strategy']}, {row['size']}" for row in rows],
        "Accuracy": [wording.interval(row, "accuracy", unit="%") for row in rows],
        "Fan-out's lead": [said.get((row["size"], row["strategy"]), "") for row in rows],
    }
    figure = new_figure(13, 4.8)
    left, right = figure.subplots(1, 2)
    plots.accuracy(arms.assign(**run.labels), left)
    plots.causes(run.trials.assign(**run.labels), right)
    return f"{markdown(wording.table(arms, names, _SHOWN))}\n\n{shown(figure, 'fanout', 'Accuracy and causes')}"
