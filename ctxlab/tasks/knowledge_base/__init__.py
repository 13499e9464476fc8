"""The built-in data: the help pages of Tillwren, a fictional till system, and questions about them."""

from ctxlab.tasks.knowledge_base.generate import MAX_ARTICLES, builtin, knowledge_base

__all__ = ["MAX_ARTICLES", "builtin", "knowledge_base"]
