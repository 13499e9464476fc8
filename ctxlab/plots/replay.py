"""Figures of a transcript replay. They take `ReplayResult.summary`."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from ctxlab.plots.style import legend_below, new_figure, prepare
from ctxlab.plots.sweep import swept_lines


def overview(summary: pd.DataFrame) -> Figure:
    figure = new_figure(13, 4.4)
    left, middle, right = figure.subplots(1, 3)
    middle.sharey(left)
    cost_change(summary, left)
    cost_change(summary, middle, cached=False)
    fitting(summary, right)
    return figure


def cost_change(summary: pd.DataFrame, ax: Axes | None = None, *, cached: bool = True) -> Axes:
    ax = prepare(ax, summary, "Bill with prompt caching" if cached else "Bill with no cache")
    name = "change" if cached else "uncached_change"
    swept_lines(ax, summary, "policy", "window", name, (f"{name}_low", f"{name}_high"))
    ax.set(xlabel="Window (tokens)", ylabel="Against the full history (95% interval)")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 2):+g}%" if value else "0"))
    legend_below(ax, columns=3)
    return ax


def fitting(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, summary, "Conversations that fit the window")
    swept_lines(ax, summary, "policy", "window", "fits")
    ax.set(xlabel="Window (tokens)", ylabel="Share in which every call fits", ylim=(-0.02, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_below(ax, columns=3)
    return ax
