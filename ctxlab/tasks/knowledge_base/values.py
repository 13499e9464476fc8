"""Draws the value of a fact."""

from random import Random

from ctxlab.tasks.knowledge_base.wording import Fact, read_wording

Value = tuple[str, ...]  # as the article writes it, then the other forms that a right reply could take

_CODE_LETTERS = "CDFGHJLMNPQRTVWXZ"  # no vowels, so no words, and no KB, which begins an article's id


def draw_value(fact: Fact, random: Random, taken: set[str]) -> Value:
    """A value that shares no form with those `taken`, to which it is added. So no wrong fact can score as right."""
    value = _draw(fact, random, taken)
    while not taken.isdisjoint(value):
        value = _draw(fact, random, taken)
    taken.update(value)
    return value


def _draw(fact: Fact, random: Random, taken: set[str]) -> Value:
    wording = read_wording()
    match fact.value:
        case "code":
            letters, digits = "".join(random.sample(_CODE_LETTERS, 2)), random.randrange(100, 1000)
            return (f"{letters}{digits}",)
        case "city":
            return (random.choice(wording.cities),)
        case "person":
            first, last = random.choice(wording.first_names), random.choice(wording.last_names)
            return (f"{first} {last}", last, first)
        case [lowest, highest, form]:
            number = random.randint(lowest, highest)
            while _easy_to_guess(number) or str(number) in taken:
                number += 1  # may pass `highest`, since a narrow range can be used up
            return _number_forms(number, form)
    raise ValueError(f"The fact {fact.label!r} has an unknown kind of value, {fact.value!r}.")


def _easy_to_guess(number: int) -> bool:
    """Round numbers, dozens, fortnights and powers of two are what a model says when it does not know."""
    return number % 5 == 0 or number % 12 == 0 or number % 16 == 0 or number in (14, 18, 28, 99)


def _number_forms(number: int, form: str) -> Value:
    written = form.replace("#", str(number))
    forms = [written, str(number)]
    unit = form.removeprefix("# ").split()[0]
    if len(unit) == 2 and unit.isalpha():
        forms.append(f"{number}{unit}")  # "37kg" is one word, so the bare number would not match it
    return tuple(dict.fromkeys(forms))
