"""Decide whether a reply gives the answer. Replies are saved raw, so any of these can be applied afterwards."""

import string
import unicodedata
from collections import Counter
from collections.abc import Callable

import regex
from bm25s.stopwords import STOPWORDS_EN_PLUS

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Question

# A scorer returns True or False, or "ambiguous" for a reply that offers a wrong answer beside the right one.
Scorer = Callable[[str, Question], bool | str]

ABSTENTION = "I don't know"
_DASHES = str.maketrans("−–⁄", "--/")
_ARTICLES = {"a", "an", "the"}
_FUNCTION_WORDS = {*STOPWORDS_EN_PLUS, "answer", "document", "documents", "according", "based"}
_LONG_FORM_WORDS = 30
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]"
# A word keeps its minus sign, whatever joins the digits of a decimal, a fraction or a range, and the end of C++.
_WORD = regex.compile(
    rf"{_UNSPACED}|(?:(?<![^\s(])-(?=\d))?{_LETTER}+(?:(?<=\d)[.,:/-](?=\d){_LETTER}+)*(?:(?<!\d)[+#]+(?!\w))?",
    regex.V1,
)
_GROUPED_DIGITS = regex.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
# .5 is 0.5, 12.00 is 12, and 5GB is 5 GB.
_NUMBER_SPELLINGS = (
    (regex.compile(r"(?<![^\s($€£])(?=\.\d)"), "0"),
    (regex.compile(r"(?<=(?<![\w.])\d+)\.0+(?![\w.]\w|\w)"), ""),
    (regex.compile(r"(?<=\b\d+)(?=(?:[kmgt]b|[kcm]m|kg|mg|ms|mph|ft|lbs?)\b)"), " "),
)
_INITIALISM = regex.compile(r"\b(?:\p{L}\.){2,}")
_ABSTAINS = regex.compile(
    r"\b(?:don t|do not) know\b|\bunanswerable\b|^unknown$|\bno (?:information|answer|mention)\b"
    r"|\b(?:cannot|can t|could not|couldn t|unable to) (?:be )?(?:answer|find|found|determine|say)"
    r"|\b(?:not|doesn t|don t|isn t) (?:mention|specif|state|provide|say|contain)"
)
_ANSWER = "§"  # stands for the answer's words; never a word itself
_OR = r"(?:or|and)(?: maybe| perhaps| possibly)?"
_OTHER_NUMBER = regex.compile(rf"{_ANSWER} {_OR} \d|\d {_OR} {_ANSWER}")


def words(text: str) -> list[str]:
    """Lower-case words without punctuation. In a script with no spaces, each character is a word."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_DASHES)
    text = _GROUPED_DIGITS.sub(lambda match: match.group().replace(",", ""), text)
    text = _INITIALISM.sub(lambda match: match.group().replace(".", "") + " ", text)
    for pattern, replacement in _NUMBER_SPELLINGS:
        text = pattern.sub(replacement, text)
    found: list[str] = _WORD.findall(text)
    return found


def content_words(text: str) -> set[str]:
    return set(words(text)) - _FUNCTION_WORDS


def mentions(text: str, answer: str) -> bool:
    """Whether `answer` is in `text` as whole words."""
    if not words(answer):  # a symbol, such as % or €
        return bool(answer.strip()) and answer.strip() in text
    if regex.fullmatch(r"[A-Z]", answer.strip()):  # a grade or an option, not the article
        return bool(regex.search(rf"\b{answer.strip()}\b", text))
    return bool(_occurrences(words(text), answer))


def abstains(reply: str) -> bool:
    return bool(_ABSTAINS.search(" ".join(words(reply))))


def word_match(reply: str, question: Question) -> bool | str:
    """The default: an answer appears as whole words, so `417` is in `It is 417.` but not in `4170`."""
    if not question.answerable:
        return abstains(reply)
    said = words(reply)
    polar = {" ".join(words(answer)) for answer in question.answers}
    if polar <= {"yes", "no"}:  # "no" turns up in many replies that do not mean it
        return said[:1] in ([word] for word in polar) and not abstains(reply)
    given = [answer for answer in question.answers if mentions(reply, answer)]
    if not given:
        return False
    for answer in sorted(given, key=len, reverse=True):  # a foil inside the right answer is no second answer
        for place in _occurrences(said, answer):
            said[place] = [_ANSWER] * len(said[place])
    hedges = any(character.isdigit() for character in "".join(given)) and _OTHER_NUMBER.search(" ".join(said))
    hedges = hedges or abstains(" ".join(said).partition(_ANSWER)[0] if _ANSWER in said else "")
    return "ambiguous" if hedges or any(_occurrences(said, foil) for foil in question.foils) else True


def substring_match(reply: str, question: Question) -> bool:
    """The metric of Liu et al. (2023): an answer is a substring of the first line, so `417` is in `4170`."""
    if not question.answerable:
        return abstains(reply)
    line = loosely(reply.strip().partition("\n")[0])
    return any(answer in line for answer in map(loosely, question.answers) if answer)


def loosely(text: str) -> str:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(word for word in bare.split() if word not in _ARTICLES)


def f1(reply: str, question: Question) -> float:
    """Word overlap with the closest answer, which unlike accuracy charges for a wordy reply."""
    said = Counter(_content(words(reply)))
    best = 0.0
    for answer in question.answers:
        wanted = Counter(_content(words(answer)))
        if common := (said & wanted).total():
            best = max(best, 2 * common / (said.total() + wanted.total()))
    return best


def is_scorable(question: Question) -> bool:
    """Whether matching words can tell a right reply from a wrong one. It cannot for a long-form answer."""
    return not question.answerable or any(len(words(answer)) <= _LONG_FORM_WORDS for answer in question.answers)


SCORERS: dict[str, Scorer] = {"words": word_match, "substring": substring_match}


def find_scorer(scorer: str | Scorer) -> Scorer:
    if callable(scorer):
        return scorer
    if scorer not in SCORERS:
        raise InputError(f"Unknown scorer {scorer!r}; use one of {list(SCORERS)}, or a function of reply and question.")
    return SCORERS[scorer]


def scorer_name(scorer: Scorer) -> str:
    built_in = (name for name, function in SCORERS.items() if function is scorer)
    return next(built_in, f"{getattr(scorer, '__name__', 'custom')}()")


def outcome(reply: str, stop: str, question: Question, scorer: Scorer) -> str:
    """`correct`, `ambiguous`, `wrong`, or the reason that the reply is not a full answer."""
    if stop in ("refusal", "malformed", "step_cap", "does_not_fit", "error"):
        return "refused" if stop == "refusal" else stop
    if scorer in SCORERS.values() and not is_scorable(question):
        return "not_scorable"
    verdict = scorer(reply, question)
    if verdict == "ambiguous":
        return "ambiguous"
    if isinstance(verdict, str) or verdict not in (True, False):
        raise InputError(f'The scorer returned {verdict!r}; it must return True, False or "ambiguous".')
    return "correct" if verdict else "cut_off" if stop == "cut_off" else "wrong"


def _content(found: list[str]) -> list[str]:
    return [word for word in found if word not in _ARTICLES]


def _occurrences(said: list[str], answer: str) -> list[slice]:
    wanted = words(answer)
    while len(wanted) > 1 and wanted[0] in _ARTICLES:  # only a leading one: in "plan A" the letter is the answer
        wanted = wanted[1:]
    places = (slice(start, start + len(wanted)) for start in range(len(said)))
    return [place for place in places if wanted and said[place] == wanted]
