import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from ctxlab.caching.prefix import Reader
from ctxlab.caching.prices import Price
from ctxlab.caching.tokens import estimate_tokens
from ctxlab.cli import app
from ctxlab.core import InputError
from ctxlab.experiments.replay.run import POLICIES, replay
from ctxlab.experiments.replay.stand_in import Pace, StandIn, play
from ctxlab.experiments.saved import load_run
from ctxlab.models.claude.request import to_request
from ctxlab.strategies.history import Trigger, mask, summarise
from ctxlab.tasks.transcripts import read_transcripts
from tests.support import anthropic_rules
from tests.support.perfect_reader import PerfectReader

SONNET = "claude-sonnet-5-5"


def chat(turns=8, name="depot", **fields):
    messages = [{"role": "system", "content": f"You run the {name}. " * 120}]
    for turn in range(turns):
        call = {"id": "same", "type": "function", "function": {"name": "track", "arguments": f'{{"order": {turn}}}'}}
        messages += [
            {"role": "user", "content": f"Where is private order {turn}?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "same", "content": f"scan {turn} passed. " * 60},
            {"role": "assistant", "content": f"Order {turn} is on its way."},
        ]
    return {"messages": messages, **fields}


def trials(source, **settings):
    return replay(source, **{"windows": [3000], "progress": False, **settings}).trials.set_index("policy")


def played(policy, window=3000, source=None):
    [transcript] = read_transcripts(source or chat()).conversations
    return play(transcript, POLICIES[policy], Trigger(), StandIn(SONNET, window, 100, Pace(60, 2), Reader()))


def test_the_full_history_writes_each_token_once_and_reads_the_rest():
    full = trials(chat(), price=Price(1e6, 2e6, 3e6, 4e6, 0)).loc["full"]
    fresh = full["prompt_tokens"] - full["cache_read"] - full["cache_write"]
    assert (full["calls"], fresh) == (16, 16 * 3)
    assert full["cache_write"] == full["peak_context"] - 3
    assert full["cost_usd"] == fresh + 2 * full["output_tokens"] + 3 * full["cache_read"] + 4 * full["cache_write"]
    assert full["uncached_usd"] == full["prompt_tokens"] + 2 * full["output_tokens"]


def test_policies_fit_what_the_full_history_does_not_and_pay_for_rewrites():
    table = trials(chat(), summary_tokens=100)
    assert table["fits"].to_dict() == {name: name != "full" for name in POLICIES}
    assert (table["calls"] == 16).all()
    assert (table["cache_write"][1:] > table.loc["full", "cache_write"]).all()
    summaries = table.loc["summarise", "summary_calls"]
    extra_output = table.loc["summarise", "output_tokens"] - table.loc["full", "output_tokens"]
    assert summaries > 0
    assert extra_output == pytest.approx(100 * summaries, rel=0.03)
    assert table.loc["summarise", "summary_usd"] > extra_output * 1e-5 > table.loc["truncate", "summary_usd"] == 0


def test_a_policy_that_never_fires_costs_the_same():
    assert trials(chat(2), windows=[100_000])["cost_usd"].nunique() == 1


def test_a_long_pause_loses_the_cache_between_turns_but_not_between_steps():
    assert [call.started for call in played("full").calls[:5]] == [0, 2, 62, 64, 124]
    brisk, slow = (trials(chat(), gap_seconds=gap).loc["full"] for gap in (290, 310))
    assert brisk["cache_read"] == trials(chat(), gap_seconds=0).loc["full", "cache_read"]
    assert 0.4 < slow["cache_read"] / brisk["cache_read"] < 0.55
    assert slow["uncached_usd"] == brisk["uncached_usd"]


@pytest.mark.parametrize("policy", POLICIES)
def test_every_request_is_one_that_the_api_accepts(policy):
    for call in played(policy).calls:
        anthropic_rules.check(to_request(call.prompt, SONNET, 10), allowed=anthropic_rules.SENDABLE)


def test_summaries_differ_and_have_the_stated_size():
    texts = [call.reply.text for call in played("summarise").calls if call.lane != "main"]
    assert len(set(texts)) == len(texts) > 1
    assert estimate_tokens(texts[0], SONNET) == pytest.approx(100, abs=2)


def test_a_greeting_no_system_prompt_and_a_last_unanswered_call():
    messages = [{"role": "assistant", "content": "Welcome."}, *chat()["messages"][1:-2]]
    table = trials(messages, policies={"mine": mask(keep=0)}, windows=[1500])
    assert table["calls"].to_dict() == {"full": 15, "mine": 15}
    assert table.loc["mine", "peak_context"] < table.loc["full", "peak_context"] / 2


def test_repeats_of_a_task_do_not_narrow_the_interval():
    chats = [chat(turns, f"depot {turns}", task_id=turns) for turns in (4, 6, 8)]
    once, twice = (replay(chats * n, policies="truncate", windows=[3000], progress=False) for n in (1, 2))
    columns = ["change", "change_low", "change_high"]
    pd.testing.assert_frame_equal(once.summary[columns], twice.summary[columns])
    totals = once.trials.groupby("policy")["cost_usd"].sum()
    change, low, high = once.summary[columns].iloc[1]
    assert low < change == pytest.approx(totals["truncate"] / totals["full"] - 1)
    assert high - change == pytest.approx(change - low)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policies": "memory"}, "not in a transcript"),
        ({"policies": {"full": mask()}}, "other than 'full'"),
        ({"windows": [0]}, "numbers of tokens"),
        ({"gap_seconds": float("nan")}, "0 or more"),
        ({"summary_tokens": 0}, "at least 1"),
        ({"priced_as": "gpt-4o"}, "are unknown"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        trials(chat(1), **settings)


def test_the_command_states_its_assumptions_and_saves_no_text(tmp_path):
    (tmp_path / "chats.jsonl").write_text(json.dumps(chat()))
    arguments = ["replay", str(tmp_path / "chats.jsonl"), "--out", str(tmp_path / "out"), "--summary-tokens", "150"]
    ran = CliRunner().invoke(app, arguments)
    assert ran.exit_code == 0, ran.output
    for stated in (f"Simulated on {SONNET}", "cost, not quality", "150 tokens", "30 seconds"):
        assert stated in ran.output
    assert list(load_run(tmp_path / "out").summary["window"].unique()) == [2000, 4000, 8000]
    saved = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {"trials.csv", "report.html", "replay.png"} <= {path.name for path in saved}
    assert not any(b"private order" in path.read_bytes() for path in saved)


def test_another_summariser_is_refused_rather_than_priced_as_the_reader():
    with pytest.raises(InputError, match="asks for perfect reader"):
        trials(chat(), policies={"cheap": summarise(summariser=PerfectReader())})
