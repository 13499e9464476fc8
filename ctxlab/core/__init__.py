"""The vocabulary that every other layer shares. Standard library only."""

from ctxlab.core.errors import BudgetExceeded, CtxlabError, DoesNotFit, InputError, NotEnoughMemory, UnsupportedModel
from ctxlab.core.model import Model
from ctxlab.core.prompt import Block, Prompt, Tool, ToolCall
from ctxlab.core.reply import CallFailed, Reply, Usage
from ctxlab.core.trace import Call, Trace

__all__ = [
    "Block",
    "BudgetExceeded",
    "Call",
    "CallFailed",
    "CtxlabError",
    "DoesNotFit",
    "InputError",
    "Model",
    "NotEnoughMemory",
    "Prompt",
    "Reply",
    "Tool",
    "ToolCall",
    "Trace",
    "UnsupportedModel",
    "Usage",
]
