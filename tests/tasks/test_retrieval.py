import logging
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.load import load
from ctxlab.tasks.retrieval import bm25, fused

DOCUMENTS = [
    Document("shed", "The shed code is 5821.", "Garden"),
    Document("gate", "The gate code is 1907. The gate sticks in winter.", "Entrance"),
    Document("bins", "Bins are collected on Mondays.", "Recycling"),
]


def ids(documents):
    return [document.id for document in documents]


def numbered(*texts):
    return [Document(str(number), text) for number, text in enumerate(texts)]


def test_ranks_by_relevance_and_leaves_out_documents_with_no_shared_term():
    assert ids(bm25(DOCUMENTS)("What is the GATE code?", 50)) == ["gate", "shed"]
    assert ids(bm25(DOCUMENTS)("What is the gate code?", 1)) == ["gate"]


def test_searches_titles():
    assert ids(bm25(DOCUMENTS)("recycling", 3)) == ["bins"]


def test_stemming_can_be_turned_off():
    assert ids(bm25(DOCUMENTS)("collecting", 3)) == ["bins"]
    assert bm25(DOCUMENTS, stem=False)("collecting", 3) == []


def test_ties_keep_corpus_order():
    assert ids(bm25(numbered(*["same words"] * 200))("words", 4)) == ["0", "1", "2", "3"]


def test_a_single_digit_is_a_term():
    assert ids(bm25(numbered("Gate 2 is shut.", "Gate 3 is shut."))("gate 3", 1)) == ["1"]


@pytest.mark.parametrize(
    ("query", "match", "other"),
    [
        ("退款期限", "订单的退款期限是三十天。", "密码必须包含数字。"),
        ("猫", "我的猫很可爱。", "我的狗很可爱。"),
        ("パスワード", "新しいパスワードを入力してください。", "請求書は毎月届きます。"),
        ("wifi", "店内でＷｉＦｉが使えます。", "請求書は毎月届きます。"),
        ("환불", "환불은 삼십 일 걸립니다.", "비밀번호를 입력하세요."),
        ("รหัสผ่าน", "กรุณาเปลี่ยนรหัสผ่านทุกเดือน", "ใบแจ้งหนี้จะส่งทางอีเมล"),
        ("किताब", "यह किताब नई है", "वह कातिब पुराना है"),  # the same consonants, with other vowel marks
        ("cafe\u0301", "The caf\u00e9 is open.", "The shop is open."),
    ],
)
def test_other_scripts(query, match, other):
    assert ids(bm25(numbered(other, match))(query, 2)) == ["1"]


@pytest.mark.parametrize("query", ["", "  ?! ", "the of", "zebra"])
def test_a_query_with_no_known_term_finds_nothing(query):
    assert bm25(DOCUMENTS)(query, 3) == []


def test_empty_corpora_and_documents():
    assert bm25([])("code", 3) == []
    assert bm25(numbered("", "the"))("code", 3) == []
    assert ids(bm25(numbered("", "code"))("code", 3)) == ["1"]
    assert bm25(DOCUMENTS)("code", 0) == []


@pytest.mark.parametrize(("query", "k"), [("code", -1), ("code", 2.5), (None, 3)])
def test_bad_requests_are_refused(query, k):
    with pytest.raises(InputError, match="pass"):
        bm25(DOCUMENTS)(query, k)


def test_threads_get_their_own_results():
    retrieve = bm25(numbered(*(f"running errand{number}" for number in range(300))))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda number: retrieve(f"runs errand{number}", 1)[0].id, range(300)))
    assert found == [str(number) for number in range(300)]


def test_is_silent(capfd, caplog):
    with caplog.at_level(logging.DEBUG):
        bm25(DOCUMENTS)("code", 3)
    assert capfd.readouterr() == ("", "")
    assert caplog.records == []


def ranking(*order):
    return lambda documents: lambda query, k: [documents[index] for index in order][:k]


def test_fusion_prefers_agreement_even_from_beyond_k():
    retrieve = fused(ranking(0, 1, 2), ranking(3, 4, 2))(numbered(*"abcde"))
    assert ids(retrieve("query", 1)) == ["2"]  # 2/63 against 1/61
    assert ids(retrieve("query", 9)) == ["2", "0", "3", "1", "4"]


def test_fusion_is_a_factory_like_any_other():
    assert ids(fused(fused(bm25), bm25)(DOCUMENTS)("gate code", 3)) == ["gate", "shed"]
    assert fused(bm25)([])("code", 3) == []
    with pytest.raises(InputError, match="one or more"):
        fused()


@pytest.fixture(scope="module")
def scifact_script():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "scifact.py"))


def test_ndcg_against_a_worked_example(scifact_script):
    ndcg = scifact_script["ndcg"]
    assert ndcg(["x", "a", "y"], ["a", "b"]) == pytest.approx(0.6309 / 1.6309, abs=1e-4)
    assert ndcg([], ["a"]) == 0


def test_scifact_matches_the_known_figures(data_dir, scifact_script):
    dataset = load(data_dir / "scifact")
    scores = [scifact_script["mean_ndcg"](dataset, stem=stem) for stem in (False, True)]
    assert scores == pytest.approx([0.66, 0.69], abs=0.01)
