"""The prompts of a position sweep: the protocol of Liu et al. (2023), "Lost in the Middle", arXiv:2307.03172.

It departs from the paper in its wording, in shuffling the distractors, and in drawing them from the file's other
passages when the file brings none, so its scores are not comparable with the paper's.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctxlab.core import Block, InputError, Prompt
from ctxlab.experiments.sweep import CLOSED_BOOK, GOLD_ONLY, SWEEP
from ctxlab.strategies.blocks import document_text
from ctxlab.tasks.dataset import Dataset, Document, Question
from ctxlab.tasks.distractors import Passages, shuffled
from ctxlab.tasks.scoring import mentions

_RULES = "Answer the question from the documents. Reply with the answer alone, in a few words."
_CLOSED_BOOK_RULES = "Answer the question. Reply with the answer alone, in a few words."
_KEY_VALUE_RULES = "Look the key up in the JSON object. Reply with its value alone."


@dataclass(frozen=True)
class Variant:
    question: Question
    condition: str
    position: int | None
    prompt: Prompt


def slot_name(slot: int) -> str:
    return f"slot {slot}"


def check_positions(docs: int, positions: Sequence[int] | None) -> list[int]:
    """By default, five positions spread evenly from the first slot to the last."""
    if docs < 2:
        raise InputError(f"docs is {docs}; a position sweep needs at least 2 documents in the prompt.")
    if positions is None:
        positions = [int(step * (docs - 1) / 4 + 0.5) for step in range(5)]
    if not len(positions) or not all(position in range(docs) for position in positions):
        raise InputError(f"The positions are {list(positions)}; with {docs} documents, choose from 0 to {docs - 1}.")
    return sorted({int(position) for position in positions})


def plan(
    dataset: Dataset, docs: int, positions: Sequence[int], questions: int | None, controls: bool, seed: int
) -> tuple[list[list[Variant]], list[str]]:
    """Each question's variants, and notes on what was left out. Only the gold passage moves between variants."""
    if len(dataset.documents) < docs:
        raise InputError(
            f"{dataset.name} has {len(dataset.documents)} documents, not {docs}. Lower docs, or add a corpus."
        )
    passages = Passages(dataset)
    groups: list[list[Variant]] = []
    no_gold = too_few = 0
    for question in shuffled(dataset, questions, seed):
        if len(groups) == questions:
            break
        if (gold := passages.gold(question)) is None:
            no_gold += 1
        elif len(others := passages.distractors(question, gold, docs - 1, seed)) < docs - 1:
            too_few += 1
        else:
            # The first answer's log-probability is measured, so it should be the one that the passage gives.
            answers = sorted(question.answers, key=lambda answer: not mentions(gold.text, answer))
            if not mentions(gold.text, question.answers[0]):
                question = replace(question, answers=tuple(answers))
            arms: list[tuple[str, int | None, list[Document]]]
            arms = [(SWEEP, at, [*others[:at], gold, *others[at:]]) for at in positions]
            arms += [(CLOSED_BOOK, None, []), (GOLD_ONLY, None, [gold])] if controls else []
            build = _key_value_prompt if dataset.key_value else _passage_prompt
            groups.append([Variant(question, name, at, build(question.text, shown)) for name, at, shown in arms])

    reasons = {
        "have no single passage that holds their answer": no_gold,
        f"have fewer than {docs - 1} distractors that lack their answer": too_few,
    }
    notes = [f"Left out: {count} questions that {reason}." for reason, count in reasons.items() if count]
    if not groups:
        raise InputError(
            " ".join(
                [
                    f"No question in {dataset.name} can be used.",
                    *notes,
                    "Give questions whose answers are in the documents, or lower docs.",
                ]
            )
        )
    if questions and len(groups) < questions:
        notes.append(f"{questions} questions were asked for, but only {len(groups)} can be used.")
    return groups, notes


def _passage_prompt(question: str, documents: Sequence[Document]) -> Prompt:
    rules = Block("rules", _RULES if documents else _CLOSED_BOOK_RULES, role="system")
    slots = [Block(slot_name(slot), document_text(d), documents=(d.id,)) for slot, d in enumerate(documents)]
    return Prompt([rules, *slots, Block("question", question)])


def _key_value_prompt(key: str, pairs: Sequence[Document]) -> Prompt:
    lines = [json.dumps({pair.title: pair.text}, ensure_ascii=False)[1:-1] for pair in pairs]
    slots = [
        Block(
            slot_name(slot),
            ("" if slot else "{") + line + ("," if slot < len(lines) - 1 else "}"),
            documents=(pair.id,),
        )
        for slot, (line, pair) in enumerate(zip(lines, pairs, strict=True))
    ]
    question = Block("question", f"What is the value of the key {json.dumps(key, ensure_ascii=False)}?")
    return Prompt([Block("rules", _KEY_VALUE_RULES, role="system"), *slots, question])
