"""What each Claude model accepts, as of 2026-12-25. A model that is not listed is unknown, and nothing is assumed."""

import re
from typing import NamedTuple


class Limits(NamedTuple):
    window: int
    max_output: int
    system_turns: bool  # whether a system message may stand inside the conversation


_CURRENT = Limits(1_000_000, 128_000, system_turns=True)
_NO_SYSTEM_TURNS = _CURRENT._replace(system_turns=False)
_SMALL_WINDOW = Limits(200_000, 64_000, system_turns=False)

_LIMITS = {
    **dict.fromkeys(["opus-5-6", "opus-5-5", "opus-5", "opus-4-8", "sonnet-5-6", "sonnet-5-5", "haiku-5-5"], _CURRENT),
    **dict.fromkeys(["fable-5-2", "fable-5-1", "fable-5", "mythos-5-2", "mythos-5-1", "mythos-5"], _CURRENT),
    # Sonnet 5 is reported to accept a system turn and then ignore it, which would spoil an experiment unseen.
    **dict.fromkeys(["sonnet-5", "sonnet-4-6", "opus-4-7", "opus-4-6"], _NO_SYSTEM_TURNS),
    **dict.fromkeys(["opus-4-5", "haiku-4-5"], _SMALL_WINDOW),
}


def limits_of(model: str) -> Limits | None:
    """The limits of a model id, with or without its release date."""
    match = re.fullmatch(r"claude-(.+?)(-\d{8})?", model)
    return _LIMITS.get(match[1]) if match else None
