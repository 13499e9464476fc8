"""`python -m ctxlab.tasks.knowledge_base` rewrites the readable copy in data/ after a change of wording."""

import json

from ctxlab.core.shipped import shipped
from ctxlab.tasks.dataset import Dataset
from ctxlab.tasks.knowledge_base import builtin


def as_files(dataset: Dataset) -> dict[str, str]:
    documents = [{"id": each.id, "title": each.title, "text": each.text} for each in dataset.documents]
    labels = ("answers", "gold", "kind", "foils", "answerable", "hops")
    questions = [
        {"id": each.id, "question": each.text} | {label: getattr(each, label) for label in labels}
        for each in dataset.questions
    ]
    files = {"documents.jsonl": documents, "questions.jsonl": questions}
    return {name: "".join(json.dumps(record) + "\n" for record in records) for name, records in files.items()}


if __name__ == "__main__":
    for name, text in as_files(builtin()).items():
        (shipped("data") / name).write_text(text, encoding="utf-8", newline="\n")
