"""What a strategy or an experiment may ask of any model."""

from typing import Any, Protocol

from ctxlab.core.prompt import Prompt
from ctxlab.core.reply import Reply


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def window(self) -> int | None:
        """The most tokens that a prompt and its reply may hold together, or None if unknown."""

    def generate(self, prompt: Prompt, max_tokens: int = ...) -> Reply: ...

    def count_tokens(self, prompt: Prompt) -> int:
        """The prompt's size in this model's own tokens."""

    def describe(self) -> dict[str, Any]:
        """Everything that decides the replies, as plain JSON with no secret. Saved trials are keyed on it.

        `kind` is "local", "hosted" or "scripted"; a scripted model's numbers are labelled simulated.
        """
