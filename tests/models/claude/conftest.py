import pytest

from ctxlab.models.claude.model import Claude
from tests.support.fake_anthropic import FakeAnthropic


@pytest.fixture
def server():
    with FakeAnthropic(window=5_000, cache_minimum=100) as server:
        yield server


@pytest.fixture
def claude(server):
    return Claude("claude-sonnet-5-5", server.client())
