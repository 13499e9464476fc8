"""Checks BM25 against a known result: nDCG@10 on SciFact is about 0.66 without stemming and 0.69 with it.

Run: python benchmarks/scifact.py [BEIR_FOLDER]    (default: $CTXLAB_DATA_DIR/scifact)
"""

import argparse
import os
from collections.abc import Collection, Sequence
from math import log2
from pathlib import Path
from statistics import fmean

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.retrieval import bm25

K = 10


def ndcg(ranked: Sequence[str], gold: Collection[str]) -> float:
    """With binary relevance, which is all that SciFact has."""
    gain = sum(1 / log2(rank + 1) for rank, key in enumerate(ranked[:K], start=1) if key in gold)
    return gain / sum(1 / log2(rank + 1) for rank in range(1, min(K, len(gold)) + 1))


def mean_ndcg(dataset: Dataset, *, stem: bool) -> float:
    retrieve = bm25(dataset.documents, stem=stem)
    return fmean(
        ndcg([document.id for document in retrieve(question.text, K)], question.gold)
        for question in dataset.questions
        if question.gold
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=Path(os.environ.get("CTXLAB_DATA_DIR", "."), "scifact"))
    try:
        dataset = require_complete(load(parser.parse_args().folder))
    except InputError as error:
        parser.error(str(error))
    judged = sum(bool(question.gold) for question in dataset.questions)
    print(f"{dataset.name}: {judged:,} queries, {len(dataset.documents):,} documents")
    for label, stem in (("without stemming", False), ("with stemming", True)):
        print(f"nDCG@{K} {label}: {mean_ndcg(dataset, stem=stem):.3f}")


if __name__ == "__main__":
    main()
