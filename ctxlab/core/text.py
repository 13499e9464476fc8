"""Small helpers over text and token sequences."""

import hashlib
import json
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """The length of the common prefix, by bisection: a loop over the characters of long prompts is too slow."""
    return bisect_left(range(1, min(len(first), len(second)) + 1), True, key=lambda n: first[:n] != second[:n])


def to_json(value: Any) -> str:
    """NumPy's numbers, which users' loops produce, are written as plain ones."""
    return json.dumps(value, default=lambda other: other.item() if hasattr(other, "item") else json.dumps(other))


def digest(value: Any) -> str:
    """A short hash of plain JSON that is the same in every process."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:20]
