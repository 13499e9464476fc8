"""The blocks that layouts are made of."""

from ctxlab.core import Block
from ctxlab.tasks.dataset import Document


def document_text(document: Document) -> str:
    # No label such as "Title:". The smallest models take one for a pattern to continue, and write another document.
    return f"{document.title}\n{document.text}" if document.title else document.text
