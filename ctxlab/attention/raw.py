"""Raw attention: the query's attention to a block, averaged over every head. It mostly shows position and length.

The first token is left out, as an attention sink (Xiao et al., 2023, arXiv:2309.17453).
"""

from collections.abc import Sequence

import pandas as pd

from ctxlab.attention.scores import Attribution, all_heads, block_totals
from ctxlab.core import Prompt
from ctxlab.models.local.model import LocalModel


def score(model: LocalModel, prompt: Prompt, query: str, blocks: Sequence[str]) -> Attribution:
    seen = model.attention(prompt, query)
    tokens = all_heads(seen)
    scores = pd.Series(block_totals(tokens, seen.rendered, blocks), blocks)
    unit = "the block's share of attention"
    return Attribution(scores, "raw", unit, model.name, seen.rendered, passes=1, tokens=tokens)
