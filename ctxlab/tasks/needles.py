"""Facts to hide in a haystack, generated from the templates in data/needles.yaml."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from random import Random
from string import Template
from typing import Any

import yaml

from ctxlab.core import InputError
from ctxlab.core.shipped import shipped
from ctxlab.tasks.dataset import Question

# A kind of needle -> what is planted for it. The first two ask about the very same sentence.
KINDS = {"literal": "fact", "paraphrased": "fact", "several-keys": "keys", "two-hop": "chain"}
_RIVALS = {"fact": 0, "keys": 3, "chain": 2}


@dataclass(frozen=True)
class Item:
    """`needle` holds the answer. The other sentences each come with a depth, which they keep in every haystack."""

    questions: tuple[Question, ...]  # one for each kind
    needle: str
    links: tuple[tuple[str, float], ...]  # needed too, to reach the needle
    rivals: tuple[tuple[str, float], ...]  # the same fact about other keys, always planted
    near_misses: tuple[tuple[str, float], ...]


def item_sets(kinds: Sequence[str], items: int, together: int, taken: Collection[str], seed: int) -> list[list[Item]]:
    """`items` of each kind, in sets that can share a haystack: no two items of a set have the same topic or owner.

    Answers avoid the lower-case words in `taken` where they can. More items begin with the same ones.
    """
    if not kinds or not set(kinds) <= set(KINDS):
        raise InputError(f"The needles are {list(kinds)}; choose among {', '.join(KINDS)}.")
    plantings = [planting for planting in _RIVALS if planting in {KINDS[kind] for kind in kinds}]
    topics, owners, names = (
        Random(f"{seed}:{part}").sample(_wording()[part], len(_wording()[part]))
        for part in ("topics", "owners", "names")
    )
    most = len(topics) // len(plantings)
    if not isinstance(items, Integral) or items < 1 or together not in range(1, most + 1):
        raise InputError(
            f"items is {items} and together is {together}; give at least 1 item, and for these needles from 1 to "
            f"{most} together."
        )

    def item(number: int, planting: str) -> Item:
        at = number + most * plantings.index(planting)
        asked = [kind for kind in KINDS if kind in kinds and KINDS[kind] == planting]
        people = (*owners[at % len(owners)], names[at % len(names)])
        return _item(f"{planting}-{number}", asked, topics[at % len(topics)], people, taken, seed)

    return [
        [item(number, planting) for planting in plantings for number in range(first, min(first + together, items))]
        for first in range(0, items, together)
    ]


def _item(
    id: str, kinds: list[str], topic: dict[str, Any], people: tuple[str, ...], taken: Collection[str], seed: int
) -> Item:
    rng, planting, (owner, synonym, name) = Random(f"{seed}:{id}"), KINDS[kinds[0]], people
    values = sorted(rng.sample(topic["values"], len(topic["values"])), key=lambda value: value.lower() in taken)
    answer, unused = values[0], iter(values[1:])
    *other_names, last_name = rng.sample([other for other in _wording()["names"] if other != name], 4)
    other_owner = rng.choice([other for other, _ in _wording()["owners"] if other != owner])
    subject, stranger = (f"the {owner}", f"the {other_owner}") if planting == "fact" else (name, last_name)

    def say(template: str, who: str, value: str = "") -> str:
        text = Template(topic[template]).substitute(who=who, value=value)
        return text[0].upper() + text[1:]

    def scattered(sentences: list[str]) -> tuple[tuple[str, float], ...]:
        return tuple((sentence, rng.random()) for sentence in sentences)

    texts = {
        "literal": say("ask", subject),
        "paraphrased": say("reword", f"the {synonym}"),
        "several-keys": say("ask", subject),
        "two-hop": say("ask", f"the {owner}"),
    }
    foils, hops = tuple(values[1 : _RIVALS[planting] + 3]), 2 if planting == "chain" else 1
    return Item(
        tuple(Question(id, texts[kind], (answer,), foils=foils, kind=kind, hops=hops) for kind in kinds),
        say("fact", subject, answer),
        scattered([f"The {owner} is called {name}."] if planting == "chain" else []),
        scattered([say("fact", other, next(unused)) for other in other_names[: _RIVALS[planting]]]),
        scattered([say("near", subject, next(unused)), say("fact", stranger, next(unused))]),
    )


@cache
def _wording() -> dict[str, Any]:
    return dict(yaml.safe_load((shipped("data") / "needles.yaml").read_bytes()))
