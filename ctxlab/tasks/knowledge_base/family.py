"""Four articles that belong together, and twelve questions about them.

Two siblings share a topic but no values, and each leaves out a fact that the other states. Each sibling links to one
of two twins, which are the same word for word except for their name and one fact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random
from string import Template

from ctxlab.tasks.dataset import Document, Question
from ctxlab.tasks.knowledge_base.articles import Subject, write_article
from ctxlab.tasks.knowledge_base.values import draw_value
from ctxlab.tasks.knowledge_base.wording import Fact, TopicPair

FAMILY_SIZE = 4


@dataclass(frozen=True)
class Family:
    documents: list[Document]
    questions: list[Question]  # with no ids yet


def make_family(pair: TopicPair, ids: Sequence[str], names: Sequence[str], random: Random, taken: set[str]) -> Family:
    """`taken` holds the values that other families have used, and gains this one's."""

    def subject(index: int, facts: list[Fact]) -> Subject:
        values = {fact.label: draw_value(fact, random, taken) for fact in facts}
        return Subject(ids[index], names[index], pair.main if index < 2 else pair.linked, values)

    left_out = random.sample(pair.main.facts, 2)
    siblings = [subject(index, [fact for fact in pair.main.facts if fact != left_out[index]]) for index in (0, 1)]
    differing = random.choice(pair.linked.facts)
    original, changes = subject(2, pair.linked.facts), subject(3, [differing])
    twins = [original, replace(changes, values=original.values | changes.values)]

    twin_style = random.random()
    documents = [write_article(twin, twin_style) for twin in twins]
    questions = []
    for index, other in ((0, 1), (1, 0)):
        sibling, twin = siblings[index], twins[index]
        documents.append(write_article(sibling, random.random(), (pair.link, twin)))
        # A twin is asked only about the fact that sets it apart, since either twin would answer for the rest.
        stated = [(fact, sibling, siblings[other]) for fact in pair.main.facts if fact.label in sibling.values]
        stated.append((differing, twin, twins[other]))
        random.shuffle(stated)
        for kind, (fact, asked, rival) in zip(cycle(["single-hop", "paraphrased"]), stated):
            questions.append(_direct(kind, fact, asked, rival))
        bridge = Template(pair.link.bridge).substitute(it=sibling.phrase)
        questions += [
            replace(
                _direct("two-hop", differing, twin, twins[other]),
                text=Template(differing.ask).substitute(it=bridge),
                gold=(sibling.id, twin.id),
                hops=2,
            ),
            Question(
                "", Template(left_out[index].ask).substitute(it=sibling.phrase), answerable=False, kind="unanswerable"
            ),
        ]
    return Family(documents, questions)


def _direct(kind: str, fact: Fact, subject: Subject, rival: Subject) -> Question:
    template = fact.reword if kind == "paraphrased" else fact.ask
    text = Template(template).substitute(it=subject.phrase, name=subject.name)
    foils = rival.values.get(fact.label, ())
    return Question("", text, subject.values[fact.label], (subject.id,), foils=foils, kind=kind)
