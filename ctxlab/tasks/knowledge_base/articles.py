"""Turns a subject and its facts into a help page."""

from dataclasses import dataclass
from random import Random

from ctxlab.tasks.dataset import Document
from ctxlab.tasks.knowledge_base.values import Value
from ctxlab.tasks.knowledge_base.wording import Link, Topic, fill, read_wording


@dataclass(frozen=True)
class Subject:
    """What one article is about. No other subject has its name, which is why a question has one right answer."""

    id: str
    name: str
    topic: Topic
    values: dict[str, Value]  # by the fact's label; a fact that the article leaves out is absent

    @property
    def phrase(self) -> str:
        return f"the {self.name} {self.topic.noun}"


def write_article(subject: Subject, style: float, link: tuple[Link, Subject] | None = None) -> Document:
    """`style` seeds every choice of words, so two subjects written in one style differ only in name and values."""
    random, topic, wording = Random(style), subject.topic, read_wording()

    def one_of(templates: list[str], **fields: str) -> str:
        phrase = subject.phrase
        return fill(random.choice(templates), random, it=phrase, It=phrase[0].upper() + phrase[1:], **fields)

    statements = [  # each as a sentence and as a row of a table
        (one_of(fact.say, value=value[0]), f"{fact.label}: {value[0]}")
        for fact in topic.facts
        if (value := subject.values.get(fact.label))
    ]
    if link:
        relation, other = link
        statements.append((one_of(relation.say, other=other.phrase), f"{relation.label}: {other.phrase}"))
    random.shuffle(statements)
    sentences, rows = zip(*statements, strict=True)
    steps = [one_of([step]) for step in topic.steps]
    text = one_of(
        wording.layouts,
        intro=one_of(topic.intros),
        prose=" ".join(sentences),
        bullets="\n".join(f"- {sentence}" for sentence in sentences),
        table="\n".join(rows),
        steps=" ".join(f"{step}." for step in steps),
        numbered="\n".join(f"{number}. {step}." for number, step in enumerate(steps, start=1)),
        tip=one_of(topic.tips),
        closing=one_of(wording.closings),
    )
    return Document(subject.id, text, one_of(topic.titles))
