import json

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from ctxlab.cli.data import data
from ctxlab.core import InputError
from ctxlab.core.shipped import shipped
from ctxlab.tasks.dataset import Dataset, Document, Question
from ctxlab.tasks.load import load, require_complete

SHED = Document("07", "The code is 5821.", "Shed")


@pytest.fixture
def docs(tmp_path):
    files = {
        "help/shed.md": "The old code was 4170.\n\nThe new code is 417.\n\nIt holds 3,400 nails.",
        "help/faq.txt": "Ask Ines.",
        "old/faq.txt": "Ask Bo.",
        "Gate, west.txt": "It is blue.",
        "blank.md": "",
    }
    for name, text in files.items():
        path = tmp_path / "docs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "docs"


def gold_texts(docs, gold, answer):
    dataset = load([{"question": "What?", "answer": answer, "gold": gold}], docs, chunk_chars=25)
    texts = {document.id: document.text for document in dataset.documents}
    return [texts[id] for id in dataset.questions[0].gold]


@pytest.mark.parametrize("name", ["help/shed.md", "Shed.md", "shed", ".\\help\\shed.md", "docs/help/shed.md"])
def test_a_file_name_means_its_chunks_with_the_answer(docs, name):
    assert gold_texts(docs, name, "417") == ["The new code is 417."]


def test_other_ways_to_name_gold(docs):
    assert gold_texts(docs, "shed.md", "3400") == ["It holds 3,400 nails."]
    assert len(gold_texts(docs, "shed.md", "not stated")) == 3
    assert gold_texts(docs, "help/shed.md#1", "417") == ["The old code was 4170."]
    assert gold_texts(docs, "Gate, west.txt", "blue") == ["It is blue."]
    assert gold_texts(docs, "old/faq.txt; help/faq.txt", "Bo") == ["Ask Bo.", "Ask Ines."]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("help/shad.md", "question 'q1'.*Did you mean 'help/shed.md'"),
        ("faq.txt", "could be any of"),
        ("blank.md", "It was skipped: blank.md: is empty"),
    ],
)
def test_a_gold_name_must_mean_one_file(docs, name, message):
    with pytest.raises(InputError, match=message):
        gold_texts(docs, name, "x")


def test_every_form_of_corpus_reads_the_same(tmp_path):
    frame = pd.DataFrame([{"id": "07", "title": "Shed", "text": SHED.text}])
    frame.to_csv(tmp_path / "d.csv", sep=";")
    frame.to_excel(tmp_path / "d.xlsx")
    frame.to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    for corpus in (frame, frame.to_dict("records"), [SHED], Dataset("d", (), (SHED,)), *tmp_path.iterdir()):
        assert load(corpus=corpus).documents == load(corpus).documents == (SHED,)
    with pytest.raises(InputError, match="the id '07' is already used"):
        load(corpus=[SHED, SHED])


def test_a_table_cell_may_hold_a_long_article(tmp_path):
    (tmp_path / "d.csv").write_text("id,text\na," + "x" * 200_000)
    assert len(load(tmp_path / "d.csv").documents[0].text) == 200_000


def test_a_new_corpus_matches_gold_by_text_and_never_by_id_alone():
    questions = (Question("a", "Code?", ("5821",), ("d1",)), Question("b", "Colour?", ("blue",), ("d2",)))
    dataset = Dataset("mine", questions, (Document("d1", SHED.text), Document("d2", "It is blue.")))
    assert load(dataset) is dataset
    moved = load(dataset, [Document("d1", "Other."), Document("d2", "More."), SHED])
    assert [question.gold for question in moved.questions] == [("07",), ()]
    assert "gold documents of 1 of its questions" in moved.skipped[-1]


def test_the_shipped_files_are_the_built_in_data():
    copy, builtin = load(shipped("data") / "questions.jsonl", shipped("data") / "documents.jsonl"), load()
    assert (copy.questions, copy.documents, copy.skipped) == (builtin.questions, builtin.documents, ())


def test_experiments_need_both_halves(docs):
    with pytest.raises(InputError, match="docs holds documents but no questions"):
        require_complete(load(corpus=docs))
    with pytest.raises(InputError, match=r"no documents.*--corpus"):
        require_complete(load([{"question": "Code?", "answer": "417"}]))


def test_wrong_arguments_are_named(docs, tmp_path):
    (tmp_path / "q.xls").touch()
    (tmp_path / "half.jsonl").write_text('{"question": "Hi \\ud83d", "answer": "a"}')
    for arguments, message in [
        ((tmp_path / "missing.csv",), "no file or folder"),
        ((tmp_path / "q.xls",), r"Save a table as \.csv"),
        ((tmp_path / "half.jsonl",), "half of a character"),
        ((docs, docs), "no questions"),
        ((None, ["a text"]), "not a Document or a dict"),
        ((3,), "Cannot read 3"),
    ]:
        with pytest.raises(InputError, match=message):
            load(*arguments)


def test_the_data_command(docs, tmp_path):
    app = typer.Typer()
    app.command()(data)
    (tmp_path / "q.csv").write_text("question,answer,gold\nCode?,007,shed.md\nWhy?,,\n")
    arguments = [str(tmp_path / "q.csv"), "--corpus", str(docs)]
    summary = CliRunner().invoke(app, arguments).stdout
    assert "Questions: 2 (1 with answers, 1 not scorable, 1 with gold documents)" in summary
    assert "blank.md: is empty" in summary

    printed = CliRunner().invoke(app, [*arguments, "--json"]).stdout
    read = json.loads(printed)
    assert [(q["question"], q["answers"]) for q in read["questions"]] == [("Code?", ["007"]), ("Why?", [])]
    assert {"id": "old/faq.txt#1", "text": "Ask Bo."}.items() <= read["documents"][-1].items()
    (tmp_path / "saved.json").write_text(printed)
    assert load(tmp_path / "saved.json").questions == load(tmp_path / "q.csv", docs).questions
