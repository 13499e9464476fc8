"""Choose questions for an experiment, and the passages that compete with their evidence."""

import random
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset, Document, Question
from ctxlab.tasks.retrieval import bm25
from ctxlab.tasks.scoring import loosely, mentions

_SEARCH_DEPTH = 200


def shuffled(dataset: Dataset, wanted: int | None, seed: int) -> list[Question]:
    """All the questions in a seeded order. A run takes the first that it can use, so it can be extended later."""
    if wanted is not None and wanted < 1:
        raise InputError(f"The number of questions is {wanted}; ask for at least 1.")
    return sorted(dataset.questions, key=lambda question: random.Random(f"order:{seed}:{question.id}").random())


class Passages:
    def __init__(self, dataset: Dataset) -> None:
        self._documents = dataset.documents
        self._by_id = {document.id: document for document in dataset.documents}
        self._search = (lambda query, k: []) if dataset.key_value else bm25(dataset.documents)

    def gold(self, question: Question) -> Document | None:
        """The one passage that answers a single-hop question. If none is named, the best match that has the answer."""
        if not question.answerable or not question.answers or question.hops > 1:
            return None
        if len(question.gold) == 1:
            return self._by_id[question.gold[0]]
        named = [self._by_id[name] for name in question.gold]
        pool = named or self._search(question.text, _SEARCH_DEPTH)
        return next((d for d in pool if any(mentions(d.text, answer) for answer in question.answers)), None)

    def ranks(self, question: Question, documents: Sequence[Document]) -> list[int]:
        """Each document's place, from 0, in BM25's search of the corpus. Those that it does not find share the last."""
        found = {d.id: rank for rank, d in enumerate(self._search(question.text, len(self._documents)))}
        return [found.get(document.id, len(found)) for document in documents]

    def distractors(self, question: Question, gold: Document, count: int, seed: int) -> list[Document]:
        """Up to `count` passages that lack the answer: the file's own, then BM25's best, then any.

        They are shuffled, or a slot's attention would mix its position with its passage's rank.
        """
        rng = random.Random(f"{seed}:{question.id}")
        seen = {gold.text}

        def usable(document: Document) -> bool:
            fresh = document.text not in seen and document.id not in question.gold
            seen.add(document.text)
            return fresh and not _leaks(document, question)

        def anything() -> Iterator[Document]:
            yield from rng.sample(self._documents, len(self._documents))

        supplied = (self._by_id[name] for name in question.candidates)
        ranked = self._search(question.text, _SEARCH_DEPTH + count)
        chosen = list(islice(filter(usable, chain(supplied, ranked, anything())), count))
        rng.shuffle(chosen)
        return chosen


def _leaks(document: Document, question: Question) -> bool:
    text = f"{document.title}\n{document.text}"
    loose = loosely(text)
    # A very short answer is a substring of nearly every passage, so it is looked for only as a word.
    return any(mentions(text, a) or (len(loosely(a)) > 3 and loosely(a) in loose) for a in question.answers)
