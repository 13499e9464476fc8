"""Figures of long conversations. Each takes one of the tables of a `ConversationResult`."""

import math

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ctxlab.core import InputError
from ctxlab.plots import style
from ctxlab.plots.style import INK, SERIES, legend_below, literal, new_figure, prepare

CAUSES = {
    "recalled": style.GREEN,
    "present but missed": style.ORANGE,
    "truncated": style.BLUE,
    "masked": style.SKY,
    "dropped by a summary": style.PURPLE,
    "dropped by a subagent": "#7A4E2D",
    "never saved": style.RED,
    "saved but not read": style.YELLOW,
    "overwritten": INK,
    "did not fit": "#BDBDBD",
}
_KINDS = {
    "system": ("System and tools", "#6B6B6B"),
    "summary": ("Summary or index", style.PURPLE),
    "user": ("User", style.BLUE),
    "assistant": ("Assistant", style.SKY),
    "tool_output": ("Tool output", style.ORANGE),
}
_MARKERS = "osD^vPX*"


def context(turns: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """One policy through one conversation."""
    if len(turns.groupby(["policy", "conversation"])) != 1:
        raise InputError("Give the rows of one policy in one conversation, or use context_by_policy.")
    ax = prepare(ax, turns, f"Context under {turns['policy'].iloc[0]}")
    _draw_context(turns, ax)
    ax.set(xlabel="Turn", ylabel="Tokens in the prompt")
    legend_below(ax, columns=3)
    return ax


def context_by_policy(turns: pd.DataFrame) -> Figure:
    """A panel for each policy, through one conversation."""
    if turns["conversation"].nunique() != 1:
        raise InputError("Give the rows of one conversation, as in trials[trials.conversation == '0-0'].")
    policies = list(turns.groupby("policy", sort=False))
    columns = min(len(policies), 2 if len(policies) == 4 else 3)
    rows = math.ceil(len(policies) / columns)
    figure = new_figure(max(7.0, 3.3 * columns), 1.3 + 2.2 * rows)
    axes = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    legend: dict[str, Artist] = {}
    for ax, (policy, own) in zip(axes.flat, policies, strict=False):
        _draw_context(own, ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(literal(policy), loc="left", fontsize=10, fontweight="bold")
        legend |= {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    for ax in axes.flat[len(policies) :]:
        ax.set_visible(False)
    for ax in axes.flat[len(policies) - columns : len(policies)]:
        ax.set_xlabel("Turn")
        ax.tick_params(labelbottom=True)
    for ax in axes[:, 0]:
        ax.set_ylabel("Tokens in the prompt")
    first = turns.iloc[0]
    figure.suptitle(
        literal(f"Context over time ({first['model']} · {first['origin']})"), x=0.01, ha="left", fontsize=11
    )
    figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=4, frameon=False, fontsize=8.5)
    return figure


def recall_by_age(by_age: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, by_age, "Facts recalled, by age")
    bands = sorted(by_age["age"].unique(), key=lambda band: int(band.partition("-")[0]))
    _draw_rates(by_age.assign(x=by_age["age"].map(bands.index)), "recall", ax)
    ax.set_xticks(range(len(bands)), bands)
    ax.set(xlabel="Turns between the fact and its probe", ylabel="Recall, with 95% interval")
    return ax


def survival(held: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, held, "How the loss compounds")
    _draw_rates(held.assign(x=held["edits"]), "held", ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Edits since the fact was stated", ylabel="Facts still in the context or in memory")
    return ax


def losses(probes: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, probes, "Where the facts were lost")
    shares = pd.crosstab(probes["policy"], probes["cause"].fillna("recalled"), normalize="index")
    shares = shares.reindex(probes["policy"].unique()[::-1])
    names, left = list(map(literal, shares.index)), np.zeros(len(shares))
    for cause, colour in CAUSES.items():
        if cause in shares:
            ax.barh(names, shares[cause], left=left, color=colour, label=cause, edgecolor="white")
            left += shares[cause].to_numpy()
    ax.set(xlabel="Share of probes", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(False)
    legend_below(ax, columns=3)
    return ax


def recall_against_cost(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A hollow marker is a policy that is cheap partly because some of its turns did not fit."""
    ax = prepare(ax, summary, "Recall against cost")
    for number, row in enumerate(summary.to_dict("records")):
        colour, fits = SERIES[number % len(SERIES)], row["turns_that_fit"] == 1
        bars = [[row["recall"] - row["low"]], [row["high"] - row["recall"]]]
        ax.errorbar(row["cost_usd"], row["recall"], bars, color=colour, capsize=3, linewidth=1)
        label = literal(row["policy"]) + ("" if fits else f" ({row['turns_that_fit']:.0%} fit)")
        marker, face = _MARKERS[number % len(_MARKERS)], colour if fits else "white"
        ax.plot(row["cost_usd"], row["recall"], marker, color=colour, markersize=8, markerfacecolor=face, label=label)
    first = summary.iloc[0]
    ax.set_xlabel(f"US dollars per conversation ({first['cost_origin']} on {first['cost_model']})")
    ax.set(ylabel="Recall, with 95% interval", xlim=(0, 1.1 * summary["cost_usd"].max() or 1), ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_below(ax, columns=3)
    return ax


def _draw_context(turns: pd.DataFrame, ax: Axes) -> None:
    edges, window = np.append(turns["turn"], turns["turn"].max() + 1) - 0.5, turns["window"].iloc[0]
    below = np.zeros(len(turns))
    for kind, (label, colour) in _KINDS.items():
        top = below + turns[f"{kind}_tokens"].astype(float).fillna(0).to_numpy()
        ax.stairs(top, edges, baseline=below, fill=True, color=colour, label=label, linewidth=0)
        below = top
    sizes = turns["context_tokens"].astype(float)
    if (misfit := turns["outcome"] == "does_not_fit").any():
        ax.stairs(sizes.where(misfit).fillna(0), edges, fill=True, color="#DDDDDD", label="Did not fit")
    if len(edits := turns[turns["edits"] > 0]):
        tops = sizes[edits.index]
        ax.vlines(edits["turn"], (tops - edits["rewritten_tokens"]).clip(0), tops, color=INK, linewidth=1.2)
        ax.plot(edits["turn"], tops + 0.04 * window, "v", color=INK, markersize=5, label="Edit, over what it rewrites")
    ax.axhline(window, color=style.RED, linestyle="--", linewidth=1, label="Window")
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.3 * window))


def _draw_rates(rates: pd.DataFrame, measure: str, ax: Axes) -> None:
    policies = list(rates.groupby("policy", sort=False))
    for number, (policy, own) in enumerate(policies):
        colour = SERIES[number % len(SERIES)]
        x = own["x"].astype(float) + 0.06 * (number - (len(policies) - 1) / 2)
        ax.vlines(x, own["low"], own["high"], color=colour, linewidth=1, alpha=0.45)
        ax.plot(x, own[measure], marker=_MARKERS[number % len(_MARKERS)], color=colour, label=literal(policy))
    ax.set_ylim(-0.03, 1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_below(ax, columns=min(len(policies), 4 if len(policies) > 6 else 3))
