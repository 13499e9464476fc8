import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxlab.core import InputError
from ctxlab.tasks.conversations import age_bands, generate_conversation
from ctxlab.tasks.scoring import words


def texts(conversation):
    return ["\n".join([message, *(block.text for block in message.tool_use)]) for message in conversation.messages]


@given(st.integers(4, 120), st.integers(0, 99))
def test_each_value_is_said_once_and_before_its_only_probe(turns, seed):
    conversation = generate_conversation(turns, 3, seed)
    said = [words(text) for text in texts(conversation)]
    assert len(said) == turns and len(conversation.facts) == conversation.kinds.count("probe") > 0
    for fact in conversation.facts:
        assert [turn for turn, text in enumerate(said, 1) if fact.value in text] == [fact.planted]
        assert conversation.messages[fact.probed - 1] == f"What is the {fact.subject}?"
        assert fact.planted < fact.probed
        assert fact.in_log == (fact.value not in conversation.messages[fact.planted - 1])
        if fact.stale:
            (stated,) = (turn for turn, text in enumerate(said, 1) if fact.stale in text)
            assert stated < fact.planted


def test_the_default_length_has_every_age_and_kind():
    conversation = generate_conversation(40)
    assert age_bands(40) == [range(1, 4), range(4, 8), range(8, 16), range(16, 40)]
    assert [sum(f.probed - f.planted in band for f in conversation.facts) for band in age_bands(40)] == [3] * 4
    assert set(conversation.kinds) == {"fact", "correction", "log", "log with a fact", "probe"}


def test_a_long_conversation_repeats_no_depot_and_its_noise_holds_no_value():
    conversation = generate_conversation(2000)
    assert len({fact.depot for fact in conversation.facts}) == len(conversation.facts) == 600
    noise = [text for text, kind in zip(texts(conversation), conversation.kinds, strict=True) if kind == "log"]
    assert not re.search(r"\d{4}", " ".join(noise))


def test_the_seed_decides_everything():
    assert texts(generate_conversation(20, seed=1)) == texts(generate_conversation(20, seed=1))
    assert texts(generate_conversation(20, seed=1)) != texts(generate_conversation(20, seed=2))
    with pytest.raises(InputError, match="at least 4"):
        generate_conversation(3)
