"""The policies that have a model write a stand-in for the older history.

The summariser's request is the conversation itself with one instruction added, so it reads the cache that the
conversation wrote. Its calls are in the trace, on the lane "summariser", and hold the original.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxlab.core import Block, DoesNotFit, InputError, Model, Prompt
from ctxlab.strategies.history.cuts import SUMMARY, choose_cut, cut_at, cut_points, with_breakpoints
from ctxlab.strategies.history.policies import Policy, Rejected, check_share
from ctxlab.strategies.history.sizes import size
from ctxlab.strategies.protocol import StrategyModel

LANE = "summariser"
FIELDS = {"Decided": "what was decided so far", "Open": "what is still open", "Files": "which files hold what"}
# Without the first sentence, a small model replies as it did to the last message, such as with "Noted."
_LIST_FACTS = (
    "This is a new task. Write a summary of the conversation above. List every fact in it, one on each line, with its "
    "name and latest value."
)
# With nothing asked for after the list, a small model ends its reply at the first fact.
_SUMMARISE = _LIST_FACTS + " Then write one sentence on what is still open, if anything."
_NO_TOOLS = " Use no tools."
_OPENING = "Summary of the conversation so far:"
_MOST_TOKENS = 16_000


def summarise(
    keep: float = 0.25, *, summariser: Model | None = None, max_tokens: int | None = None, instruction: str = _SUMMARISE
) -> Policy:
    """The policy that replaces older history with a summary in prose. One that is empty or no smaller is rejected.

    Args:
        keep: The newest share of the context, which stays as it is.
        summariser: Another model to write the summary.
        max_tokens: Its limit, by default an eighth of the window. One that is cut off is kept as far as it got.
        instruction: What the summariser is asked.

    Example:
        `cl.History(rules, model, cl.summarise(max_tokens=300))`
    """
    return _replacing("summarise", instruction, str.strip, keep, summariser, max_tokens)


def compact(
    keep: float = 0.25,
    *,
    summariser: Model | None = None,
    max_tokens: int | None = None,
    fields: Mapping[str, str] = FIELDS,
) -> Policy:
    """The policy that replaces older history with a record of fixed fields.

    Args:
        keep: As in `summarise`.
        summariser: As in `summarise`.
        max_tokens: As in `summarise`.
        fields: Each heading, with the question that it answers.

    Example:
        `cl.compact(fields={"Orders": "which orders were discussed", "Open": "what is still to be done"})`
    """
    if not fields:
        raise InputError("compact needs at least one field, such as fields={'Decided': 'what was decided'}.")
    # Asked for the first heading too, a small model copies the form and leaves it empty.
    later = "".join(f' Then write "{name}:" and {asked}, if anything.' for name, asked in list(fields.items())[1:])
    first = "" if fields is FIELDS else f" Begin with {next(iter(fields.values()))}."
    instruction = _LIST_FACTS + first + later
    return _replacing("compact", instruction, lambda text: as_record(text, list(fields)), keep, summariser, max_tokens)


def as_record(text: str, fields: Sequence[str]) -> str:
    """`text` with each field once and in order, or "" if it fills none. What has no heading goes under the first."""
    headings = "|".join(map(re.escape, fields))
    pieces = re.split(rf"(?im)^[ \t#*-]*({headings})\**[ \t]*(?::\**|$)", text)
    filled: dict[str, list[str]] = {name.casefold(): [] for name in fields}
    for name, content in zip([fields[0], *pieces[1::2]], pieces[::2], strict=True):
        if content.strip():
            filled[name.casefold()].append(content.strip())
    lines = (f"{name}: " + ("\n".join(filled[name.casefold()]) or "nothing recorded") for name in fields)
    return "\n".join(lines) if any(filled.values()) else ""


def _replacing(
    name: str,
    instruction: str,
    tidy: Callable[[str], str],
    keep: float,
    summariser: Model | None,
    max_tokens: int | None,
) -> Policy:
    check_share("keep", keep)
    if max_tokens is not None and max_tokens < 1:
        raise InputError(f"The summary's max_tokens is {max_tokens!r}; give at least 1.")

    def write(prompt: Prompt, point: int, writer: StrategyModel, limit: int) -> Block:
        """A summary of all before `point`. What is too long for the writer is folded in, half at a time."""
        choice = "none" if prompt.tools else None
        old = replace(prompt, blocks=prompt.blocks[:point], schema=None, tool_choice=choice, brief=False)
        asked = Block("instruction", instruction + _NO_TOOLS * bool(prompt.tools))
        try:
            reply = writer.generate(with_breakpoints(old).extended([asked]), limit)
        except DoesNotFit as error:
            if not (points := cut_points(old.blocks)):
                raise Rejected("One exchange is too long for the summariser.") from error
            middle = points[len(points) // 2]
            folded = cut_at(old, middle, [write(old, middle, writer, limit)])
            if len(cut_points(folded.blocks)) >= len(points):
                raise Rejected("The history is too long for the summariser.") from error
            return write(folded, len(folded), writer, limit)
        if reply.stop not in ("end", "cut_off"):
            raise Rejected(f"The summariser wrote no summary; it stopped with: {reply.stop.replace('_', ' ')}.")
        if not (text := tidy(reply.text)):
            raise Rejected("The summary was empty.")
        return Block(SUMMARY, f"{_OPENING}\n{text}")

    def policy(prompt: Prompt, model: StrategyModel) -> Prompt:
        if (point := choose_cut(prompt, model, keep)) is None:
            return prompt
        limit = max_tokens or max(1, min(_MOST_TOKENS, (model.window or 8 * _MOST_TOKENS) // 8))
        # Outside an experiment the model is a bare one, with no trace to fork.
        writer: Any = model.fork(LANE, summariser) if hasattr(model, "fork") else summariser or model
        shorter = cut_at(prompt, point, [write(prompt, point, writer, limit)])
        if size(shorter, model) >= size(prompt, model):
            raise Rejected("The summary was no smaller than what it would replace.")
        return shorter

    policy.__name__ = name
    return policy
