"""Context engineering, measured: answer quality, attention and cache cost for any prompt layout."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctxlab.core import Block, CtxlabError, DoesNotFit, Prompt, Reply, Tool, ToolCall, Trace, Usage

if TYPE_CHECKING:
    from ctxlab.models.local.model import LocalModel

# Loaded on first use, so that importing ctxlab loads neither torch nor anthropic.
_LAZY = {
    "LocalModel": "models.local.model",
}

__all__ = ["Block", "CtxlabError", "DoesNotFit", "LocalModel", "Prompt", "Reply", "Tool", "ToolCall", "Trace", "Usage"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'ctxlab' has no attribute {name!r}")
    return getattr(import_module(f"ctxlab.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
