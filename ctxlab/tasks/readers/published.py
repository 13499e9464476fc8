"""Recognises a published data set by its fields."""

from ctxlab.tasks.dataset import Dataset
from ctxlab.tasks.readers.lost_in_the_middle import read_key_value, read_qa
from ctxlab.tasks.readers.multi_hop import read_hotpotqa, read_musique
from ctxlab.tasks.readers.records import Record
from ctxlab.tasks.readers.squad import read_squad
from ctxlab.tasks.readers.wixqa import read_wixqa


def read_published(name: str, records: list[Record]) -> Dataset | None:
    # Any record will do, so that a faulty first one is reported rather than read as some other format.
    for sample in records:
        match sample.fields:
            case {"ordered_kv_records": _}:
                return read_key_value(name, records)
            case {"ctxs": _}:
                return read_qa(name, records)
            case {"data": [{"paragraphs": _}, *_]}:
                return read_squad(name, [article for record in records for article in record.children("data")])
            case {"paragraphs": [{"qas": _}, *_]}:
                return read_squad(name, records)
            case {"paragraphs": [{"paragraph_text": _}, *_]}:
                return read_musique(name, records)
            case {"context": [[_, list()], *_] | {"sentences": _}} | {"context": [], "supporting_facts": _}:
                return read_hotpotqa(name, records)
            case {"article_ids": _, "contexts": _}:
                return read_wixqa(name, records)
    return None
