"""What every attribution method gives."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from html import escape

import numpy as np
import pandas as pd

from ctxlab.core import InputError, Prompt
from ctxlab.core.intervention import Head
from ctxlab.models.local.attention_map import AttentionMap
from ctxlab.models.local.model import LocalModel
from ctxlab.models.local.reading import Reading
from ctxlab.models.local.tokens import Rendered


@dataclass(frozen=True, repr=False, eq=False)
class Attribution:
    """`scores` has one value for each block, in the prompt's order; higher means relied on more.

    They rank the blocks of one prompt, and are not comparable between methods. `tokens` has a score for each of the
    prompt's tokens, where the method gives one.
    """

    scores: pd.Series
    method: str
    unit: str
    model: str
    rendered: Rendered
    _: KW_ONLY
    passes: float  # the cost, as a multiple of one prefill of the prompt
    tokens: np.ndarray | None = None
    heads: list[Head] | None = None
    note: str = ""

    def by_block(self) -> pd.DataFrame:
        rank = self.scores.rank(ascending=False, method="min").astype(int)
        sizes = [len(self.rendered.spans[name]) for name in self.scores.index]
        frame = pd.DataFrame({"tokens": sizes, "score": self.scores, "rank": rank}).rename_axis("block")
        return frame.assign(method=self.method, model=self.model, origin="measured")

    @property
    def _title(self) -> str:
        return f"Attribution by {self.method}, measured on {self.model}. The score is {self.unit}. {self.note}".strip()

    def __repr__(self) -> str:
        return f"{self._title}\n{self.by_block().iloc[:, :3].to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        table = self.by_block().iloc[:, :3].to_html(float_format="{:.4g}".format, max_rows=60, classes="mathjax_ignore")
        return f'<p class="mathjax_ignore">{escape(self._title)}</p>{table}'


def block_totals(weights: np.ndarray, rendered: Rendered, blocks: Sequence[str]) -> np.ndarray:
    """[..., token] -> [..., block]. The prompt's first token draws attention whatever it says, so it is left out."""
    spans = (rendered.spans[name] for name in blocks)
    return np.stack([weights[..., max(1, span.start) : span.stop].sum(-1, dtype=float) for span in spans], -1)


def all_heads(seen: AttentionMap) -> np.ndarray:
    """[token]: the mean over every head."""
    return np.asarray(np.nanmean(seen.weights, axis=(0, 1), dtype=float))


def passes(readings: Sequence[Reading]) -> float:
    """The first prompt counts in full, so that the cost does not depend on what ran before."""
    first, *rest = (reading.reply.usage for reading in readings)
    return 1 + sum(usage.prompt - usage.cache_read for usage in rest) / first.prompt


def explained(model: LocalModel, prompt: Prompt, answer: str | None) -> str:
    """The answer that was given, or else the model's own."""
    if answer is None and not (answer := model.generate(prompt).text):
        raise InputError(f"{model.name} gave no text as its answer, so there is nothing to explain. Pass answer=.")
    return answer


def rewritten(prompt: Prompt, name: str, text: str) -> Prompt:
    return prompt.with_blocks(replace(block, text=text) if block.name == name else block for block in prompt)
