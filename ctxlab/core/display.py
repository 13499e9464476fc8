"""How plain objects show themselves in a notebook: one small table, in which users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

_ROWS_AT_EACH_END = 10
_CELL_CHARACTERS = 200


def clip(text: str, most: int) -> str:
    """At most `most` characters, all of which can be sent: half of a surrogate pair cannot."""
    return (text if len(text) <= most else f"{text[: most - 1]}…").encode(errors="replace").decode()


def one_line(text: str, most: int) -> str:
    words = " ".join(text[: 10 * most].split()) + "…" * (len(text) > 10 * most)
    return "".join(c if c >= " " and not "\x7f" <= c <= "\x9f" else "�" for c in clip(words, most))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Table:
    """`body` is a passage shown with its line breaks. Of many rows, only those at each end are shown."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str | int | None]] = ()
    note: str = ""
    body: str = ""

    def as_html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            sides = ("right" if is_number else "left" for is_number in self._numeric())
            parts = (f'<{tag} style="text-align:{s}">{_markup(c)}</{tag}>' for c, s in zip(cells, sides, strict=True))
            return f"<tr>{''.join(parts)}</tr>"

        parts = [f"<b>{_markup(one_line(self.title, 300))}</b>"]
        if self.body:
            parts.append(f'<div style="white-space:pre-wrap;margin:6px 0">{_markup(clip(self.body, 4000))}</div>')
        if self.rows:
            rows = "".join(line("td", cells) for cells in self._cells(_CELL_CHARACTERS))
            parts.append(f'<table style="margin:6px 0"><thead>{line("th", self.columns)}</thead>{rows}</table>')
        if self.note:
            parts.append(f"<div><small>{_markup(one_line(self.note, 600))}</small></div>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def as_text(self) -> str:
        grid = [list(self.columns), *self._cells(60)] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        formats = [f"{'>' if number else '<'}{width}" for number, width in zip(self._numeric(), widths, strict=False)]
        lines = ["  ".join(map(format, cells, formats)).rstrip() for cells in grid]
        body = [one_line(line, 4000) for line in clip(self.body, 4000).splitlines()]
        return "\n".join([one_line(self.title, 300), *body, *lines, one_line(self.note, 600)]).rstrip()

    def _numeric(self) -> list[bool]:
        return [any(isinstance(row[column], int) for row in self._shown()) for column in range(len(self.columns))]

    def _shown(self) -> list[Sequence[str | int | None]]:
        if (left_out := len(self.rows) - 2 * _ROWS_AT_EACH_END) <= 1:
            return list(self.rows)
        gap = [f"… {left_out:,} more", *[None] * (len(self.columns) - 1)]
        return [*self.rows[:_ROWS_AT_EACH_END], gap, *self.rows[-_ROWS_AT_EACH_END:]]

    def _cells(self, most: int) -> list[list[str]]:
        return [
            [f"{cell:,}" if isinstance(cell, int) else one_line(str(cell or ""), most) for cell in row]
            for row in self._shown()
        ]


class Displayed:
    """Gives notebooks `_table()`, and leaves `repr` as it is. The text form is bounded too, since it is saved."""

    def _table(self) -> Table:
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        table = self._table()
        return {"text/html": table.as_html(), "text/plain": table.as_text()}


def _markup(text: str) -> str:
    # Notebooks typeset what lies between two dollar signs, unless they are in separate elements.
    return escape(text).replace("$", "<span>$</span>")
