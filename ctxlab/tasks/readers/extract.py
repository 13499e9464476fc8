"""The readable text of a Markdown, text, HTML or PDF file."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ctxlab.tasks.readers.files import Unreadable, read_bytes, read_text

UNSEEN_TAGS = {"script", "style", "template", "noscript", "title", "svg", "nav"}
BREAKS = {
    **dict.fromkeys(("p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "blockquote", "table", "ul", "ol", "dl"), "\n\n"),
    **dict.fromkeys(("section", "article", "main", "aside", "header", "footer", "figure", "details", "hr"), "\n\n"),
    **dict.fromkeys(("div", "br", "li", "tr", "dt", "dd", "caption", "figcaption", "summary", "option"), "\n"),
}


@dataclass(frozen=True)
class Extract:
    text: str
    title: str = ""
    left_out: str = ""


def plain(path: Path) -> Extract:
    return Extract(read_text(path))


def markdown(path: Path) -> Extract:
    text = read_text(path)
    # Only an opening heading counts: further down, "# ..." may be a comment in a code sample.
    heading = re.match(r"(?:---\n.*?\n--- *\n)?\s*# +([^\n]+)", text, re.DOTALL)
    return Extract(text, heading[1].strip() if heading else "")


def html(path: Path) -> Extract:
    from bs4 import BeautifulSoup, NavigableString, Tag

    with warnings.catch_warnings(action="ignore"):  # about XHTML, and about text that looks like an address
        soup = BeautifulSoup(read_text(path), "html.parser")
    # get_text() either runs table cells together (12, 5 as 125) or splits words at inline tags.
    pieces: list[str] = []
    pending: list[object] = [soup]
    while pending:
        node = pending.pop()
        if isinstance(node, Tag) and node.name not in UNSEEN_TAGS and not node.has_attr("hidden"):
            edge = f"\0{BREAKS[node.name]}" if node.name in BREAKS else ""
            is_next_cell = node.name in ("td", "th") and node.find_previous_sibling(("td", "th"))
            pieces.append(" | " if is_next_cell else edge)
            pending += [edge, node.get_text()] if node.name == "pre" else [edge, *reversed(node.contents)]
        elif type(node) is NavigableString:  # comments and declarations are subclasses
            pieces.append(re.sub(r"\s+", " ", node))
        elif type(node) is str:
            pieces.append(node)
    text = re.sub(r" *(?:\0\n+ *)+", lambda run: "\n\n" if "\n\n" in run[0] else "\n", "".join(pieces))
    title = soup.find("title") or soup.find("h1")
    return Extract(re.sub(r" +\| +", " | ", text), " ".join(title.get_text().split()) if title else "")


def pdf(path: Path) -> Extract:
    import pypdf

    content = read_bytes(path)
    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages]
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError):
        raise Unreadable(path, "is encrypted. Save a copy without a password.") from None
    except Exception as error:  # a damaged file raises errors of many types
        raise Unreadable(path, f"is empty, damaged or no PDF ({error}). Export it again.") from error
    blank = [str(number) for number, page in enumerate(pages, start=1) if not page.strip()]
    if len(blank) == len(pages):
        raise Unreadable(path, "has no text layer, as with a scanned document. Run OCR on it first.")
    # A broken font map can yield half of a character, which no tokenizer accepts.
    text = "\n\n".join(pages).encode(errors="replace").decode()
    return Extract(text, left_out=f"no text on page {', '.join(blank)}, which may be scanned" if blank else "")


EXTRACTORS: dict[str, Callable[[Path], Extract]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html),
    ".pdf": pdf,
}
