"""A user's own table or list of documents. Each stays whole, so that its id keeps its meaning."""

from collections.abc import Iterable, Mapping

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset, Document
from ctxlab.tasks.readers.frames import as_cell
from ctxlab.tasks.readers.records import Record
from ctxlab.tasks.readers.table import Grid, Table, objects_grid


def read_documents(name: str, table: Table) -> Dataset:
    documents, skipped = [], list(table.skipped)
    places: dict[str, str] = {}
    for number, row in enumerate(table.rows, start=1):
        if not (text := row.text("text")):
            skipped.append(f"{row.where}: no text")
            continue
        id = row.text("id") or f"d{number}"
        if id in places:
            raise row.error(f"the id {id!r} is already used ({places[id]}). Give each document its own.")
        places[id] = row.where
        documents.append(Document(id, text, row.text("title"), source=row.text("source")))
    if not documents:
        raise InputError(f"{table.name} has a header but no text under it. Add a row for each document.")
    return Dataset(name, (), tuple(documents), skipped=tuple(skipped))


def list_grid(name: str, items: Iterable[object]) -> Grid:
    records = []
    for index, item in enumerate(items):
        fields = vars(item) if isinstance(item, Document) else item
        if not isinstance(fields, Mapping):
            raise InputError(
                f"{name}[{index}] is {item!r:.60}, not a Document or a dict. "
                "For texts, pass [{'text': text} for text in texts]; for files, pass their folder."
            )
        records.append(Record(f"{name}[{index}]", as_cell(fields)))
    return objects_grid(name, records)
