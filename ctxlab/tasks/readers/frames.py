"""Tables that are already in memory."""

import datetime
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ctxlab.tasks.readers.table import Converted, Grid
from ctxlab.tasks.readers.workbook import date_cell

NAME = "DataFrame"
KEEP_TEXT = "pandas turns 007 into 7, 1.10 into 1.1 and NA into nothing, unless given dtype=str, keep_default_na=False."


def frame_grid(frame: pd.DataFrame) -> Grid:
    labels = frame.index
    if named := [name for name in labels.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=named)
    rows = zip(labels, frame.itertuples(index=False, name=None), strict=True)
    header = (NAME, [str(name) for name in frame.columns])
    return Grid(NAME, [header, *((f"{NAME}, index {label}", [*map(as_cell, row)]) for label, row in rows)])


def as_cell(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: as_cell(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | np.ndarray):
        return [as_cell(item) for item in (sorted(value, key=str) if isinstance(value, set) else value)]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return date_cell(value)
    if isinstance(value, float | np.floating):
        # One empty cell makes pandas store a column of whole numbers as floats: 417.0 was 417.
        value = np.format_float_positional(value, trim="-")
    elif not isinstance(value, numbers.Number):
        return value
    return Converted(str(value), f"is stored as a number, and read as {str(value)!r}. {KEEP_TEXT}")
