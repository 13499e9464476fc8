"""The spine: documents that open every prompt, so that one cache entry serves all questions."""

from collections.abc import Sequence
from typing import get_args

from ctxlab.core import InputError
from ctxlab.core.prompt import Lifetime
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.task import Task


def spine_documents(task: Task, always: int | Sequence[str]) -> list[Document]:
    if isinstance(always, int):
        if always < 0:
            raise InputError(f"always is {always}; give the ids of the spine's documents, or a number from 0 up.")
        return list(task.documents[:always])
    found = {name: task.fetch(name) for name in ([always] if isinstance(always, str) else always)}
    if missing := [name for name, document in found.items() if document is None]:
        raise InputError(f"The corpus has no document {missing[0]!r} for the spine; `ctxlab data` lists the ids.")
    return [document for document in found.values() if document]


def check_lifetime(cache: Lifetime | None) -> None:
    if cache not in (*get_args(Lifetime), None):
        raise InputError(f"cache is {cache!r}; use one of {get_args(Lifetime)}, or None for no breakpoint.")
