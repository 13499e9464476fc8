"""A file's bytes and text, within the size limits."""

import gzip
import zlib
from pathlib import Path

from ctxlab.core import InputError

MEGABYTE = 1_000_000
MAX_BYTES = 1000 * MEGABYTE  # of a file, once unpacked, or of a folder. HotpotQA's training set is under 600 MB


class Unreadable(InputError):
    """A file that gives no text. It stops a load if it was named, and is skipped if it was found in a folder."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path.name}: {reason}")
        self.reason = reason


def suffix(path: Path) -> str:
    """`.jsonl` for both `a.jsonl` and `a.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{name} holds at least {size / MEGABYTE:,.0f} MB, past the limit of {limit / MEGABYTE:,.0f} MB. "
            "Use a part of it."
        )


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.name, path.stat().st_size, MAX_BYTES)
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        with gzip.open(path) as packed:
            # A gzip file's own record of its size wraps at 4 GB. Seeking measures it without holding it.
            check_size(f"{path.name}, unpacked,", packed.seek(MAX_BYTES + 1), MAX_BYTES)
            packed.seek(0)
            return packed.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(path, f"not a whole gzip file ({error}). Download or compress it again.") from None
    except OSError as error:
        raise Unreadable(path, f"cannot be opened ({error.strerror}). Check its path and permissions.") from None


def read_text(path: Path) -> str:
    """The text, with every line ending as a line feed."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(path, f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise Unreadable(path, "holds zero bytes, so it is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
