"""A user's own table of questions."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset, Question
from ctxlab.tasks.readers.columns import header_stem, header_word
from ctxlab.tasks.readers.passages import Passages
from ctxlab.tasks.readers.records import DECODER
from ctxlab.tasks.readers.table import Cell, Converted, Row, Table

QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED.pattern})\s*(?:,\s*)?)*\]")
SPREADSHEET_DAMAGE = re.compile(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM)!)|\d[.,]\d+E\+\d+")
YES, NO = {"true", "t", "yes", "y", "1", "1.0"}, {"false", "f", "no", "n", "0", "0.0"}


def read_questions(name: str, table: Table) -> Dataset:
    """Gold documents keep the names that the table gives them; `gold.with_corpus` turns those into ids."""
    if "answers" not in table.fields and table.unknown_headers:
        raise InputError(
            f"{table.name} has no column named 'answer'. If one of {table.unknown_headers} holds the answers, "
            "rename it; if none does, add an empty 'answer' column."
        )
    passages, skipped = Passages(), list(table.skipped)
    has_gold = any("gold" in row.cells for row in table.rows)
    if has_gold and "context" in table.fields:
        skipped.append(f"{table.name}: the context column, since another column names the gold documents")
    questions: dict[str | Question, tuple[str, Question]] = {}
    for row in table.rows:
        if "question" not in row.cells:
            if "answers" in row.cells:
                raise row.error("an answer with no question. Fill the question in, or remove the row.")
            skipped.append(f"{row.where}: no question")
            continue
        question = _read_question(row, () if has_gold else _add_context(row, passages))
        if not question.answerable and question.answers:
            skipped.append(f"{row.where}: the answer {question.answers[0]!r:.60}, as the question is unanswerable")
            question = replace(question, answers=())
        key = question.id or replace(question, answers=())
        if key not in questions:
            questions[key] = row.where, replace(question, id=question.id or f"q{len(questions) + 1}")
            continue
        where, first = questions[key]
        if question.id:
            raise row.error(f"the id {question.id!r} is already used ({where}). Give each question its own.")
        # One row per accepted answer. Kept apart, each row would mark the other's answer wrong.
        questions[key] = where, replace(first, answers=tuple(dict.fromkeys(first.answers + question.answers)))
        skipped.append(f"{row.where}: repeats an earlier question ({where}), which takes its answers")
    if not questions:
        raise InputError(f"{table.name} has a header but no questions under it. Add a row for each question.")
    skipped += _cautions(table)
    found = _unify_kinds([question for _, question in questions.values()])
    return Dataset(name, found, passages.documents(), skipped=tuple(skipped))


def _unify_kinds(questions: list[Question]) -> tuple[Question, ...]:
    """`Billing` and `billing.` are one group in the results, under its commonest spelling."""
    spellings: dict[str, str] = {}
    unified = {
        kind: spellings.setdefault(unicodedata.normalize("NFKC", kind).casefold().rstrip("."), kind)
        for kind, _ in Counter(question.kind for question in questions).most_common()
    }
    return tuple(replace(question, kind=unified[question.kind]) for question in questions)


def _add_context(row: Row, passages: Passages) -> tuple[str, ...]:
    texts = (text for cell in row.cells.get("context", []) for text in _split(row, cell, at_bars=False))
    return tuple(dict.fromkeys(passages.add("", text) for text in texts))


def _read_question(row: Row, context: tuple[str, ...]) -> Question:
    answers = row.cells.get("answers", [])
    # In the exports of evaluation tools, "answer" is what a model said and "ground_truth" is what it should have.
    headers = {header_stem(cell.header) for cell in answers}
    if len(headers) > 1 and len({tuple(_split(row, cell)) for cell in answers}) > 1:
        raise row.ambiguous("answer", answers)
    kind = row.text("kind")
    answerable = _answerable(row, default=kind.casefold() != "unanswerable")
    return Question(
        row.text("id"),
        row.text("question").replace("\xa0", " "),
        _texts(row, "answers", "aliases"),
        _texts(row, "gold") or (context if answerable else ()),
        answerable=answerable,
        foils=_texts(row, "foils"),
        candidates=() if answerable else context,
        kind=kind,
        hops=_hops(row),
    )


def _texts(row: Row, *names: str) -> tuple[str, ...]:
    texts = (text for name in names for cell in row.cells.get(name, []) for text in _split(row, cell))
    return tuple(dict.fromkeys(text.replace("\xa0", " ") for text in texts))


def _split(row: Row, cell: Cell, *, at_bars: bool = True) -> list[str]:
    """The values in a cell: a list, a list written out, or `a | b` under a plural header."""
    value = cell.value.get("text", cell.value) if isinstance(cell.value, dict) else cell.value  # as SQuAD nests them
    if isinstance(value, str):
        value = _parse_list(value.strip(), plural=at_bars and _is_plural(cell))
    items = value if isinstance(value, list) else [value]
    items = [item.get("text", item) if isinstance(item, dict) else item for item in items if item is not None]
    return [text for item in items if (text := row.as_text(cell.header, item))]


def _parse_list(text: str, *, plural: bool) -> list[object]:
    with suppress(json.JSONDecodeError):
        if (QUOTED_LIST.fullmatch(text) or (plural and text.startswith("["))) and text.endswith("]"):
            return DECODER.decode(text)
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if QUOTED_LIST.fullmatch(text):
            # Item by item, since NumPy writes ['a' 'b'], which Python would read as ['ab'].
            return [ast.literal_eval(item) for item in QUOTED.findall(text)]
    return list(text.split("|")) if plural else [text]


def _is_plural(cell: Cell) -> bool:
    return header_word(cell.header).endswith("s")


def _cautions(table: Table) -> list[str]:
    """The first answer of each kind that may not have been read as it was meant."""
    cautions: dict[str, str] = {}
    for row in table.rows:
        for cell in row.cells.get("answers", []):
            if isinstance(cell.value, Converted):
                cautions.setdefault("converted", f"{row.where}: the answer {cell.value.caution}")
            elif isinstance(cell.value, str) and SPREADSHEET_DAMAGE.fullmatch(cell.value.strip()):
                cautions.setdefault("damaged", f"{row.where}: a spreadsheet may have altered the answer {cell.value!r}")
            elif isinstance(cell.value, str) and _split(row, cell) == [cell.value.strip()]:
                may_be_several = "|" in cell.value or (len(cell.value) < 100 and re.search(r"[;\n]", cell.value))
                if may_be_several:
                    cautions.setdefault(
                        "several",
                        f"{row.where}: {cell.value!r:.60} is read as one answer. "
                        "To accept any of several, write a | b under the header 'answers'.",
                    )
    return list(cautions.values())


def _answerable(row: Row, default: bool) -> bool:
    for name, meaning in (("answerable", True), ("unanswerable", False)):
        if word := row.text(name).casefold():
            if word not in YES | NO:
                raise row.error(f"{name!r} is {row.text(name)!r:.60}. Write true or false, or leave it empty.")
            return (word in YES) == meaning
    return default


def _hops(row: Row) -> int:
    text = row.text("hops") or "1"
    with suppress(ValueError):
        if float(text).is_integer() and float(text) >= 0:
            return int(float(text))
    raise row.error(f"'hops' is {text!r:.60}. Write a whole number such as 2, or leave it empty.")
