"""Figures of a layout search. They take `TuneResult.frontier`, `.differences` or `.candidates`."""

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ctxlab.plots.style import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, legend_below, literal, prepare

_ROLES = {"winner": (RED, "*", 14), "best k-only": (BLUE, "s", 7), "baseline": (INK, "D", 7)}
_FATES = {"finalist": (BLUE, "o"), "dropped: signal": (ORANGE, "v")}
_UNSCREENED = {"dropped: cost": GREY, "dropped: does not fit": PURPLE}


def frontier(points: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, points, "Accuracy against cost")
    chose, held = (points[points["split"] == split] for split in ("choose", "held_out"))
    if len(chose):
        label = f"Finalists, on the {chose['n'].max()} choosing questions"
        ax.plot(1000 * chose["cost_usd"], chose["accuracy"], "o", color=GREY, fillstyle="none", label=label)
    best = held[held["on_frontier"]].sort_values("cost_usd")
    ax.step(1000 * best["cost_usd"], best["accuracy"], where="post", color=GREY, linewidth=1, linestyle=":")
    others = cycle(zip((GREEN, ORANGE, PURPLE, SKY), "^vPX", strict=True))
    for row in held.to_dict("records"):
        colour, marker, size = _ROLES.get(row["role"].split(", ")[0]) or (*next(others), 7)
        bars = [[row["accuracy"] - row["low"]], [row["high"] - row["accuracy"]]]
        label = literal(row["candidate"] + f" ({row['role']})" * bool(row["role"]))
        ax.errorbar(1000 * row["cost_usd"], row["accuracy"], bars, color=colour, capsize=3, linewidth=1)
        ax.plot(1000 * row["cost_usd"], row["accuracy"], marker, color=colour, markersize=size, label=label)
    measure = f"Held-out accuracy (n = {held['n'].max()}), 95% interval" if len(held) else "Accuracy"
    ax.set(xlabel=_cost_label(points), ylabel=measure, xlim=(0, 1100 * points["cost_usd"].max() or 1))
    ax.set_ylim(-0.02, min(1.03, max(0.1, ax.get_ylim()[1])))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_below(ax)
    return ax


def differences(gaps: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, gaps, "Held-out accuracy, paired")
    rows = gaps.to_dict("records")[::-1]
    for place, row in enumerate(rows):
        bars = [[100 * (row["accuracy"] - row["low"])], [100 * (row["high"] - row["accuracy"])]]
        ax.errorbar(100 * row["accuracy"], place, xerr=bars, fmt="o", color=BLUE, capsize=3)
    names = [f"{_wrapped(row['candidate'])}\nminus {row['against']}" for row in rows]
    ax.set_yticks(range(len(rows)), list(map(literal, names)), fontsize=8.5)
    tolerance = 100 * gaps["tolerance"].iloc[0]
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.axvline(-tolerance, color=RED, linestyle="--", linewidth=1, label=f"The tolerated loss, {tolerance:g} points")
    ax.set(xlabel="Points, with 95% interval", ylim=(-0.6, len(rows) - 0.4))
    ax.grid(False)
    legend_below(ax)
    return ax


def screening(candidates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, candidates, "What the cheap signals dropped")
    for fate, (colour, marker) in _FATES.items():
        if len(part := candidates[candidates["fate"] == fate]):
            label = f"{fate} ({len(part)})"
            ax.plot(1000 * part["simulated_cost_usd"], part["signal"], marker, color=colour, alpha=0.85, label=label)
    for fate, colour in _UNSCREENED.items():  # they have no signal, so they are marks along the axis
        if len(costs := 1000 * candidates.loc[candidates["fate"] == fate, "simulated_cost_usd"]):
            label, along = f"{fate} ({len(costs)})", ax.get_xaxis_transform()
            ax.plot(costs, [0.03] * len(costs), "|", color=colour, markersize=10, label=label, transform=along)
    signal = candidates["signal_name"].iloc[0]
    unit = "Answer log-probability, nats" if signal == "log-probability" else "Accuracy on the screening questions"
    ax.margins(y=0.12)
    ax.set(xlabel=_cost_label(candidates), ylabel=unit, xlim=(0, None))
    legend_below(ax, columns=3)
    return ax


def _cost_label(frame: pd.DataFrame) -> str:
    first = frame.iloc[0]
    return literal(f"Dollars per 1,000 questions, simulated on {first['cost_model']} at {first['traffic']:g} an hour")


def _wrapped(name: str) -> str:
    return name.replace(", spine", ",\nspine")
