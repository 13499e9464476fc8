"""Figures of real KV reuse. They take the rows of `measure_reuse`, or a result's `summary`."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ctxlab.plots.style import BLUE, GREEN, GREY, ORANGE, legend_below, literal, prepare


def layouts(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, summary, "What each layout lets the cache reuse")
    rows = summary[::-1]
    names = [literal(f"{row['experiment']}: {row['variant']}") for row in rows.to_dict("records")]
    bars = ax.barh(names, rows["reused"], 0.65, color=GREEN)
    speedups = ["logits differ" if pd.isna(speedup) else f"{speedup:.1f}× speed" for speedup in rows["speedup"]]
    ax.bar_label(
        bars, [f"{share:.0%}, {s}" for share, s in zip(rows["reused"], speedups, strict=True)], padding=4, fontsize=9
    )
    ax.set(xlabel="Prompt tokens reused, after the first request", xlim=(0, 1.45), xticks=[0, 0.25, 0.5, 0.75, 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines["bottom"].set_bounds(0, 1)
    ax.grid(False)
    return ax


def requests(rows: pd.DataFrame, ax: Axes | None = None) -> Axes:
    rows = rows[rows["kind"] == "request"].astype({"request": int, "reused": int, "prompt_tokens": int})
    ax = prepare(ax, rows, "Tokens reused and prefilled, request by request")
    ax.bar(rows["request"], rows["reused"], color=GREEN, label="Reused")
    ax.bar(
        rows["request"], rows["prompt_tokens"] - rows["reused"], bottom=rows["reused"], color=ORANGE, label="Prefilled"
    )
    ax.set(xlabel="Request", ylabel="Tokens")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(ax)
    return ax


def edit_depth(rows: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, rows, "The later an edit, the more is left")
    depth = rows["shared"] / rows["prompt_tokens"]
    ax.plot(depth, rows["reused"] / rows["prompt_tokens"], "o-", color=GREEN, label="Tokens reused")
    ax.plot(depth, 1 - 1 / rows["speedup"].astype(float), "s--", color=BLUE, label="Time to first token saved")
    ax.set(xlabel="Depth of the edit in the prompt", ylabel="Share", xlim=(0, 1), ylim=(None, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend_below(ax)
    return ax


def cache_size(rows: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = prepare(ax, rows, "Hit rate against cache size")
    totals = rows.groupby("cache_bytes")[["reused", "shared", "prompt_tokens"]].sum()
    ax.axhline(
        (totals["shared"] / totals["prompt_tokens"]).max(),
        color=GREY,
        linestyle="--",
        label="Shared with an earlier request",
    )
    ax.plot(totals.index / 1e6, totals["reused"] / totals["prompt_tokens"], "o-", color=GREEN, label="Really reused")
    ax.set(xlabel="Cache size (MB)", ylabel="Share of all prompt tokens", xlim=(0, None), ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(ax)
    return ax


def blend_logprob(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    return _trade_off(summary, ax, "logprob", 1, "Change in answer log-probability (nats)")


def blend_accuracy(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    return _trade_off(summary, ax, "correct", 100, "Change in accuracy (points)")


def _trade_off(summary: pd.DataFrame, ax: Axes | None, measure: str, scale: float, label: str) -> Axes:
    ax = prepare(ax, summary, "Time saved against quality lost")
    change, low, high = (scale * summary[f"{measure}_{part}"] for part in ("change", "low", "high"))
    ax.axhline(0, color=GREY, linewidth=0.8)
    legend = f"n = {summary['n'].max()}; paired 95% intervals; labels: share of tokens recomputed"
    ax.errorbar(
        summary["time_saved"], change, [change - low, high - change], color=BLUE, marker="o", capsize=3, label=legend
    )
    for share, saved, top in zip(summary["share"], summary["time_saved"], high.fillna(change), strict=True):
        ax.annotate(f"{share:.0%}", (saved, top), (0, 4), textcoords="offset points", ha="center", fontsize=9)
    ax.set(xlabel="Time to first token saved, against a cold pass", ylabel=label)
    ax.margins(0.07, 0.12)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend_below(ax)
    return ax
