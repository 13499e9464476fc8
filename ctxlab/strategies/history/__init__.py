"""What to do with a conversation that outgrows its window.

A policy is a function from a prompt and a model to a shorter prompt. A `Trigger` says when one is due, and a `History`
holds a conversation and puts the two together.
"""

from ctxlab.strategies.history.cuts import SUMMARY, choose_cut, cut_at
from ctxlab.strategies.history.history import Edit, History
from ctxlab.strategies.history.policies import (
    Policy,
    Rejected,
    clip,
    escalate,
    keep_everything,
    mask,
    reload_index,
    truncate,
)
from ctxlab.strategies.history.summaries import compact, summarise
from ctxlab.strategies.history.trigger import Trigger

__all__ = [
    "SUMMARY",
    "Edit",
    "History",
    "Policy",
    "Rejected",
    "Trigger",
    "choose_cut",
    "clip",
    "compact",
    "cut_at",
    "escalate",
    "keep_everything",
    "mask",
    "reload_index",
    "summarise",
    "truncate",
]
