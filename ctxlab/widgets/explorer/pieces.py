"""Cut a rendered prompt into pieces that can be read: whole tokens that are also whole characters."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import regex

from ctxlab.models.local.attention_map import FIRST_TOKEN, TEMPLATE
from ctxlab.models.local.tokens import Rendered


@dataclass(frozen=True)
class Pieces:
    """Most pieces are one token. The texts are slices of the prompt, never decoded tokens, and join up to it."""

    starts: list[int]  # each piece's first token, and then the number of tokens
    texts: list[str]
    owners: list[str]

    @classmethod
    def of(cls, rendered: Rendered) -> "Pieces":
        owners = [owner or TEMPLATE for owner in rendered.owners]
        # A letter with its marks, or an emoji of several code points, is one character to a reader.
        whole = {match.start() for match in regex.finditer(r"\X", rendered.text)}
        starts, cuts, end = [0], [0], rendered.offsets[0][1]
        for position, (start, stop) in enumerate(rendered.offsets[1:], 1):
            if (start >= end and end in whole) or owners[position] != owners[position - 1]:
                starts.append(position)
                cuts.append(end)
            end = max(end, stop)
        texts = [rendered.text[a:b] for a, b in pairwise([*cuts, len(rendered.text)])]
        named = [owners[start] for start in starts]
        starts.append(len(owners))
        if starts[1] == 1:
            named[0] = FIRST_TOKEN
        return cls(starts, texts, named)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """[token] -> [piece]. The first token's weight is given to no text but its own."""
        totals = np.add.reduceat(weights[: self.starts[-1]], self.starts[:-1])
        if self.owners[0] != FIRST_TOKEN:
            totals[0] -= weights[0]
        return totals

    def for_page(self) -> dict[str, Any]:
        """`sections` are the runs of pieces with one owner, as [owner, pieces]."""
        sections = [[owner, len(list(run))] for owner, run in groupby(self.owners)]
        return {"texts": self.texts, "starts": np.array(self.starts, "<i4").tobytes(), "sections": sections}
