"""One line for each arm, across a setting that is swept on a logarithmic axis."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from ctxlab.plots.style import SERIES, literal

_MARKERS = "osD^vPX*"
_NUDGE = 0.012  # of the axis, between the arms at one setting, so that their bars do not hide each other


def swept_lines(
    ax: Axes, frame: pd.DataFrame, arm: str, setting: str, value: str, bounds: tuple[str, str] | None = None
) -> None:
    settings, arms = sorted(frame[setting].unique()), frame.groupby(arm, sort=False)
    nudge = max(2, settings[-1] / settings[0]) ** _NUDGE
    for number, (name, rows) in enumerate(arms):
        ax.errorbar(
            rows[setting] * nudge ** (number - (len(arms) - 1) / 2),
            rows[value],
            bounds and [(rows[value] - rows[bound]).abs() for bound in bounds],
            color=SERIES[number % len(SERIES)],
            marker=_MARKERS[number % len(_MARKERS)],
            markersize=5,
            capsize=2.5,
            elinewidth=0.9,
            label=literal(name),
        )
    ax.set_xscale("log")
    ax.set_xticks(settings, [f"{each:,}" for each in settings])
    ax.xaxis.set_minor_locator(NullLocator())
