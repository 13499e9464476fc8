"""The two tasks of Liu et al. 2023, "Lost in the Middle" (arXiv:2307.03172)."""

from ctxlab.tasks.dataset import Dataset, Question
from ctxlab.tasks.readers.passages import Passages
from ctxlab.tasks.readers.records import Record


def read_qa(name: str, records: list[Record]) -> Dataset:
    passages, questions = Passages(), []
    for number, record in enumerate(records, start=1):
        is_gold: dict[str, bool] = {}
        for context in record.children("ctxs"):
            id = passages.add(context.text("title", ""), context.text("text"))
            is_gold[id] = context.flag("isgold", False) or is_gold.get(id, False)
        gold = tuple(id for id in is_gold if is_gold[id])
        candidates = tuple(is_gold) if len(is_gold) > len(gold) else ()
        questions.append(
            Question(f"q{number}", record.text("question"), record.texts("answers"), gold, candidates=candidates)
        )
    return Dataset(name, tuple(questions), passages.documents())


def read_key_value(name: str, records: list[Record]) -> Dataset:
    passages, questions = Passages(), []
    for number, record in enumerate(records, start=1):
        key, value = record.text("key"), record.text("value")
        pairs = record.pairs("ordered_kv_records", str, "a list of [key, value] pairs")
        if [pair for pair in pairs if pair[0] == key] != [[key, value]]:
            raise record.error(
                f"'ordered_kv_records' should hold the key {key!r} once, with the value {value!r}. "
                "Correct the record or remove it."
            )
        candidates = tuple(dict.fromkeys(passages.add(*pair) for pair in pairs))
        questions.append(Question(f"q{number}", key, (value,), (passages.add(key, value),), candidates=candidates))
    return Dataset(name, tuple(questions), passages.documents(), key_value=True)
