"""Small helpers over text and token sequences."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """The length of the common prefix."""
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def digest(value: Any) -> str:
    """A short hash of plain JSON that is the same in every process."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]
