"""Calibration by a dummy document: what a block's place attracts whatever stands there is bias, so it is subtracted.

After Found in the Middle (Hsieh et al., 2024, arXiv:2406.16008). The dummy is cut to each block's length.
"""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ctxlab.attention.scores import Attribution, all_heads, block_totals, passes, rewritten
from ctxlab.core import Prompt
from ctxlab.models.local.model import LocalModel
from ctxlab.models.local.reading import Reading

_DUMMY = (
    "This passage holds a place among the others. It is written in ordinary sentences, and it goes on for about as "
    "long as they do, but it names nobody and reports nothing that happened. Some of its sentences are short. Others "
    "take a little longer to reach their end, without having said any more when they get there. "
)


def score(model: LocalModel, prompt: Prompt, query: str, blocks: Sequence[str]) -> Attribution:
    whole = model.probe(prompt, query)
    readings, scores = [whole], {}
    for name in blocks:
        swapped = model.probe(rewritten(prompt, name, _like(model, whole, name)), query, keep=False)
        scores[name] = _per_token(whole, name) - _per_token(swapped, name)
        readings.append(replace(swapped, attention=None))
    unit = "attention per token less that of a dummy in the same place"
    return Attribution(pd.Series(scores), "dummy", unit, model.name, model.render(prompt), passes=passes(readings))


def _like(model: LocalModel, whole: Reading, name: str) -> str:
    assert whole.attention
    tokens = len(whole.attention.rendered.spans[name])
    ids = model.tokenizer.encode(_DUMMY, add_special_tokens=False)
    ids = model.tokenizer.encode(_DUMMY * (2 + tokens // len(ids)), add_special_tokens=False)
    return str(model.tokenizer.decode(ids[:tokens]))


def _per_token(reading: Reading, name: str) -> float:
    seen = reading.attention
    assert seen
    return float(block_totals(all_heads(seen), seen.rendered, [name])[0] / max(1, len(seen.rendered.spans[name])))
