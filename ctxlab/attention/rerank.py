"""Reorder or prune documents by attribution, after attention sorting (Peysakhovich and Lerer, arXiv:2310.01427)."""

from collections.abc import Sequence
from dataclasses import replace

from ctxlab.attention import content_free
from ctxlab.attention import heads as retrieval_heads
from ctxlab.core import InputError, Prompt
from ctxlab.core.intervention import Head
from ctxlab.models.local.model import LocalModel
from ctxlab.strategies.layouts import ranked
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.retrieval import Reranker, best_first


def attention_reranker(model: LocalModel, keep: int | None = None, *, heads: Sequence[Head] | None = None) -> Reranker:
    """A function from a question and documents to the best `keep` of them, best first, for `aot(rerank=...)`.

    It scores them in one prompt by `attribute`'s default method. The model that answers can be another.

    Args:
        model: The one whose attention is read.
        keep: How many documents to return. By default, all.
        heads: Retrieval heads, as (layer, head) pairs, in place of the model's saved ones.

    Example:
        `cl.aot(k=3, rerank=cl.attention_reranker(model))`
    """
    if not isinstance(model, LocalModel):
        raise InputError("The reranker reads a model's attention, so it needs a LocalModel.")
    if keep is not None and (not isinstance(keep, int) or keep < 1):
        raise InputError(f"keep is {keep!r}; give a number of documents, at least 1, or None to keep them all.")
    read = retrieval_heads.given_or_saved(model, heads)

    def rerank(question: str, documents: Sequence[Document]) -> list[Document]:
        if len(documents) < 2:
            return list(documents)
        prompt = Prompt(ranked(question, [replace(d, id=str(number)) for number, d in enumerate(documents)]))
        blocks = [block.name for block in prompt if block.documents]
        if read:
            found = retrieval_heads.score(model, prompt, "question", blocks, read, brief=True)
        else:
            found = content_free.score(model, prompt, "question", blocks)
        return best_first(documents, found.scores, keep or len(documents))

    return rerank
