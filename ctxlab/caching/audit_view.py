"""An audit as text, as HTML and as plain JSON."""

from collections.abc import Sequence
from html import escape
from typing import Any

import pandas as pd

from ctxlab.caching.log import BadLine

_BAD_LINES_SHOWN = 20
_HEALTHY = "No avoidable cause."


def dollars(amount: float | None) -> str:
    if amount is None or pd.isna(amount):
        return "unknown"
    sign = "-" if round(amount, 4) < 0 else ""
    return f"{sign}${abs(amount):,.2f}" if abs(amount) >= 1 else f"{sign}${abs(amount):.4f}"


def percent(share: float | None) -> str:
    return "unknown" if share is None or pd.isna(share) else f"{share:.1%}"


def plain_rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    columns = [frame[name].astype(object).where(frame[name].notna(), None).tolist() for name in frame]
    names = list(map(str, frame.columns))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def headline(requests: pd.DataFrame, cost_usd: float | None, hit_rate: float | None, as_of: str) -> str:
    models, origins = ", ".join(requests["model"].unique()), " and ".join(requests["origin"].unique())
    return (
        f"{_count(len(requests), 'request')} to {models} ({origins}; cache rules of {as_of}). "
        f"Cost: {dollars(cost_usd)}. Prompt tokens read from the cache: {percent(hit_rate)}. "
        f"Cold starts: {(requests['cause'] == 'cold').sum():,}."
    )


def as_text(headline: str, causes: pd.DataFrame, notes: Sequence[str], bad_lines: Sequence[BadLine]) -> str:
    lines = [headline] if causes["avoidable"].any() else [headline, "", _HEALTHY]
    for row in plain_rows(causes):
        lost = f"{_count(row['lost_tokens'], 'token')} unread, money lost: {dollars(row['lost_usd'])}"
        lines += ["", f"{row['cause']}: {_count(row['requests'], 'request')}, {lost}"]
        lines += [f"  {_example(row)}", f"  {row['fix']}"]
    if remarks := _remarks(notes, bad_lines):
        lines += ["", *remarks]
    return "\n".join(map(printable, lines))


def as_html(headline: str, causes: pd.DataFrame, notes: Sequence[str], bad_lines: Sequence[BadLine]) -> str:
    def text(value: str) -> str:
        # Notebooks typeset what lies between two dollar signs, unless they are in separate elements.
        return escape(printable(value)).replace("$", "<span>$</span>")

    def table_row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{text(cell)}</{tag}>' for cell in cells) + "</tr>"

    rows = [
        table_row(
            "td",
            (
                row["cause"],
                f"{row['requests']:,}",
                f"{row['lost_tokens']:,}",
                dollars(row["lost_usd"]),
                _example(row),
                row["fix"],
            ),
        )
        for row in plain_rows(causes)
    ]
    header = table_row("th", ("Cause", "Requests", "Tokens unread", "Money lost", "Worst example", "What to do"))
    page = [f"<p>{text(headline)}</p>", "" if causes["avoidable"].any() else f"<p>{_HEALTHY}</p>"]
    page += [f"<table>{header}{''.join(rows)}</table>"] if rows else []
    page += [f"<p><small>{text(remark)}</small></p>" for remark in _remarks(notes, bad_lines)]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(page)}</div>'


def what_ifs_as_text(what_ifs: pd.DataFrame) -> str:
    lines = ["What if (simulated):"]
    for row in plain_rows(what_ifs):
        figures = (
            f"cost {dollars(row['cost_usd'])}, saving {dollars(row['saving_usd'])}, read {percent(row['hit_rate'])}"
        )
        lines.append(f"  {row['change']}: {figures}" + (f" ({row['detail']})" if row["detail"] else ""))
    return "\n".join(map(printable, lines))


def printable(text: str) -> str:
    """Text from a log, without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _example(row: dict[str, Any]) -> str:
    return f"Line {row['line']}" + (f", {row['place']}" if row["place"] else "") + f": {row['detail']}"


def _remarks(notes: Sequence[str], bad_lines: Sequence[BadLine]) -> list[str]:
    remarks = [*notes, *(f"Skipped {bad}" for bad in bad_lines[:_BAD_LINES_SHOWN])]
    if len(bad_lines) > _BAD_LINES_SHOWN:
        remarks.append(f"Skipped {len(bad_lines):,} lines in all; `bad_lines` in the result names every one.")
    return remarks


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
