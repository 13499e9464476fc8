"""Joins questions to a corpus, turning the names of their gold documents into ids."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import PurePosixPath

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset, Document, Question


def with_corpus(dataset: Dataset, corpus: Dataset) -> Dataset:
    """The questions of `dataset` over the documents of `corpus`, which replace any that it brought."""
    catalogue = Catalogue(corpus)
    own = {document.id: document for document in dataset.documents}
    questions, lost = [], 0
    for question in dataset.questions:
        gold = [
            catalogue.twin_of(own[name]) if name in own else catalogue.named(name, question, dataset.name)
            for name in question.gold
        ]
        # A part of the evidence is not the gold: recall and the gold-only control would both be wrong.
        lost += not all(gold)
        ids = dict.fromkeys(id for group in gold for id in group) if all(gold) else {}
        supplied = [own[id] for id in question.candidates if id in own]
        candidates = dict.fromkeys(id for document in supplied for id in catalogue.twin_of(document))
        questions.append(replace(question, gold=tuple(ids), candidates=tuple(candidates)))
    skipped = [*dataset.skipped, *corpus.skipped]
    if own:
        skipped.append(f"{dataset.name}: its own documents ({len(own)}), which the corpus replaces")
    if lost:
        skipped.append(f"{dataset.name}: the gold documents of {lost} of its questions, which the corpus lacks")
    return Dataset(dataset.name, tuple(questions), corpus.documents, skipped=tuple(skipped))


class Catalogue:
    """Finds documents by id, by file name or by title."""

    def __init__(self, corpus: Dataset) -> None:
        self.corpus = corpus
        self.by_id = {document.id: document for document in corpus.documents}
        self.by_text: dict[str, list[Document]] = defaultdict(list)
        # From the most exact kind of name to the least: path, file name, file name without extension, title.
        self.by_name: list[dict[str, list[Document]]] = [defaultdict(list) for _ in range(4)]
        for document in corpus.documents:
            self.by_text[document.text.strip()].append(document)
            path = _path(document.source)
            names = (str(path), path.name, path.stem, document.title.casefold())
            for index, name in zip(self.by_name, names, strict=True):
                index[name].append(document)

    def twin_of(self, document: Document) -> list[str]:
        """The same document in this corpus. An equal id is not enough: two files may both number theirs from d1."""
        twins = self.by_text.get(document.text.strip(), [])
        namesake = self.by_id.get(document.id)
        if namesake and (namesake in twins or (not twins and document.title and namesake.title == document.title)):
            return [namesake.id]
        return [twin.id for twin in sorted(twins, key=lambda twin: twin.title != document.title)[:1]]

    def named(self, name: str, question: Question, file: str) -> list[str]:
        where = f"{file}, question {question.id!r}"
        # Whole first, since a file name may itself contain a comma.
        parts = [name] if self._find(name, where) else [part.strip() for part in re.split(r"[|;,\n]", name)]
        ids = []
        for part in filter(None, parts):
            if not (chunks := self._find(part, where)):
                raise self._unknown(part, where)
            ids += _with_answer(chunks, question.answers)
        return ids

    def _find(self, name: str, where: str) -> list[Document]:
        if name in self.by_id:
            return [self.by_id[name]]
        path = _path(name)
        # A path may start above the corpus folder, as in docs/guides/a.md for the folder docs.
        below = [i + 1 for i, part in enumerate(path.parts) if part == self.corpus.name.casefold()]
        keys = [str(path), *("/".join(path.parts[start:]) for start in below)]
        lookups = [(self.by_name[0], key) for key in keys] + [(index, name.casefold()) for index in self.by_name[1:]]
        chunks = next((index[key] for index, key in lookups if key not in ("", ".") and key in index), [])
        chunks = [chunk for chunk in chunks if chunk.source == name] or chunks
        if len(owners := sorted({chunk.source or chunk.id for chunk in chunks})) > 1:
            raise InputError(f"{where}: the gold document {name!r} could be any of {owners[:5]}. Write one of those.")
        return chunks

    def _unknown(self, name: str, where: str) -> InputError:
        problem = f"{where}: the gold document {name!r:.80} is no id or file name in {self.corpus.name}."
        for line in self.corpus.skipped:
            if _path(line.partition(": ")[0]).name == _path(name).name:
                return InputError(f"{problem} It was skipped: {line}")
        names = {document.source or document.id for document in self.corpus.documents}
        close = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name[:200], names, n=1))
        return InputError(f"{problem}{close} Correct it, or rename the column if it does not name documents.")


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/").casefold())


def _plain(text: str) -> str:
    """Without differences of case, spacing, Markdown emphasis, apostrophes or thousands separators."""
    return re.sub(r"[*`'’]|(?<=\d),(?=\d{3})", "", " ".join(text.casefold().split()))


def _with_answer(chunks: Sequence[Document], answers: Sequence[str]) -> list[str]:
    if len(chunks) == 1 or not answers:
        return [chunk.id for chunk in chunks]
    # 417 is not in 4170 or 3.417. Chinese, Japanese and Thai set no spaces between words, so they have no boundary.
    letter = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
    wanted = "|".join(re.escape(_plain(answer)) for answer in answers)
    pattern = re.compile(rf"(?<!{letter})(?<!\d\.)(?:{wanted})(?!{letter}|\.\d)")
    holding = [chunk for chunk in chunks if pattern.search(_plain(chunk.text))]
    return [chunk.id for chunk in holding or chunks]
