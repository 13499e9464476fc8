"""The causal check on retrieval heads: mask them, against as many random ones (Wu et al., 2024, arXiv:2404.15574)."""

import random
from collections.abc import Sequence

from ctxlab.attention.scores import Head
from ctxlab.core import Prompt, UnsupportedModel
from ctxlab.models.local.model import LocalModel


def logprob(model: LocalModel, prompt: Prompt, query: str, answer: str, heads: Sequence[Head]) -> float:
    """With the heads' output zeroed from the query on. The documents are read as ever; only looking back is cut."""
    if model.why_no_reuse:
        raise UnsupportedModel(f"ctxlab cannot mask the heads of {model.name}: {model.why_no_reuse}.")
    start = model.render(prompt).spans[query].start
    (reading,) = model._read([prompt], answer, keep=False, silenced=_by_layer(heads), silenced_from=start)
    return reading.logprob or 0.0


def random_like(heads: Sequence[Head], among: Sequence[Head], rng: random.Random) -> list[Head]:
    """As many other heads in each of the same layers, since layers differ in how much any head matters.

    A layer with too few others borrows from the nearest one.
    """
    free = [head for head in among if head not in heads]
    rng.shuffle(free)
    return [free.pop(min(range(len(free)), key=lambda at: abs(free[at][0] - layer))) for layer, _ in heads]


def _by_layer(heads: Sequence[Head]) -> dict[int, list[int]]:
    return {layer: [head for its_layer, head in heads if its_layer == layer] for layer, _ in heads}
