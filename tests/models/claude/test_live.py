"""Paid calls to Anthropic, made only when CTXLAB_LIVE_API_KEY and CTXLAB_LIVE_MODEL are both set."""

import os
import uuid

import anthropic
import pytest

from ctxlab.core import Block, Prompt, Tool
from ctxlab.models.claude.model import Claude

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CTXLAB_LIVE_API_KEY") and os.environ.get("CTXLAB_LIVE_MODEL")),
    reason="costs money; set CTXLAB_LIVE_API_KEY and CTXLAB_LIVE_MODEL to run it",
)


@pytest.fixture
def live():
    with anthropic.Anthropic(api_key=os.environ["CTXLAB_LIVE_API_KEY"], base_url="https://api.anthropic.com") as client:
        yield Claude(os.environ["CTXLAB_LIVE_MODEL"], client, max_tokens=2_000).salted(uuid.uuid4().hex[:8])


def test_a_prefix_is_written_then_read(live):
    notes = "\n".join(f"Locker {number} has code {1000 + 7 * number}." for number in range(700))  # above any minimum
    prompt = Prompt([Block("notes", notes, "system", "1h"), Block("question", "What is the code of locker 100?")])
    cold, warm = live.generate(prompt), live.generate(prompt)
    assert "1700" in cold.text
    assert cold.usage.cache_read == 0
    assert cold.usage.cache_write == cold.usage.cache_write_1h > 4_096
    assert warm.usage.cache_read == cold.usage.cache_write, "hits are not guaranteed, so run this again before worrying"
    assert live.count_tokens(prompt) == pytest.approx(cold.usage.prompt, rel=0.02)


def test_a_tool_round_trip_replays_whatever_the_model_wrote(live):
    tool = Tool("get_shed_code", "Gives the shed's code.", {"type": "object", "properties": {}})
    prompt = Prompt([Block("question", "Use the tool to find my shed's code.")], tools=[tool])
    reply = live.generate(prompt)
    assert reply.stop == "tool_use"
    results = [Block("result", "5821", result_of=call.id) for call in reply.tool_calls]
    assert "5821" in live.generate(prompt.extended([*reply.blocks, *results])).text
