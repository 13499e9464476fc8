import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

# No test may reach the hosted service or see a real key. The opt-in live test has variables of its own.
for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
    del os.environ[name]
os.environ.update(ANTHROPIC_API_KEY="dummy-key", ANTHROPIC_BASE_URL="http://127.0.0.1:9")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("CTXLAB_DATA_DIR"):
        pytest.skip("CTXLAB_DATA_DIR is unset, so the public data sets are not at hand")
    return Path(os.environ["CTXLAB_DATA_DIR"])
