"""Errors whose message names the cause and the remedy. The command line prints them without a traceback."""


class CtxlabError(Exception):
    """The base of every error that ctxlab raises on purpose."""


class InputError(CtxlabError, ValueError):
    """A prompt, file or setting that cannot be used as given. It stops an experiment."""


class DoesNotFit(InputError):
    """A prompt beyond the model's window. Experiments record it as an outcome and go on.

    `tokens` is the prompt's size, where that is known.
    """

    def __init__(self, message: str, tokens: int | None = None) -> None:
        super().__init__(message)
        self.tokens = tokens


class NotEnoughMemory(CtxlabError):
    """Work that would not fit in the device's memory."""


class UnsupportedModel(CtxlabError):
    """A model that cannot be loaded, or whose attention cannot be read correctly."""


class BudgetExceeded(CtxlabError):
    """The next call could take the spend past the budget, so it was not made."""
