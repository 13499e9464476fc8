"""The whole ledger on scripted readers, and its plumbing on tiny real models."""

import sys

import pandas as pd
import pytest

import ctxlab as cl
from ctxlab.cli import main
from ctxlab.core import Call, CallFailed, InputError, Usage
from ctxlab.experiments.claims.data import with_evidence
from ctxlab.experiments.claims.measures import _results_reused
from ctxlab.strategies.document_tools import SEARCH
from ctxlab.strategies.layouts import best_last, ranked
from ctxlab.tasks.knowledge_base.wording import read_wording
from ctxlab.tasks.scoring import content_words, word_match
from tests.experiments.claims.readers import BASE, reader, run, verdicts
from tests.support.perfect_reader import PerfectReader
from tests.support.stub import Stub
from tests.support.tiny import byte_tokenizer, tiny_model

pytestmark = pytest.mark.usefixtures("no_figures")


def likes_last(slot, shown, prompt):
    return 0.95 if slot == shown - 1 else 0.35


@pytest.fixture(scope="module")
def planted():
    return run(reader(likes_last), "middle", 72)


def test_a_planted_effect_is_found_where_it_was_planted_and_nowhere_else(planted):
    first, last = planted.table.to_dict("records")
    assert last["verdict"] == "supported" and last["low"] < 60 < last["high"] and last["n"] < 72 == first["n"]
    assert first["verdict"] == "inconclusive" and first["questions_needed"] > 72
    accuracy = planted.trials.query("look == 1").groupby("arm")["correct"].mean()
    assert last["effect"] == pytest.approx(100 * (accuracy["last"] - accuracy["middle"]))
    assert set(planted.table["origin"]) == {"simulated"} and "scripted" in repr(planted)


def test_the_gold_document_is_in_the_slot_that_its_arm_names(planted):
    gold = {question.id: question.gold[0] for question in BASE.questions if question.gold}
    for row in planted.trials.query("arm != 'gold-only'").itertuples():
        shown = [name for block in planted.traces[row.trace].calls[0].prompt for name in block.documents]
        assert shown.index(gold[row.item]) == {"first": 0, "middle": 5, "last": 9}[row.arm] and len(set(shown)) == 10


def test_a_reader_that_ignores_position_is_not_found_to_have_an_effect():
    assert "supported" not in set(run(reader(lambda *_: 0.6), "middle", 48).table["verdict"])


def test_ties_refute_a_claim_only_over_enough_independent_contexts():
    assert set(run(reader(), "middle", 72).table["verdict"]) == {"inconclusive"}  # six questions share each
    assert set(run(reader(), "restate", 120).table["verdict"]) == {"refuted"}


def test_a_claim_of_one_row_and_one_look_still_has_a_95_percent_interval():
    result = run(reader(lambda *_: 0.6), "restate", 30)
    (row,), (plain,) = (
        result.table.to_dict("records"),
        result.sample.where(result.trials["arm"] != "gold-only")
        .contrast("correct", "arm", "stated first")
        .to_dict("records"),
    )
    assert (row["low"], row["high"]) == pytest.approx((100 * plain["low"], 100 * plain["high"]))


def test_a_reader_that_fails_the_control_finds_it_too_hard():
    assert set(run(Stub(lambda prompt: "No idea."), "middle", 12).table["verdict"]) == {"too hard for this model"}


def has(text):
    return lambda slot, shown, prompt: any(text in block.text for block in prompt) or len(str(prompt.blocks)) < 900


@pytest.mark.parametrize(
    ("claim", "chance", "gains"),
    [
        ("edges", lambda slot, shown, prompt: slot in (0, shown - 1), {"ranked", "shuffled"}),
        ("restate", lambda slot, shown, prompt: prompt.blocks[-1].name == "question", {""}),
        ("structure", has("| field |"), {"table"}),
        ("dilution", lambda slot, shown, prompt: shown <= 8, {""}),
        ("stuffing", lambda slot, shown, prompt: shown <= 5, {"single-hop", "multi-hop"}),
        ("logs", lambda slot, shown, prompt: not any(block.result_of for block in prompt), {""}),
    ],
)
def test_each_design_shows_the_habit_that_its_claim_describes(claim, chance, gains):
    table = run(reader(chance), claim, 24, long_tokens=3000).table
    assert set(table.loc[table["effect"] >= 25, "part"]) == gains and set(table["n"]) == {24}
    assert set(table["control"]) == {1}


def test_rot_asks_every_needle_both_ways_at_both_lengths():
    def literal_or_short(prompt):
        asked = content_words(prompt.blocks[-1].text)
        needles = [block.text for block in prompt if block.name.startswith("needle")]
        known = answers.get(prompt.blocks[-1].text, "")
        overlaps = any(len(asked & content_words(needle)) > 1 for needle in needles)
        return known if overlaps or sum(len(block.text.split()) for block in prompt) <= 256 else "No idea."

    answers = {}
    asked = run(Stub(literal_or_short), "rot", 12, long_tokens=2000).trials
    answers.update(zip(asked["question"], asked["answer"], strict=True))
    result = run(Stub(literal_or_short), "rot", 12, long_tokens=2000)
    assert list(result.table["effect"]) == [0, 100]
    sizes = result.trials.groupby("arm")["context_tokens"].mean()
    assert 900 < sizes["paraphrased, long"] <= 1000 and 200 < sizes["literal, short"] <= 256


def test_a_loop_that_wastes_no_step_has_the_claimed_costs_and_recovers():
    result = run(reader(), "jit-cost", 24)
    assert list(result.table["effect"]) == [2 / 8, 3] and set(result.table["verdict"]) == {"supported"}
    assert verdicts(run(reader(), "recovery", 42, guided=False)) == {"jit": "supported", "aot": "supported"}


def test_cost_per_right_answer_is_each_arms_projected_bill_over_its_right_answers():
    result = run(reader(), "hybrid", 8)
    costs = {}
    for arm, rows in result.trials.groupby("arm"):
        bill = cl.project(call for number in rows["trace"] for call in result.traces[number])["cost_usd"].sum()
        costs[arm] = bill / rows["correct"].sum()
    assert list(result.table["effect"]) == pytest.approx([costs[arm] / costs["hybrid"] for arm in ("aot", "jit")])


def test_volatility_calls_no_model_and_says_whose_rules_it_simulates():
    result = run(model := reader(), "volatility", 3)
    order, timestamp = result.table.to_dict("records")
    assert not model.prompts and (order["model"], order["origin"]) == ("claude-sonnet-5-5", "simulated")
    # Every request of a visit but the first reads the manual, which is nearly all of its prompt.
    requests = result.trials.query("arm == 'stable first'")["calls"]
    assert order["effect"] == pytest.approx(100 * (1 - 1 / requests).mean(), abs=2) and timestamp["effect"] == 0


def test_fanout_doubles_the_reading_in_one_arm_and_the_conclusions_in_the_other():
    terse, wordy = (run(Stub(lambda prompt, n=n: "word " * n), "fanout", 16) for n in (1, 400))
    assert (verdicts(terse)[""], verdicts(wordy)[""]) == ("refuted", "supported")
    sizes = terse.trials.groupby("arm")[["documents", "calls"]].mean()
    assert sizes.loc[["more reading", "more conclusions"]].to_numpy().tolist() == [[16, 3], [8, 5]]


def test_a_perfect_summariser_and_note_taker_keep_what_truncation_loses():
    table = run(PerfectReader(), "compaction,memory", 10).table.set_index("part")
    assert table.loc["summary", "effect"] > 25 and table.loc["shape", "effect"] == 0
    assert table.loc["recall", "effect"] > 25 and table.loc["context", "effect"] > 1.25
    assert set(table["contexts"]) == {2} and set(table["verdict"]) == {"inconclusive"}
    forgetful = run(PerfectReader(saves=False), "memory", 10)
    assert verdicts(forgetful)["recall"] == "too hard for this model"


def test_reuse_of_tool_results_counts_only_what_earlier_steps_added():
    def loop(*read):
        prompt = cl.Prompt([cl.Block("question", "?")], tools=[SEARCH])
        usages = [Usage(size - hit, hit) for size, hit in zip((100, 150, 250, 300), read, strict=True)]
        return cl.Trace([Call(prompt, cl.Reply((), usage)) for usage in usages])

    assert _results_reused(loop(0, 100, 100, 100)) == 0
    assert _results_reused(loop(0, 100, 150, 250)) == 1
    assert _results_reused(loop(0, 100, 150, 150)) == 0.5


@pytest.mark.parametrize(("cache_bytes", "share"), [(2**30, 100), (1, 0)])
def test_jit_cache_reads_the_real_kv_cache(smol, cache_bytes, share):
    row = run(
        cl.LocalModel(smol.model, smol.tokenizer, cache_bytes=cache_bytes), "jit-cache", 1, chunk_chars=200
    ).table.iloc[0]
    assert row["effect"] == pytest.approx(share, abs=2) and row["origin"] == "measured"


def test_batched_replies_are_those_of_single_calls():
    model = cl.LocalModel(tiny_model(), byte_tokenizer(), window=2000)
    result = run(model, "middle", 2, chunk_chars=100, long_tokens=600, max_tokens=4)
    calls = [trace.calls[0] for trace in result.traces]
    assert [call.reply.text for call in calls] == [model.generate(call.prompt, 4).text for call in calls]
    assert len(calls) == 8 and len({call.reply.seconds for call in calls}) <= 2


def test_prompts_that_do_not_fit_are_left_out_and_the_rest_of_their_batch_is_not():
    result = run(cl.LocalModel(tiny_model(), byte_tokenizer(), window=420), "middle", 2, chunk_chars=150, max_tokens=2)
    assert result.trials.query("arm == 'gold-only'")["correct"].notna().all()
    assert list(result.table["n"]) == [0, 0] and "did not fit" in repr(result)


def test_chunks_keep_the_evidence_of_both_hops():
    data = with_evidence(BASE, 200)
    by_id = {document.id: document for document in data.documents}
    assert len(data.questions) == sum(question.answerable for question in BASE.questions)
    for question in data.questions:
        *bridge, last = (by_id[name] for name in question.gold)
        assert word_match(last.text, cl.Question("", "", question.answers))
        names = set(last.title.split()) & set(read_wording().names)
        assert all(name in piece.text for piece in bridge for name in names) and len(bridge) == question.hops - 1


def test_a_users_claim_takes_layouts_or_names():
    mine = cl.Claim("recency", "The best document should go last.", better=best_last, worse=ranked, smallest=10)
    calls = cl.Claim("calls", "AOT makes fewer calls.", better="aot", worse="jit", measure="calls", smallest=2)
    result = run(reader(lambda slot, shown, prompt: slot >= shown // 2), [mine, calls], 40)
    assert list(result.table["verdict"]) == ["supported"] * 2


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"smallest": 0.1}, "points, such as 10"),
        ({"smallest": 1, "measure": "cost"}, "a ratio"),
        ({"measure": "speed"}, "use one of"),
        ({"better": 3}, "give a layout"),
        ({"better": "aott"}, "aott"),
    ],
)
def test_a_claim_that_cannot_be_tested_says_why(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        cl.Claim("mine", "It helps.", **{"better": "aot", "worse": "jit", "smallest": 10, **settings})


@pytest.mark.parametrize(
    ("only", "settings", "remedy"),
    [
        ("midle", {}, "did you mean middle"),
        ([], {}, "at least one"),
        (cl.Claim("middle", "", better="aot", worse="jit", smallest=5), {}, "another name"),
        ("middle", {"questions": 0}, "at least 1"),
        ("middle", {"questions": 10**6}, "at most 10,000"),
        ("middle", {"long_tokens": 9000}, "holds 8,000"),
    ],
)
def test_bad_settings_are_refused_before_any_call(only, settings, remedy):
    with pytest.raises(InputError, match=remedy):
        run(model := reader(window=8000), only, **{"questions": 4, **settings})
    assert not model.prompts


def test_a_claim_that_the_data_cannot_test_says_so_and_the_others_run():
    single = cl.Dataset("mine", tuple(q for q in BASE.questions if q.hops == 1), BASE.documents)
    table = cl.claims(reader(), single, only="jit-cost,restate", questions=4, progress=False).table
    assert list(table["n"]) == [0, 0, 4] and "no two-hop question" in table["why"][0]
    with pytest.raises(InputError, match="no two-hop question"):
        cl.claims(reader(), single, only="jit-cost")


def test_failed_calls_are_not_wrong_answers_and_a_rerun_sends_only_them_and_new_ones(tmp_path):
    def overloaded(slot, shown, prompt):
        if shown == 10 and slot == 0:
            raise CallFailed("Overloaded.")
        return 1

    first = run(reader(overloaded), "middle", 6, out=tmp_path)
    assert list(first.table["n"]) == [0, 6] and "6 trials are left out" in repr(first)
    again = run(model := reader(), "middle", 12, out=tmp_path)
    assert len(model.prompts) == 6 + 6 * 4
    pd.testing.assert_frame_equal(cl.load_run(tmp_path).table, again.table)
    assert set(again.rescore(lambda reply, question: False).table["verdict"]) == {"too hard for this model"}


def test_runs_combine_in_the_ledgers_order_and_users_text_stays_text(planted, tmp_path):
    mine = cl.Claim("=mine", "<b>It costs $^ or $5.</b>", better="aot", worse="jit", measure="calls", smallest=2)
    ledger = run(reader(name="other"), [mine, "middle"], 6).combined(planted)
    assert list(ledger.table["part"]) == ["first", "first", "last", "last", ""]
    assert list(ledger.table["model"][:2]) == ["other", "stub"]
    ledger.figures()["claims"].savefig(tmp_path / "plot.png", dpi=20)
    ledger.save(tmp_path / "all")
    assert "<b>It" not in (tmp_path / "all/report.html").read_text()
    assert pd.read_csv(tmp_path / "all/claims.csv")["claim"].iloc[-1] == "'=mine"
    with pytest.raises(InputError, match="Only runs of claims"):
        planted.combined("out/claims")


def test_the_commands_write_claims_csv(miniature, tmp_path, monkeypatch):
    def ctxlab(command):
        monkeypatch.setattr(sys, "argv", ["ctxlab", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    monkeypatch.chdir(tmp_path)
    assert ctxlab(f"claims --model {miniature} --only middle --questions 2 --max-tokens 1 --out run") == 0
    assert ctxlab("ledger run --out all") == 0
    table = pd.read_csv("all/claims.csv")
    assert table.equals(pd.read_csv("run/claims.csv")) and (tmp_path / "all/report.html").exists()
    assert list(table.columns[:6]) == ["claim", "verdict", "effect", "low", "high", "n"]
    assert table[["claim", "verdict", "n"]].to_numpy().tolist() == [["middle", "inconclusive", 2]] * 2
    assert "holds a run" in ctxlab("ledger run --out run") and "Unknown claim" in ctxlab("claims --only nonsense")


def test_both_arms_of_dilution_hold_the_evidence_and_differ_only_in_the_rest():
    result = run(reader(likes_last), "dilution", 36, chunk_chars=200)
    gold = {question.text: set(question.gold) for question in with_evidence(BASE, 200).questions}
    for row in result.trials.query("arm != 'gold-only'").itertuples():
        shown = [name for block in result.traces[row.trace].calls[0].prompt for name in block.documents]
        assert gold[row.question] <= set(shown[:8]) and len(set(shown)) == {"few": 8, "many": 50}[row.arm]


def test_a_model_without_a_cache_cannot_show_that_tool_results_do_not_cache():
    with pytest.raises(InputError, match="reuses no prefix"):
        cl.claims(cl.LocalModel(tiny_model(), byte_tokenizer(), cache_bytes=0), BASE, only="jit-cache", questions=2)
