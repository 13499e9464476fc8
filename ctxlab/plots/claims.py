"""The forest plot of the claims ledger."""

import math
from collections.abc import Mapping
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctxlab.plots.style import BLUE, GREY, INK, RED, literal, new_figure

_RATIO = "×"
_LOOKS = {"supported": (BLUE, "o"), "refuted": (RED, "s"), "inconclusive": (INK, "o")}
_TOO_HARD = GREY, "x"
_CLAIMED = "#DCEBF5"
_LARGEST_RATIO, _INCHES_PER_ROW = 8.0, 0.235


def row_name(row: Mapping[Any, Any]) -> str:
    return f"{row['claim']}/{row['part']}" if row["part"] else str(row["claim"])


def forest_figure(table: pd.DataFrame) -> Figure:
    """Differences and shares go in one panel, and ratios in another."""
    panels = [rows for _, rows in table.groupby(table["unit"] == _RATIO)]
    figure = new_figure(11.5, 0.6 + sum(0.6 + _INCHES_PER_ROW * (len(rows) + 0.5) for rows in panels))
    axes = figure.subplots(len(panels), squeeze=False, height_ratios=[len(rows) + 0.5 for rows in panels])[:, 0]
    for rows, ax in zip(panels, axes, strict=True):
        forest(rows, ax)
    title = "The claims ledger: shading is what each claim says, and bars allow for its rows and looks"
    figure.suptitle(title, x=0.01, ha="left", fontsize=11.5, fontweight="bold", color=INK)
    return figure


def forest(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Rows that are all ratios, or none. Each says its own model and origin, since a ledger may mix them."""
    ax = ax or new_figure(11.5, 1 + _INCHES_PER_ROW * len(table)).subplots()
    is_ratio, rows = (table["unit"] == _RATIO).all(), table.to_dict("records")
    left, right = _limits(table, is_ratio)
    for y, row in enumerate(rows):
        start, stop = (
            end if math.isnan(row[key]) else row[key] for key, end in (("smallest", left), ("largest", right))
        )
        ax.barh(y, stop - start, 0.72, start, color=_CLAIMED, zorder=0)
        colour, marker = _LOOKS.get(row["verdict"], _TOO_HARD)
        if not math.isnan(row["effect"]):
            low, effect, high = np.clip([row["low"], row["effect"], row["high"]], left, right)
            is_open = row["verdict"] == "inconclusive"
            width = 1 if is_open or colour == GREY else 2.2
            ax.plot(
                [low, high], [y, y], color=colour, linewidth=width, solid_capstyle="butt"
            )  # a cap would lengthen it
            ax.plot(
                effect, y, marker, color=colour, markerfacecolor="white" if is_open else colour, ms=5, clip_on=False
            )
            for beyond, edge, arrow in ((row["low"] < left, left, "<"), (row["high"] > right, right, ">")):
                if beyond:
                    ax.plot(edge, y, arrow, color=colour, ms=3.5, clip_on=False)
        source = f"{shorten(row['model'].rpartition('/')[2], 40)}, {row['origin']}"
        for points, text, ink in (
            (8, row["verdict"], colour),
            (112, f"n = {row['n']:,}", INK),
            (156, source, "#555555"),
        ):
            where = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
            ax.annotate(literal(text), (1, y), (points, 0), va="center", fontsize=8, color=ink, **where)  # type: ignore[arg-type]
    ax.axvline(1 if is_ratio else 0, color=GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(range(len(rows)), [literal(shorten(f"{r['claim']}: {r['says']}", 80)) for r in rows], fontsize=8)
    ax.set(xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    ax.set_xlabel("Ratio" if is_ratio else "Difference in points, or share in %", fontsize=9)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize=8)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax


def _limits(table: pd.DataFrame, is_ratio: bool) -> tuple[float, float]:
    def finite(*columns: str) -> np.ndarray:
        values = table[list(columns)].to_numpy(float).ravel()
        return values[np.isfinite(values)]

    if is_ratio:  # a very wide interval is cut, rather than let it squeeze the others
        widest = min(_LARGEST_RATIO, finite("high").max(initial=0))
        return 0.0, 1.1 * max(2.0, widest, finite("effect", "smallest", "largest").max(initial=0))
    ends = finite("low", "high", "smallest", "largest")
    return max(-100, ends.min(initial=0)) - 5, min(100, ends.max(initial=20)) + 5
