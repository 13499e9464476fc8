"""SQuAD 1.1 and 2.0 (Rajpurkar et al. 2016, 2018), and the many data sets that share their layout."""

from ctxlab.tasks.dataset import Dataset, Question
from ctxlab.tasks.readers.passages import Passages
from ctxlab.tasks.readers.records import Record


def read_squad(name: str, articles: list[Record]) -> Dataset:
    passages = Passages()
    questions: list[Question] = []
    for number, article in enumerate(articles, start=1):
        title = article.text("title", "")
        for paragraph in article.children("paragraphs"):
            passage = passages.add(title.replace("_", " "), paragraph.text("context"), title or f"article {number}")
            for record in paragraph.children("qas"):
                id, text = record.text("id", f"q{len(questions) + 1}"), record.text("question").strip()
                if record.flag("is_impossible", False):
                    questions.append(Question(id, text, answerable=False, candidates=(passage,)))
                else:
                    answers = dict.fromkeys(answer.text("text", "").strip() for answer in record.children("answers"))
                    questions.append(Question(id, text, tuple(filter(None, answers)), (passage,)))
    return Dataset(name, tuple(questions), passages.documents())
