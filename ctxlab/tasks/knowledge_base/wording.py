"""Reads the templates in data/wording, whose notation data/README.md describes."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from string import Template
from typing import Any

import yaml

from ctxlab.core.shipped import shipped


@dataclass(frozen=True)
class Fact:
    label: str
    value: str | list[Any]  # "code", "city", "person", or [lowest, highest, "# unit"]
    say: list[str]
    ask: str
    reword: str  # the same question in words that the article does not use


@dataclass(frozen=True)
class Link:
    label: str
    say: list[str]
    bridge: str  # describes the linked subject without naming it


@dataclass(frozen=True)
class Topic:
    noun: str
    titles: list[str]
    intros: list[str]
    steps: list[str]
    tips: list[str]
    facts: list[Fact]


@dataclass(frozen=True)
class TopicPair:
    """Each article on the main topic names the subject of one on the linked topic, as a printer names its paper."""

    main: Topic
    linked: Topic
    link: Link


@dataclass(frozen=True)
class Wording:
    pairs: list[TopicPair]
    layouts: list[str]
    closings: list[str]
    names: list[str]
    cities: list[str]
    first_names: list[str]
    last_names: list[str]


@cache
def read_wording() -> Wording:
    folder = shipped("data") / "wording"
    common = _read(folder / "common.yaml")
    starts, endings = common["name_starts"].split(), common["name_endings"].split()
    return Wording(
        pairs=[_read_pair(path) for path in sorted(folder.glob("topics/*.yaml"))],
        layouts=common["layouts"],
        closings=common["closings"],
        names=sorted({start + ending for start in starts for ending in endings}),
        cities=common["cities"].split(),
        first_names=common["first_names"].split(),
        last_names=common["last_names"].split(),
    )


def fill(template: str, random: Random, **fields: str) -> str:
    """Pick one side of each `(this|that)`, and put in each `$field`."""
    chosen = re.sub(r"\(([^()]*\|[^()]*)\)", lambda match: random.choice(match[1].split("|")), template)
    return Template(chosen).substitute(fields)


def _read_pair(path: Path) -> TopicPair:
    saved = _read(path)
    link = Link(**saved["main"].pop("link"))
    main, linked = (
        Topic(**{**topic, "facts": [Fact(**fact) for fact in topic["facts"]]})
        for topic in (saved["main"], saved["linked"])
    )
    return TopicPair(main, linked, link)


def _read(path: Path) -> Any:
    return yaml.safe_load(path.read_text(encoding="utf-8"))
