import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from ctxlab.core import InputError, UnsupportedModel
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.dense import cross_encoder, dense
from ctxlab.tasks.retrieval import bm25

needs_extra = pytest.mark.skipif(
    find_spec("sentence_transformers") is None, reason='the dense extra is not installed: pip install "ctxlab[dense]"'
)

DOCUMENTS = [
    Document("login", "Choose a password of twelve characters or more.", "Signing in"),
    Document("refund", "Refunds reach your bank within five days.", "Cancelled orders"),
    Document("parcel", "Parcels leave our warehouse every morning.", "Shipping"),
]
PARAPHRASE = "When do I get my money back?"


@pytest.fixture(scope="module")
def retrieve():
    return dense(DOCUMENTS)


@needs_extra
def test_finds_a_paraphrase_that_keywords_miss(retrieve):
    assert bm25(DOCUMENTS)(PARAPHRASE, 1) == []
    assert retrieve(PARAPHRASE, 1) == [DOCUMENTS[1]]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(retrieve, [PARAPHRASE, "delivery of packages"] * 4, [1] * 8))
    assert found == [[DOCUMENTS[1]], [DOCUMENTS[2]]] * 4


@needs_extra
def test_edges(retrieve):
    assert len(retrieve(PARAPHRASE, 50)) == 3
    assert retrieve(" ", 3) == []
    assert dense([])(PARAPHRASE, 3) == []


@needs_extra
def test_reranking_is_a_permutation_with_the_best_first():
    rerank = cross_encoder()
    ranked = rerank("How long does a refund take?", DOCUMENTS)
    assert ranked[0].id == "refund"
    assert sorted(document.id for document in ranked) == ["login", "parcel", "refund"]
    assert rerank("anything", []) == []
    with pytest.warns(UserWarning, match="first 512 tokens"):
        rerank("anything", [Document("long", "word " * 600)])


@needs_extra
def test_a_cut_document_is_not_cut_silently():
    with pytest.warns(UserWarning, match="first 256 tokens"):
        dense([Document("long", "word " * 300)])


@needs_extra
def test_a_folder_with_no_model_is_refused(tmp_path):
    with pytest.raises(UnsupportedModel, match="Could not load"):
        dense(DOCUMENTS, model=str(tmp_path))


def test_a_missing_extra_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"ctxlab\[dense\]"):
        dense(DOCUMENTS)
