"""The prompts of a dilution sweep: each question with its top k passages, for every k."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from semantic_text_splitter import TextSplitter

from ctxlab.core import InputError, Prompt
from ctxlab.experiments.sweep import CLOSED_BOOK, GOLD_ONLY, SWEEP, Probe, Sweep
from ctxlab.strategies.blocks import ANSWER_RULES, rules_block
from ctxlab.strategies.layouts import ranked
from ctxlab.strategies.protocol import Layout
from ctxlab.tasks.dataset import Dataset, Document, Question
from ctxlab.tasks.scoring import mentions
from ctxlab.tasks.task import Corpus, Task

DEFAULT_KS = (1, 2, 4, 8, 16, 32, 50)


def check_ks(ks: Sequence[int] | None, documents: int) -> list[int]:
    """By default, from 1 to 50, or to the size of the corpus."""
    if ks is None:
        ks = [min(k, documents) for k in DEFAULT_KS]
    if not isinstance(ks, Collection) or not len(ks) or not all(k in range(1, documents + 1) for k in ks):
        raise InputError(f"The ks are {ks!r}; with {documents} passages, list whole numbers from 1 to {documents}.")
    return sorted({int(k) for k in ks})


def chunked(dataset: Dataset, chunk_chars: int | None) -> dict[str, list[Document]]:
    """Each document's passages: itself, or its chunks of at most `chunk_chars` characters."""
    if chunk_chars is None:
        return {document.id: [document] for document in dataset.documents}
    if not isinstance(chunk_chars, int) or chunk_chars < 1:
        raise InputError(f"chunk_chars is {chunk_chars!r}. Pass a positive whole number, such as 400.")
    splitter = TextSplitter(chunk_chars)
    return {
        whole.id: [
            replace(whole, id=f"{whole.id}/{n}", text=text) for n, text in enumerate(splitter.chunks(whole.text))
        ]
        for whole in dataset.documents
    }


def evidence_groups(question: Question, dataset_documents: dict[str, list[Document]]) -> list[list[Document]]:
    """Every group is needed, and any passage of a group will do. With no gold named, one that has the answer will."""

    def answering(passages: list[Document]) -> list[Document]:
        return [each for each in passages if any(mentions(each.text, answer) for answer in question.answers)]

    if not question.gold:
        return [answering([passage for passages in dataset_documents.values() for passage in passages])]
    named = [passages for name in question.gold if (passages := dataset_documents[name])]
    files: dict[str, list[Document]] = {}
    for passages in named:  # a gold file stands for several of its chunks
        files.setdefault(passages[0].source or passages[0].id, []).extend(passages)
    groups = list(files.values()) if len(files) >= question.hops else named
    return [answering(group) or group for group in groups]


def probes(
    sweep: Sweep,
    question: Question,
    groups: list[list[Document]],
    corpus: Corpus,
    ks: Sequence[int],
    layout: Layout,
    controls: bool,
    seed: int,
) -> Iterator[Probe]:
    """Where the retriever finds fewer than k, seeded random passages follow, so that every prompt really holds k."""
    found = Task([], corpus).search(question.text, ks[-1])
    others = Random(f"{seed}:{question.id}").sample(corpus.documents, len(corpus.documents))
    passages = [*found, *islice((other for other in others if other not in found), ks[-1] - len(found))]
    gold = {passage.id for group in groups for passage in group}
    for k in ks:
        prompt = sweep.cued(Prompt(layout(question.text, passages[:k])))
        recall = sum(any(passage in passages[:k] for passage in group) for group in groups) / len(groups)
        labels = {"condition": SWEEP, "k": k, "recall": recall, "padding": max(0, k - len(found))}
        evidence = tuple(block.name for block in prompt if block.documents and gold.issuperset(block.documents))
        yield Probe(question, prompt, f"k = {k}", labels, evidence)
    if controls:
        alone = [rules_block(f"Answer the question. {ANSWER_RULES}"), ranked(question.text, [])[-1]]
        best = [next((passage for passage in found if passage in group), group[0]) for group in groups]
        for name, blocks in ((CLOSED_BOOK, alone), (GOLD_ONLY, layout(question.text, best))):
            yield Probe(question, sweep.cued(Prompt(blocks)), name, {"condition": name})
