"""One look for every figure, and the label that says where its numbers came from."""

import io
from collections.abc import Callable, Iterable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
GREY, INK = "#8A8A8A", "#222222"
SERIES = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK, GREY)


class NotebookFigure(Figure):
    """Shows itself in a notebook, whether or not pyplot was ever imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def new_figure(width: float = 6.0, height: float = 4.0) -> Figure:
    """A figure that pyplot does not hold, so it needs no display and is freed like any other object."""
    return NotebookFigure(figsize=(width, height), dpi=110, layout="constrained")


def drawn(plot: Callable[[pd.DataFrame, Axes], Axes], frame: pd.DataFrame) -> Figure:
    figure = new_figure()
    plot(frame, figure.subplots())
    return figure


def legend_below(ax: Axes, columns: int = 2) -> None:
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=columns, frameon=False, fontsize=8.5, columnspacing=1.2
    )


def prepare(ax: Axes | None, frame: pd.DataFrame, title: str) -> Axes:
    """Style `ax`, or a new one, and title it with the frame's `model` and `origin` (measured or simulated)."""
    if ax is None:
        ax = new_figure().subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="#E6E6E6", linewidth=0.8)
    ax.set_axisbelow(True)
    ax.set_title(literal(title), loc="left", fontsize=11.5, fontweight="bold", color=INK, pad=20)
    label = f"{_distinct(frame['model'])} · {_distinct(frame['origin'])}"
    ax.annotate(
        literal(label),
        (0, 1),
        (0, 6),
        xycoords="axes fraction",
        textcoords="offset points",
        fontsize=8,
        color="#555555",
    )
    return ax


def literal(text: object) -> str:
    """Users' text as it was written: matplotlib would read what lies between two dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def _distinct(values: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))
