"""The run dashboard as one static figure."""

from collections.abc import Collection

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctxlab.core.display import one_line
from ctxlab.plots import compare, conversation
from ctxlab.plots.style import BLUE, GREY, INK, RED, legend_below, literal, new_figure, prepare

_COLOURS = {"error": RED, **conversation.CAUSES, **compare.CAUSE_COLOURS}


def cause_colour(cause: str) -> str:
    """As in the run's own figures."""
    return _COLOURS.get(cause, GREY)


def overview(arms: pd.DataFrame, counts: pd.DataFrame, unscored: Collection[str], score: str, per: str) -> Figure:
    """`counts` is by arm and cause, in the order of `arms`. Costs are shown per 1,000 of `per`."""
    arms = arms.assign(strategy=[one_line(arm, 24) for arm in arms["arm"]])
    lower = 0.9 + 0.26 * len(arms)
    figure = new_figure(10, 4.2 + lower)
    (cost, why), (hits, latency) = figure.subplots(2, 2, height_ratios=[3.2, lower], gridspec_kw={"hspace": 0.08})
    if len(priced := arms.dropna(subset=["accuracy", "cost_usd"])):
        compare.accuracy_against_cost(priced, cost)
        cost.set(xlabel=cost.get_xlabel().replace("questions", per), ylabel=f"{score}, with 95% interval")
        cost.set_title(f"{score} against cost", loc="left", fontsize=11.5, fontweight="bold", color=INK, pad=20)
    else:
        cost.set_axis_off()
    _causes(prepare(why, arms, "Causes of failure"), arms, counts, unscored)
    _bars(prepare(hits, arms, "Cache hits"), arms, "cache_hit_rate", BLUE, "{:.0%}", most=1)
    _bars(prepare(latency, arms, "p95 latency"), arms, "p95_seconds", GREY, "{:.1f} s", arms["p95_seconds"].max())
    return figure


def placeholder(text: str) -> Figure:
    figure = new_figure(10, 0.8)
    figure.text(0.01, 0.5, literal(text), va="center", color=INK)
    return figure


def _causes(ax: Axes, arms: pd.DataFrame, counts: pd.DataFrame, unscored: Collection[str]) -> None:
    starts = counts.cumsum(axis=1) - counts
    for cause in counts:
        colour, is_scored = cause_colour(cause), cause not in unscored
        look = {"color": colour} if is_scored else {"color": "white", "hatch": "////"}
        label = cause + " (not scored)" * (not is_scored)
        edge = "white" if is_scored else colour
        ax.barh(range(len(arms)), counts[cause], left=starts[cause], label=label, edgecolor=edge, **look)  # type: ignore[arg-type]
    _name_rows(ax, arms)
    ax.set_xlabel("Answers")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if len(counts.columns):
        legend_below(ax, columns=3)


def _bars(ax: Axes, arms: pd.DataFrame, column: str, colour: str, style: str, most: float) -> None:
    bars = ax.barh(range(len(arms)), arms[column].fillna(0), 0.6, color=colour)
    ax.bar_label(bars, ["–" if pd.isna(value) else style.format(value) for value in arms[column]], padding=4, size=9)
    _name_rows(ax, arms)
    ax.set(xlim=(0, 1.15 * most if most > 0 else 1), xticks=[])
    ax.spines["bottom"].set_visible(False)


def _name_rows(ax: Axes, arms: pd.DataFrame) -> None:
    ax.set_yticks(range(len(arms)), list(map(literal, arms["strategy"])))
    ax.invert_yaxis()
    ax.grid(False)
