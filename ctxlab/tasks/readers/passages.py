"""The corpus of a file that repeats its passages under each question."""

from ctxlab.tasks.dataset import Document


class Passages:
    """Gives each distinct title and text one id, short enough for a small model to copy into a tool call."""

    def __init__(self) -> None:
        self._documents: dict[tuple[str, str], Document] = {}

    def add(self, title: str, text: str, source: str = "") -> str:
        if (title, text) not in self._documents:
            self._documents[title, text] = Document(f"d{len(self._documents) + 1}", text, title, source=source)
        return self._documents[title, text].id

    def documents(self) -> tuple[Document, ...]:
        return tuple(self._documents.values())
