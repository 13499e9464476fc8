import os
import re
import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from bm25s.stopwords import STOPWORDS_EN_PLUS
from tokenizers import Tokenizer

from ctxlab.core import InputError
from ctxlab.core.shipped import shipped
from ctxlab.tasks.knowledge_base import MAX_ARTICLES, builtin, knowledge_base
from ctxlab.tasks.knowledge_base.__main__ import as_files
from ctxlab.tasks.knowledge_base.wording import read_wording

NAMES = {name.lower() for name in read_wording().names}


def words(text):
    return re.findall(r"\w+", text.lower())


def has(text, phrase):
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def name_in(text):
    (name,) = NAMES.intersection(words(text))
    return name


@pytest.fixture(scope="module")
def largest():
    return knowledge_base(MAX_ARTICLES)


@pytest.fixture(scope="module", params=[0, 1])
def base(request):
    return knowledge_base(600, seed=request.param)


def by_id(dataset):
    return {document.id: document for document in dataset.documents}


def test_the_shipped_files_are_the_generators_output():
    for name, text in as_files(builtin()).items():
        saved = (shipped("data") / name).read_text(encoding="utf-8")
        assert saved == text, "run python -m ctxlab.tasks.knowledge_base"


def test_any_first_questions_are_a_fair_mix():
    dataset = builtin()
    assert (len(dataset.documents), len(dataset.questions)) == (20, 60)
    for start in range(0, 60, 6):
        kinds = Counter(question.kind for question in dataset.questions[start : start + 6])
        assert kinds == {"single-hop": 2, "paraphrased": 2, "two-hop": 1, "unanswerable": 1}


def test_the_answer_is_in_the_last_gold_article_once_and_no_foil_is(base):
    documents = by_id(base)
    for question in base.questions:
        if question.answerable:
            *first, last = (documents[key].text for key in question.gold)
            assert has(last, question.answers[0])
            assert words(last).count(words(question.answers[0])[0]) == 1
            assert not any(has(text, answer) for text in [question.text, *first] for answer in question.answers)
            assert not any(has(text, foil) for text in [question.text, *first, last] for foil in question.foils)
            assert question.hops == len(question.gold)


def test_no_unrelated_default_article_holds_an_answer():
    dataset = builtin()
    for question in dataset.questions:
        holders = [d.id for d in dataset.documents if any(has(d.text, answer) for answer in question.answers)]
        assert holders == list(question.gold[-1:])


def test_two_hops_need_both_articles(base):
    documents = by_id(base)
    for question in base.questions:
        if question.kind == "two-hop":
            first, second = (documents[key] for key in question.gold)
            asked, bridge = name_in(question.text), name_in(second.title)
            assert asked == name_in(first.title) != bridge
            assert NAMES.intersection(words(first.text)) == {asked, bridge}
            assert name_in(second.text) == bridge
            assert question.foils


def test_an_unanswerable_question_asks_for_the_fact_that_its_article_leaves_out(base):
    asked = defaultdict(list)
    for question in base.questions:
        if question.kind != "two-hop":
            asked[name_in(question.text)].append(question)
    documents = {name_in(document.title): document for document in base.documents}
    for question in base.questions:
        if question.kind == "unanswerable":
            assert (question.answerable, question.answers, question.gold) == (False, (), ())
            name = name_in(question.text)
            answers = {form for other in asked[name] for answer in other.answers for form in words(answer)}
            values = {word for word in words(documents[name].text) if re.search(r"\d\d", word)}
            assert len(values) == 3
            assert values <= answers  # every value in the article answers some other question


def test_half_of_the_articles_are_twins_that_differ_in_one_fact(base):
    documents = by_id(base)

    def blanked(question):
        document = documents[question.gold[1]]
        text = f"{document.title} {document.text}".replace(name_in(document.title).title(), "")
        return re.sub(rf"(?<!\w){re.escape(question.answers[0])}(?!\w)", "", text)

    copies = Counter(blanked(question) for question in base.questions if question.kind == "two-hop")
    assert (len(copies), set(copies.values())) == (150, {2})


def test_paraphrases_share_few_words_with_their_article(base):
    documents = by_id(base)
    overlaps = defaultdict(list)
    for question in base.questions:
        if question.hops == 1 and question.answerable:
            content = set(words(question.text)) - NAMES - {*STOPWORDS_EN_PLUS, "many", "much"}
            shared = content.intersection(words(documents[question.gold[0]].text))
            overlaps[question.kind].append(len(shared) / len(content))
    mean = {kind: sum(shares) / len(shares) for kind, shares in overlaps.items()}
    assert mean["paraphrased"] < 0.1
    assert mean["single-hop"] > 0.7


def test_names_ids_titles_and_questions_stay_unique_at_the_limit(largest):
    documents, questions = largest.documents, largest.questions
    assert len({d.id for d in documents}) == len({name_in(d.title) for d in documents}) == 8_000
    assert len({q.id for q in questions}) == len({q.text for q in questions}) == 24_000
    mentions = Counter(name for d in documents for name in NAMES.intersection(words(d.text)))
    assert Counter(mentions.values()) == {1: 4_000, 2: 4_000}  # its own article, and one link to each twin


def test_every_template_is_filled_in_sensibly(largest):
    for text in [d.title + d.text for d in largest.documents] + [q.text for q in largest.questions]:
        assert not re.search(r"[|()#]|\$\D|  |\.\.|\d{3} percent", text), text


def test_a_larger_base_begins_with_a_smaller_one(largest):
    small = knowledge_base(47)
    assert small.documents == largest.documents[:47]
    assert small.questions == largest.questions[:120]
    assert {key for question in small.questions for key in question.gold} <= set(by_id(small))


def test_seeds_differ():
    assert len({knowledge_base(seed=seed).documents for seed in (-1, 0, 1)}) == 3


def test_another_process_gives_the_same_bytes():
    script = "from ctxlab.tasks.knowledge_base import *; print(knowledge_base(100, seed=3))"
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str(knowledge_base(100, seed=3))


@pytest.mark.parametrize("articles", [0, 19, 8_001, 40.5, "40"])
def test_an_impossible_size_is_refused_with_the_limits(articles):
    with pytest.raises(InputError, match="from 20 to 8,000"):
        knowledge_base(articles)


def test_sizes_in_real_tokens(largest):
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = [len(tokenizer.encode(f"{d.title}\n{d.text}").ids) for d in largest.documents[:6_000]]
    assert min(sizes[:20]) >= 110 and max(sizes[:20]) <= 170
    assert sum(sizes) > 800_000
