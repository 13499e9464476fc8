"""Whether a reply asserts an answer that it names, denies it, or offers it as one of several."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from ctxlab.tasks.scoring.abstention import declines
from ctxlab.tasks.scoring.phrases import Phrase
from ctxlab.tasks.scoring.tokens import JOINT
from ctxlab.tasks.scoring.units import UNITS

Stance = Literal["asserted", "hedged", "denied"]
Label = TypeVar("Label", bound=Hashable)

MARK = "§"  # stands for the words of an answer; never a token itself
_REACH = 10  # tokens on either side of an answer that can change its stance
_PREPOSITION = r"(?:in|on|at|by|from|to|of|for|with|between) "
_LINK = rf"(?:{_PREPOSITION})?(?:the |an? |option )?"
_NUMBER = r"-?\d[\d./]*"
_UNIT = rf"(?:{'|'.join(UNITS)})\b"
_ENDS = r"(?= [.,]|$)"
_MAYBE = r"(?:maybe|perhaps|possibly) "

_DENIED_BEFORE = re.compile(
    r"\b(?:(?:not|never|no longer)(?: be| been| yet)?(?: (?!only|merely|simply)\w+ly)?|neither|nor"
    r"|rather than|instead of|as opposed to|not (?:think|believe)(?: that)?(?: it| the answer) (?:is|was)"
    rf"|except|(?<!none )other than|unlike) {_LINK}$|\b(?:non|un) (?:- )?$"
)
_DENIED_BY_VERB = re.compile(rf"\b(?:not|never) (?:be |been )?(?!only|just|until|up|\w+ly)\w+ {_PREPOSITION}(?:the )?$")
_DENIED_AFTER = re.compile(
    rf" (?:is|was|would be) (?:wrong|incorrect|not (?:it|right|correct|the (?:\w+ )?answer))(?:{_ENDS}| because| so)"
)
_NEGATIVE_QUESTION = re.compile(r"\b(?:not|never|no|except)\b|n['’]t")
_ASKS_WHAT_NOT = re.compile(rf"(?:\bnot|\bnever|n['’]t) (?:be |been )?{_LINK}wh(?:at|ich|om)\b")
_NOT_BEFORE = re.compile(rf"\b(?:not|never) (?:be |been )?{_LINK}$")
_NOT_A_COUNT = re.compile(r"\b(?:no|the|this|that|which|any) $")
_QUALIFIER = (
    r"(?:more|less|fewer|so|later|earlier|above|below|over|under|before|after|not|similar|else|up|(?:an)?other"
    r"|higher|lower|greater|better|newer|older|longer|shorter|larger|smaller)\b"
)
_OR_AFTER = re.compile(
    rf" (?:[.,] )?or (?:{_MAYBE}|(?<![.,] or )(?!{_QUALIFIER})(?:[^\s.,]+ ){{0,3}}[^\s.,]+{_ENDS})"
    rf"| , {_MAYBE}[^\s.,]+{_ENDS}|(?: , [^\s.,]+(?: [^\s.,]+)?)+(?: ,)? or | and , or "
)
_OR_BEFORE = re.compile(rf"[^.,] (?:, )?or (?:{_MAYBE})?{_LINK}$")
_EITHER = re.compile(rf"\beither {_LINK}$")
_OR_SYNONYM = re.compile(rf"{MARK} (?:, )?or {_LINK}{MARK}")
_RANGE_BEFORE, _RANGE_AFTER = re.compile(rf"(?:^| ){_NUMBER} to $"), re.compile(rf" to {_NUMBER}(?: |$)")
_FROM = re.compile(rf"\bfrom (?:{_NUMBER} to )?$")
_NUMBER_AFTER = re.compile(rf"(?: {MARK}| ,)*(?: ,)? (?P<link>or|and|,) (?:{_MAYBE})?{_NUMBER}(?P<rest> .*|$)")
_NUMBER_BEFORE = re.compile(rf"(?P<rest>^|.* ){_NUMBER} (?P<unit>{_UNIT} )?(?:, )?(?P<link>or|and|,) (?:{_MAYBE})?$")


@dataclass
class Mention(Generic[Label]):
    """One place where a reply names a known answer."""

    label: Label
    words: list[str]
    stance: Stance
    before: str  # the tokens on either side, each with a space towards the answer
    after: str


class Reading(Generic[Label]):
    """A reply in which each known answer is replaced by a mark. Longer answers go first: York is not in New York."""

    def __init__(self, said: Sequence[str], known: Iterable[tuple[Phrase, Label]], question: str = "") -> None:
        self._question = question.casefold()
        marked, found = list(said), {}
        for wanted, label in sorted(known, key=lambda pair: -len(pair[0].words)):
            for place in list(wanted.places(marked)):
                marked[place] = [MARK] + [MARK * 2] * (place.stop - place.start - 1)
                found[place.start] = (wanted, label)
        self._said = [token for token in marked if token != MARK * 2]
        marks = (at for at, token in enumerate(self._said) if token == MARK)
        self._found = [(at, *found[start]) for at, start in zip(marks, sorted(found), strict=True)]

    def declines(self) -> bool:
        return declines(" ".join(self._said))

    def mentions(self, *, synonyms: bool) -> Iterator[Mention[Label]]:
        """Those that the reply does not deny, in turn. With `synonyms`, one known answer "or" another is no hedge."""
        for at, wanted, label in self._found:
            before = "".join(f"{token} " for token in self._said[max(0, at - _REACH) : at])
            after = "".join(f" {token}" for token in self._said[at + 1 : at + 1 + _REACH])
            if (stance := self._stance(before, after, wanted.words, synonyms)) != "denied":
                yield Mention(label, wanted.words, stance, before, after)

    def _stance(self, before: str, after: str, words: list[str], synonyms: bool) -> Stance:
        if not before and after in ("", " ."):
            return "asserted"
        numeric = words[0].lstrip("-")[:1].isdigit()
        if self._denied(before, after, words, numeric):
            return "denied"
        if _OR_SYNONYM.search(f"{before[-12:]}{MARK}{after[:12]}"):
            return "asserted" if synonyms else "hedged"
        hedged = _among_numbers(before, after, words) if numeric else _among_alternatives(before, after)
        return "hedged" if hedged else "asserted"

    def _denied(self, before: str, after: str, words: list[str], numeric: bool) -> bool:
        if _NOT_BEFORE.search(before) and _ASKS_WHAT_NOT.search(self._question):  # "Whales are not what?"
            return False
        if _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after):
            return True
        if _DENIED_BY_VERB.search(before) or (not numeric and re.search(r"\bno $", before)):
            return not _NEGATIVE_QUESTION.search(self._question)
        if numeric:
            in_range = _RANGE_BEFORE.search(before) or (words[-1][-1].isdigit() and _RANGE_AFTER.match(after))
            pronoun = words == ["1"] and _NOT_A_COUNT.search(before)
            speed = words[-1] in ("kilometer", "mile") and after.startswith(" per hour")
            return bool(pronoun or speed or (in_range and not _FROM.search(before)))
        # The loser of a comparison that the question set.
        return before.endswith((" than ", " than the ")) and " or " in self._question and words[-1] in self._question


def _among_alternatives(before: str, after: str) -> bool:
    after = after.replace(f" {JOINT} ", JOINT)
    ends = after[:2] in ("", " .", " ,")
    return bool(_OR_AFTER.match(after) or (ends and _OR_BEFORE.search(before)) or _EITHER.search(before))


def _among_numbers(before: str, after: str, words: list[str]) -> bool:
    """Whether another number of the same sort stands beside it. 5 km or 3 miles is one answer."""
    unit = words[-1] if words[-1] in UNITS else None
    if other := _NUMBER_AFTER.match(after):
        following = (other["rest"].split() or ["."])[0]
        if other["rest"].split()[1:2] == ["per"]:  # another rate, such as the price for a year
            return False
        alike = following in (".", ",", "and", "or", unit)
        if alike and (other["link"] != "," or not _in_prose(before, other)):
            return True
        if other["link"] == "or" and not (unit and following in UNITS):
            return True
    if (other := _NUMBER_BEFORE.match(before)) and (other["unit"] or "").strip() in ("", unit):
        return other["link"] == "or" or (after[:2] in ("", " .", " ,") and not _in_prose(other["rest"], other))
    return False


def _in_prose(before: str, other: re.Match[str]) -> bool:
    """Whether a comma between two numbers may be a mere pause, as in "In 1990, 417"."""
    return other["link"] == "," and bool(re.search(r"[a-z] $", before)) and not re.search(r"\b(?:is|are) $", before)
