"""The one way in for questions and documents. docs/your-data.md lists the formats."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset, Document
from ctxlab.tasks.readers.beir import is_beir, read_beir
from ctxlab.tasks.readers.columns import DOCUMENTS, QUESTIONS
from ctxlab.tasks.readers.delimited import read_delimited
from ctxlab.tasks.readers.documents import list_grid, read_documents
from ctxlab.tasks.readers.extract import EXTRACTORS
from ctxlab.tasks.readers.files import suffix
from ctxlab.tasks.readers.folder import read_file, read_folder
from ctxlab.tasks.readers.frames import frame_grid
from ctxlab.tasks.readers.gold import with_corpus
from ctxlab.tasks.readers.published import read_published
from ctxlab.tasks.readers.questions import read_questions
from ctxlab.tasks.readers.records import Record, read_json
from ctxlab.tasks.readers.table import Grid, find_header, find_table, no_table, objects_grid
from ctxlab.tasks.readers.workbook import read_workbook

Data: TypeAlias = str | PathLike[str] | pd.DataFrame | Dataset
Corpus: TypeAlias = Data | Iterable[Document | Mapping[str, Any]]

CHUNK_CHARS = 1000


def load(data: Data | None = None, corpus: Corpus | None = None, *, chunk_chars: int = CHUNK_CHARS) -> Dataset:
    """Questions from `data`, over the documents of `corpus` or else those that `data` brings.

    With neither, the built-in knowledge base. Markdown, text, HTML and PDF files are cut into chunks of about
    `chunk_chars` characters. The result may lack questions or documents; see `require_complete`.
    """
    if not isinstance(chunk_chars, int) or chunk_chars < 1:
        raise InputError(f"chunk_chars is {chunk_chars!r}. Pass a positive whole number, such as {CHUNK_CHARS}.")
    if data is None and corpus is None:
        from ctxlab.tasks.knowledge_base import builtin

        return builtin()
    if corpus is None:
        return _read(data, chunk_chars, documents_only=False)
    if data is None:
        return replace(_read(corpus, chunk_chars, documents_only=True), questions=())
    dataset = _read(data, chunk_chars, documents_only=False)
    if not dataset.questions:
        raise InputError(f"{dataset.name} holds documents but no questions. As the data, pass a file of questions.")
    documents = _read(corpus, chunk_chars, documents_only=True)
    if not documents.documents:
        raise InputError(f"{documents.name} holds no documents. As the corpus, pass a folder or a table of them.")
    return with_corpus(dataset, documents)


def require_complete(dataset: Dataset) -> Dataset:
    """For experiments, which need both halves."""
    if not dataset.questions:
        raise InputError(
            f"{dataset.name} holds documents but no questions. Pass it as the corpus (--corpus), and as the data "
            "(--data) a table with the columns 'question' and 'answer'."
        )
    if not dataset.documents:
        raise InputError(f"{dataset.name} holds questions but no documents. Pass those as the corpus (--corpus).")
    return dataset


def _read(source: object, chunk_chars: int, *, documents_only: bool) -> Dataset:
    if isinstance(source, Dataset):
        dataset = source
    elif isinstance(source, str | PathLike) and source != "":
        dataset = _read_path(Path(source).expanduser(), chunk_chars, documents_only)
    elif isinstance(source, pd.DataFrame):
        dataset = _read_grids("DataFrame", [frame_grid(source)], documents_only)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | str | bytes):
        name = "corpus" if documents_only else "data"
        dataset = _read_grids(name, [list_grid(name, source)], documents_only)
    else:
        raise InputError(f"Cannot read {source!r:.60}. Pass a path, a DataFrame, a list of dicts or a Dataset.")
    _check(dataset)
    return dataset


def _read_path(path: Path, chunk_chars: int, documents_only: bool) -> Dataset:
    if not path.exists():
        raise InputError(f"There is no file or folder at {path}. Check the path.")
    if path.is_dir():
        return read_beir(path) if is_beir(path) else read_folder(path, chunk_chars)
    extension = suffix(path)
    if extension in (".json", ".jsonl", ".ndjson"):
        return _read_records(path.name, read_json(path), documents_only)
    if extension in (".xlsx", ".xlsm"):
        grids, hidden = read_workbook(path)
        dataset = _read_grids(path.name, grids, documents_only)
        return replace(dataset, skipped=(*dataset.skipped, *hidden))
    if extension in (".csv", ".tsv") or (extension == ".txt" and not documents_only and _is_table(path)):
        return _read_grids(path.name, [read_delimited(path)], documents_only)
    if extension in EXTRACTORS:
        return read_file(path, chunk_chars)
    raise InputError(
        f"{path.name} is of a type that ctxlab does not read. Save a table as .csv, .tsv, .xlsx, .json or .jsonl, "
        "and a document as .md, .txt, .html or .pdf."
    )


def _is_table(path: Path) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    return len(find_header(read_delimited(path, strict=False), QUESTIONS)[1]) > 1


def _read_records(name: str, records: list[Record], documents_only: bool) -> Dataset:
    if published := read_published(name, records):
        return published
    if len(records) != 1 or QUESTIONS.match([key for key, v in records[0].fields.items() if isinstance(v, str)]):
        return _read_grids(name, [objects_grid(name, records)], documents_only)
    # One object around the rows, such as {"questions": [...], "documents": [...]}.
    [wrapper] = records
    lists = [key for key, rows in wrapper.fields.items() if rows and isinstance(rows, list) and type(rows[0]) is dict]
    grids = {key: objects_grid(f"{name}, {key}", wrapper.children(key)) for key in lists}
    if not documents_only and "documents" in grids and len(grids) > 1:
        corpus = _read_grids(name, [grids.pop("documents")], documents_only=True)
        return with_corpus(_read_grids(name, list(grids.values()), documents_only=False), corpus)
    return _read_grids(name, list(grids.values()) or [objects_grid(name, records)], documents_only)


def _read_grids(name: str, grids: list[Grid], documents_only: bool) -> Dataset:
    if not documents_only and (table := find_table(grids, QUESTIONS)):
        return read_questions(name, table)
    table = find_table(grids, DOCUMENTS)
    # Beside a column of answers, "text" is more likely the question than a document.
    if table and (documents_only or "answers" not in QUESTIONS.match(["question", *table.unknown_headers])):
        return read_documents(name, table)
    raise no_table(name, grids, DOCUMENTS if documents_only else QUESTIONS)


def _check(dataset: Dataset) -> None:
    for what, items in (("question", dataset.questions), ("document", dataset.documents)):
        for id, count in Counter(item.id for item in items).most_common(1):
            if count > 1:
                raise InputError(f"{dataset.name}: {count} {what}s have the id {id!r}. Give each its own.")
        for item in items:
            try:
                item.text.encode()
            except UnicodeEncodeError as error:  # JSON can hold half of an emoji, which no tokenizer accepts
                raise InputError(
                    f"{dataset.name}: {what} {item.id!r} holds half of a character, {item.text[error.start]!a}. "
                    "Remove it."
                ) from None
