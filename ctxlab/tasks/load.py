"""The one way in for questions and documents."""

from os import PathLike
from pathlib import Path

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Dataset
from ctxlab.tasks.readers import lost_in_the_middle
from ctxlab.tasks.readers.records import read_json


def load(data: str | PathLike[str] | Dataset | None = None) -> Dataset:
    if data is None:
        from ctxlab.tasks.knowledge_base import builtin

        return builtin()
    if isinstance(data, Dataset):
        return data
    path = Path(data).expanduser()
    records = read_json(path)
    if not records:
        raise InputError(f"{path.name} is empty. Check that it is the right file.")
    if "ordered_kv_records" in records[0].fields:
        return lost_in_the_middle.read_key_value(path.name, records)
    return lost_in_the_middle.read_qa(path.name, records)
