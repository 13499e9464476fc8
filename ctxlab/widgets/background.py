"""Work that must not block the kernel, and that a newer request makes pointless."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ctxlab.core import CtxlabError


class Superseded(BaseException):
    """Raised inside work whose result is no longer wanted. Like an interrupt, it passes code that records errors."""


class Background:
    """Runs work in order on one thread, since a model does one thing at a time anyway."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "ctxlab-widget")

    def submit(self, work: Callable[[], None]) -> None:
        self._pool.submit(work)

    def wait(self) -> None:
        self._pool.submit(lambda: None).result()


def explain(error: Exception) -> str:
    """No cell is running when background work fails, so the widget shows this in place of a traceback."""
    return str(error) if isinstance(error, CtxlabError) else f"{type(error).__name__}: {error}"
