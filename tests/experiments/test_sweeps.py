"""What the position, rot and dilution sweeps share: batches on a local model, and a budget on Claude."""

import pandas as pd
import pytest

import ctxlab as cl
from ctxlab.core import InputError
from tests.support.fake_anthropic import FakeAnthropic
from tests.support.sheds import read_code, sheds
from tests.support.tiny import tiny_local

pytestmark = pytest.mark.usefixtures("no_figures")
FILLER = [cl.Document("log", " ".join(f"Barge b{n}x left berth {n % 7}." for n in range(300)))]
NEEDLES = {"lengths": (350, 450), "depths": (0, 1), "needles": "literal", "items": 2}
SWEEPS = {
    "position": lambda model, **on: cl.position(model, sheds(), docs=3, questions=4, progress=False, **on),
    "rot": lambda model, **on: cl.rot(model, FILLER, **{**NEEDLES, **on}, progress=False),
    "dilution": lambda model, **on: cl.dilution(model, sheds(), ks=(1, 3), questions=3, progress=False, **on),
}


def watched(monkeypatch, interrupt_at=None):
    """A tiny model, and the prompts of each call to its `read`."""
    model, batches = tiny_local(), []
    read = model.read

    def spy(prompts, **settings):
        if len(batches) == interrupt_at:
            raise KeyboardInterrupt
        batches.append(prompts)
        return read(prompts, **settings)

    monkeypatch.setattr(model, "read", spy)
    return model, batches


@pytest.mark.parametrize("name", SWEEPS)
def test_batches_span_questions_and_change_no_result(name, monkeypatch):
    model, batches = watched(monkeypatch)
    together = SWEEPS[name](model, max_tokens=3)
    assert len({prompt["question"].text for prompt in batches[0]}) > 1
    assert max(map(len, batches)) >= 6
    alone = SWEEPS[name](tiny_local(), max_tokens=3, concurrency=1)
    pd.testing.assert_frame_equal(together.trials, alone.trials, atol=1e-4)


@pytest.mark.parametrize(("characters", "widths"), [(10, [64, 6]), (30, [16, 16, 16, 16, 6])])
def test_only_short_prompts_go_in_wide_batches(characters, widths, monkeypatch):
    model, batches = watched(monkeypatch)
    monkeypatch.setattr("ctxlab.runs.lockstep._SHORT_CHARACTERS", 20)  # the tiny model's window is short too
    cases = [
        cl.Case(cl.Question(str(n), "Why?", ("yes",)), cl.Prompt([cl.Block("question", f"{n:<{characters}}?")]))
        for n in range(70)
    ]
    cl.evaluate(model, cases, max_tokens=1, progress=False)
    assert list(map(len, batches)) == widths


def test_an_interrupt_loses_one_batch_and_the_resumed_run_equals_a_whole_one(monkeypatch, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        SWEEPS["position"](watched(monkeypatch, interrupt_at=1)[0], max_tokens=2, out=tmp_path)
    assert "unfinished: 4 of its 20" in repr(cl.load_run(tmp_path))  # the controls, which go first
    model, batches = watched(monkeypatch)
    resumed = SWEEPS["position"](model, max_tokens=2, out=tmp_path)
    assert [len(batch) for batch in batches] == [16]
    whole = SWEEPS["position"](model, max_tokens=2)
    pd.testing.assert_frame_equal(resumed.summary, whole.summary, atol=1e-4)
    assert list(resumed.trials["cache_read"]) == list(whole.trials["cache_read"])


@pytest.fixture
def server():
    with FakeAnthropic(lambda body: read_code(str(body)) if "of shed" in str(body) else "?", cache_minimum=20) as fake:
        yield fake


@pytest.fixture
def claude(server):
    return cl.Claude("claude-sonnet-5-5", server.client(max_retries=0), max_tokens=50, max_concurrency=2)


@pytest.mark.parametrize("name", SWEEPS)
def test_on_claude_a_budget_is_needed_kept_and_resumed_and_the_bill_is_the_servers(name, claude, server, tmp_path):
    with pytest.raises(InputError, match="needs a cap"):
        SWEEPS[name](claude, out=tmp_path)
    expected = SWEEPS[name](claude, dry_run=True)
    assert server.requests == server.counted == []

    with pytest.warns(UserWarning, match="budget stopped"):
        stopped = SWEEPS[name](claude, budget=0.002, out=tmp_path)
    assert 0 < stopped.trials["cost_usd"].sum() <= 0.002
    assert "The budget stopped the run" in repr(stopped)
    result = SWEEPS[name](claude, budget=1, out=tmp_path)
    trials = result.trials
    assert len(stopped.trials) < len(trials) == len(server.messages) == expected["calls"].sum()  # none paid for twice

    usage = pd.DataFrame(message["usage"] for message in server.messages)
    rates = {"input_tokens": 2, "cache_creation_input_tokens": 2.5, "cache_read_input_tokens": 0.1, "output_tokens": 10}
    assert trials["cost_usd"].sum() == pytest.approx(sum(usage[key].sum() * rate for key, rate in rates.items()) / 1e6)
    assert trials["prompt_tokens"].sum() == usage[list(rates)[:3]].to_numpy().sum()
    assert trials.filter(regex="attention|logprob").isna().all(axis=None)
    assert not [figure for figure in result.figures() if "attention" in figure]
    assert name == "rot" or trials.query("condition == 'sweep'")["correct"].all()


def test_on_claude_a_haystack_is_sized_by_the_service_and_written_to_its_cache_once(claude, tmp_path):
    result = SWEEPS["rot"](claude, controls=False, budget=1, out=tmp_path)
    assert [trace.calls[0].reply.usage.cache_read > 250 for trace in result.traces] == [False, True] * 4
    assert result.trials.eval("0.9 < prompt_tokens / length < 1.1").all()
    assert set(result.trials["depth_origin"]) == {"estimated"}


def test_on_claude_a_length_beyond_the_window_is_marked_and_never_sent(server, tmp_path):
    claude = cl.Claude("claude-sonnet-5-5", server.client(), max_tokens=20, window=400)
    trials = SWEEPS["rot"](claude, lengths=(300, 600), controls=False, budget=1, out=tmp_path).trials
    assert list(trials["outcome"] == "does_not_fit") == list(trials["length"] == 600)
    assert len(server.requests) == 4


@pytest.mark.parametrize("name", ["position", "dilution"])
def test_on_claude_a_failed_call_is_not_scored_and_is_retried(name, claude, server, tmp_path):
    server.fail(529)
    failed = SWEEPS[name](claude, budget=1, out=tmp_path)
    assert failed.trials["correct"].isna().sum() == 1
    assert "failed" in repr(failed) and "1 trial (" in repr(failed)
    assert (~SWEEPS[name](claude, budget=1, out=tmp_path).trials["replayed"]).sum() == 1
