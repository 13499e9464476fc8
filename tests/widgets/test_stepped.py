import numpy as np
import pytest

from ctxlab.widgets import stepped
from tests.support.tiny import tiny_local
from tests.widgets.prompts import shed


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "qwen3_next"])
def test_steps_change_neither_the_readings_nor_the_usage(family, monkeypatch):
    monkeypatch.setattr(stepped, "STEP_TOKENS", 32)
    prompts, reported = [shed(20), shed(40)], []
    model = stepped.Stepped(tiny_local(family), lambda done, total: reported.append(done / total))
    found, expected = (
        m.read(prompts, answer="5821", query="question", max_tokens=3) for m in (model, tiny_local(family))
    )
    for mine, whole in zip(found, expected, strict=True):
        assert (mine.reply.text, mine.reply.usage) == (whole.reply.text, whole.reply.usage)
        assert mine.logprob == pytest.approx(whole.logprob, abs=1e-3)
        np.testing.assert_allclose(mine.attention.weights, whole.attention.weights, atol=1e-5)
    assert reported == sorted(reported) and reported[-1] < 1
    assert (len(reported) > len(prompts)) == (model.why_no_reuse is None)
