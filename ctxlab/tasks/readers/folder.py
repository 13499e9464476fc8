"""A folder of documents, or one document, cut into chunks."""

import hashlib
import os
import re
import unicodedata
from pathlib import Path

from semantic_text_splitter import MarkdownSplitter, TextSplitter

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset, Document
from ctxlab.tasks.readers.extract import EXTRACTORS, markdown
from ctxlab.tasks.readers.files import MAX_BYTES, Unreadable, check_size, suffix

MAX_FILES = 100_000


def read_folder(folder: Path, chunk_chars: int) -> Dataset:
    name = folder.resolve().name
    files, skipped = _list_files(folder, name)
    documents: list[Document] = []
    for path in files:
        source = _relative(path, folder)
        try:
            read = read_file(path, chunk_chars, source)
        except Unreadable as error:
            skipped.append(f"{source}: {error.reason}")
        else:
            documents += read.documents
            skipped += read.skipped
    if not documents:
        raise InputError(
            f"The folder {name} has no readable Markdown, text, HTML or PDF file. Check the path; for a table or "
            "a JSON file, name the file itself." + "".join(f"\n  skipped {line}" for line in sorted(skipped)[:10])
        )
    return Dataset(name, (), tuple(documents), skipped=tuple(sorted(skipped)))


def read_file(path: Path, chunk_chars: int, source: str = "") -> Dataset:
    source = source or _relative(path, path.parent)
    extractor = EXTRACTORS[suffix(path)]
    extract = extractor(path)
    text = re.sub(r"(?<![ \t])[ \t]+$", "", unicodedata.normalize("NFC", extract.text), flags=re.MULTILINE)
    if not text.strip():
        raise Unreadable(path, "is empty. Check that it was saved in full.")
    splitter = MarkdownSplitter(chunk_chars) if extractor is markdown else TextSplitter(chunk_chars)
    title = unicodedata.normalize("NFC", extract.title) or Path(source).stem
    chunks = enumerate(_join_headings(splitter.chunks(text)), start=1)
    prefix = _short_name(source)
    documents = tuple(Document(f"{prefix}#{number}", chunk, title, source=source) for number, chunk in chunks)
    return Dataset(source, (), documents, skipped=(f"{source}: {extract.left_out}",) if extract.left_out else ())


def _list_files(folder: Path, name: str) -> tuple[list[Path], list[str]]:
    """The files to read, and a line for each of the rest. The limits are checked before any is opened."""
    files: list[Path] = []
    skipped: list[str] = []
    pending, size = [folder], 0
    while pending:
        path = pending.pop()
        try:
            if path != folder and path.name.startswith((".", "~$")):
                skipped.append(f"{_relative(path, folder)}: is hidden.")
            elif path.is_dir() and (path == folder or not path.is_symlink()):
                pending += path.iterdir()
            elif not path.is_file():
                skipped.append(f"{_relative(path, folder)}: is a link to a folder or to nothing, or no ordinary file.")
            elif suffix(path) not in EXTRACTORS:
                skipped.append(f"{_relative(path, folder)}: is of an unsupported type. Export it as text or PDF.")
            else:
                size += path.stat().st_size
                files.append(path)
        except OSError as error:
            skipped.append(f"{_relative(path, folder)}: cannot be opened ({error.strerror}).")
        check_size(f"The folder {name}", size, MAX_BYTES)
        if len(files) + len(skipped) > MAX_FILES:
            raise InputError(f"The folder {name} has more than the limit of {MAX_FILES:,} files. Use a part of it.")
    return sorted(files, key=lambda path: _relative(path, folder)), skipped


def _relative(path: Path, folder: Path) -> str:
    """The same name on every system: macOS stores accents as separate characters."""
    return unicodedata.normalize("NFC", os.fsencode(path.relative_to(folder).as_posix()).decode(errors="replace"))


def _short_name(source: str) -> str:
    """Short, as a model must copy it into tool calls. It depends on the name alone, so other files never move it."""
    if re.fullmatch(r"[\w./-]{1,24}", source):
        return source
    stem = re.sub(r"\W+", "-", Path(source).stem)[:15].strip("-")
    return f"{stem}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"


def _join_headings(chunks: list[str]) -> list[str]:
    """A heading left alone would rank high in a search and say nothing, so it joins the text under it."""
    joined: list[str] = []
    for chunk in chunks:
        if joined and all(re.match(r"#{1,6} |$", line) for line in joined[-1].split("\n")):
            joined[-1] += f"\n\n{chunk}"
        else:
            joined.append(chunk)
    return joined
