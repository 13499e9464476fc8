"""Finds the table in a grid of cells, and reads its rows by column name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxlab.core import InputError
from ctxlab.tasks.readers.columns import Columns, header_word
from ctxlab.tasks.readers.records import Record

HEADER_SEARCH_ROWS = 50
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Converted:
    """A cell that was not stored as text. `text` is None if there is no telling what it showed."""

    text: str | None
    caution: str

    def __repr__(self) -> str:
        return repr(self.text)  # messages quote cells


@dataclass(frozen=True)
class Grid:
    """A sheet, a delimited file, a DataFrame or JSON objects: rows of cells, each row with its place."""

    name: str
    rows: Sequence[tuple[str, Sequence[Any]]]
    has_preamble: bool = False  # a title may stand above the header
    separator: str = ""


@dataclass(frozen=True)
class Cell:
    header: str
    value: Any


@dataclass(frozen=True)
class Row:
    where: str
    cells: Mapping[str, list[Cell]]  # by field, without the empty ones

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def text(self, name: str) -> str:
        cells = self.cells.get(name, [])
        texts = [self.as_text(cell.header, cell.value) for cell in cells]
        if len(set(texts)) > 1:
            raise self.ambiguous(name, cells)
        return texts[0] if texts else ""

    def as_text(self, header: str, value: object) -> str:
        if isinstance(value, Converted):
            if value.text is None:
                raise self.error(f"the cell under {header!r} {value.caution}")
            value = value.text
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            raise self.error(f"{header!r} is {value!r:.60}, but should be text. Correct it, or rename the column.")
        return unicodedata.normalize("NFC", value).strip()

    def ambiguous(self, name: str, cells: list[Cell]) -> InputError:
        headers = " and ".join(repr(cell.header) for cell in cells)
        return self.error(f"the columns {headers} differ, and each could be the {name}. Rename all but the right one.")


@dataclass
class Table:
    name: str
    fields: set[str]
    unknown_headers: list[str]
    rows: list[Row] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def objects_grid(name: str, records: Sequence[Record]) -> Grid:
    keys = list(dict.fromkeys(key for record in records for key in record.fields))
    return Grid(name, [(name, keys), *((record.where, [*map(record.fields.get, keys)]) for record in records)])


def find_header(grid: Grid, columns: Columns) -> tuple[int, dict[str, list[int]]]:
    """The row that names the most fields, so that a title such as "Questions" does not pass for the header."""
    rows = grid.rows[: HEADER_SEARCH_ROWS if grid.has_preamble else 1]
    matches = enumerate(columns.match(cells) for _, cells in rows)
    return max(matches, key=lambda match: len(match[1]), default=(0, {}))


def find_table(grids: Sequence[Grid], columns: Columns) -> Table | None:
    """The one table that has the required column."""
    matches = [(grid, *find_header(grid, columns)) for grid in grids]
    found = [match for match in matches if len(match[2]) > 1] or [match for match in matches if match[2]]
    if len(found) > 1:
        raise InputError(
            f"More than one sheet has a {columns.required!r} column: {'; '.join(grid.name for grid, *_ in found)}. "
            "Hide the sheets that you do not want, or put all the rows on one."
        )
    if not found:
        return None
    table = _read_rows(*found[0])
    table.skipped += [f"{grid.name}: not the table" for grid in grids if grid is not found[0][0] and grid.rows]
    return table


def no_table(name: str, grids: Sequence[Grid], columns: Columns) -> InputError:
    first = next((cells for grid in grids for _, cells in grid.rows if not all(map(is_empty, cells))), None)
    if first is None:
        return InputError(f"{name} is empty. Check that it is the right file.")
    return InputError(
        f"{name} has no column named {columns.required!r}; it begins with {list(first)!r:.200}. "
        f"Add a header, or rename the column to {columns.required!r}."
    )


def is_empty(value: object) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def _read_rows(grid: Grid, start: int, positions: dict[str, list[int]]) -> Table:
    header = ["" if is_empty(cell) else str(cell).strip() for cell in grid.rows[start][1]]
    used = {position for group in positions.values() for position in group}
    unknown = [name for position, name in enumerate(header) if name and position not in used]
    width = max(position for position, name in enumerate(header) if name) + 1
    table = Table(grid.name, set(positions), unknown)
    table.skipped += [f"{grid.name}: the column {name!r}, which ctxlab does not use" for name in unknown]
    table.skipped += [f"{where}: above the header" for where, _ in grid.rows[:start]]
    for index, (where, cells) in enumerate(grid.rows[start + 1 :], start=start + 1):
        filled = {position: cell for position, cell in enumerate(cells) if not is_empty(cell)}
        if not filled:
            continue
        if grid.has_preamble:
            if all(header_word(filled.get(position)) == header_word(header[position]) for position in used):
                table.skipped.append(f"{where}: repeats the header")
                continue
            if index == len(grid.rows) - 1 and TOTAL.fullmatch(str(filled[min(filled)]).strip()):
                table.skipped.append(f"{where}: a row of totals")
                continue
        if max(filled) >= width:
            if grid.separator:
                raise InputError(
                    f"{where}: {max(filled) + 1} cells under a header of {width}. "
                    f"Put double quotes around any text that contains {grid.separator!r}, or name the extra column."
                )
            table.skipped.append(f"{where}: the cells that have no header")
        named = {name: [Cell(header[p], filled[p]) for p in group if p in filled] for name, group in positions.items()}
        table.rows.append(Row(where, {name: found for name, found in named.items() if found}))
    return table
