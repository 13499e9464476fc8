import pytest

from ctxlab.core import Block, DoesNotFit, InputError, Prompt, Reply, Tool, ToolCall, Usage
from ctxlab.strategies.history import History, Rejected, Trigger, clip, compact, escalate, mask, summarise, truncate
from ctxlab.strategies.history.cuts import SUMMARY
from ctxlab.strategies.history.policies import CLIPPED, MASKED
from ctxlab.strategies.history.summaries import as_record
from tests.support.perfect_reader import PerfectReader, facts_in
from tests.support.tiny import tiny_local

RULES = Block("rules", "Be brief.", "system")


def exchange(number, output="x" * 300):
    return [
        Block(f"user {number}", f"The dock{number} pallet limit is {number}."),
        Block(f"call {number}", role="assistant", call=ToolCall(f"c{number}", "look", {})),
        Block(f"result {number}", output, result_of=f"c{number}"),
        Block(f"reply {number}", "Noted.", "assistant"),
    ]


def chat(exchanges):
    return Prompt([RULES, *(block for n in range(exchanges) for block in exchange(n)), Block("question", "And now?")])


def names(prompt, stem):
    return [block.name for block in prompt if block.name.startswith(stem)]


def test_the_default_trigger_fires_on_each_of_its_conditions_and_not_before():
    talk, logs, reason = Prompt([Block("user", "Hello.")]), chat(3), Trigger().reason
    assert [reason(talk, tokens, 1000, 1) for tokens in (699, 700)] == [None, "window"]
    assert [reason(logs, tokens, 10**6, 1) for tokens in (3999, 4000)] == [None, "tool output"]
    assert reason(talk, 4000, 10**6, 1) is None
    assert [reason(talk, 10, None, turns) for turns in (30, 31)] == [None, "turns"]
    assert Trigger(None, None, turns=None).reason(logs, 10**6, 1000, 99) is None


def test_the_turn_limit_counts_from_the_last_edit():
    history = History([RULES], PerfectReader(), truncate())
    for _ in range(95):
        history.ask("Hello.")
    assert [(edit.turn, edit.reason) for edit in history.edits] == [(31, "turns"), (61, "turns"), (91, "turns")]


def test_truncate_keeps_the_newest_share_for_one_count():
    model = PerfectReader(10_000)
    assert names(truncate(0.5)(chat(10), model), "result") == [f"result {n}" for n in range(5, 10)]
    assert (model.counts, model.calls) == (1, 0)


def test_mask_spares_the_newest_results_and_those_not_yet_seen():
    texts = [block.text for block in mask(2)(chat(5), PerfectReader()) if block.result_of]
    assert texts == [MASKED] * 3 + ["x" * 300] * 2
    unseen = Prompt([RULES, *exchange(0)[:3]])
    assert mask(0)(unseen, PerfectReader()) == unseen


def test_compact_gives_fixed_fields_and_leaves_the_original_with_the_edit():
    history = History([RULES], PerfectReader(1000), compact())
    history.add(*chat(6).blocks[1:])
    record = history.prompt()[SUMMARY].text.splitlines()
    assert [line.partition(":")[0] for line in record[1:]] == ["Decided", "Open", "Files"]
    assert facts_in(record[1])["dock0 pallet limit"] == "0"
    (edit,) = history.edits
    assert edit.removed[:4] == tuple(exchange(0)) and edit.tokens_after < edit.tokens_before / 2


@pytest.mark.parametrize(
    ("written", "record"),
    [
        ("## Open\n- b\n**Decided:** a", "Decided: a\nOpen: - b"),
        ("**open**: b", "Decided: nothing recorded\nOpen: b"),
        ("Opening hours are 9.", "Decided: Opening hours are 9.\nOpen: nothing recorded"),
        ("Decided:\nOpen:\n", ""),
    ],
)
def test_a_record_is_read_in_any_order_and_markup(written, record):
    assert as_record(written, ["Decided", "Open"]) == record


@pytest.mark.parametrize("policy", [summarise(), compact()])
@pytest.mark.parametrize(("summary", "why"), [(" \n", "empty"), ("word " * 2000, "no smaller")], ids=["empty", "long"])
def test_a_bad_summary_is_rejected_and_not_paid_for_on_every_turn(policy, summary, why):
    model = PerfectReader(1000, lambda facts: summary)
    history = History([RULES], model, policy)
    history.add(*chat(6).blocks[1:])
    before = list(history.blocks)
    for _ in range(5):
        history.prompt()
    assert history.blocks == before and model.calls == 1
    assert why in history.edits[0].rejected


def test_one_result_over_the_threshold_is_never_summarised_in_a_loop_but_can_be_clipped():
    model, huge = PerfectReader(1000), exchange(0, "start " + "x" * 9000 + " end")[:3]
    history = History([RULES], model, compact())
    history.add(*huge)
    history.prompt(), history.prompt()
    assert model.calls <= 1 and history.blocks[-1] == huge[-1]
    clipped = escalate(compact(), clip())(Prompt([RULES, *huge]), model)
    text = clipped["result 0"].text
    assert text.startswith("start") and text.endswith("end") and CLIPPED in text
    assert model.count_tokens(clipped) < 350


def test_a_result_larger_than_the_window_spoils_only_its_own_turn():
    model = PerfectReader(1000)
    history = History([RULES], model, truncate())
    history.add(*exchange(0, "x" * 9000)[:3])
    assert model.count_tokens(history.prompt()) > 3000
    history.add(Block("reply", "Too long.", "assistant"), Block("user", "Never mind."))
    assert model.count_tokens(history.prompt()) < 50


def test_a_bare_model_can_compact_its_own_history():
    history = History([RULES], tiny_local(window=1500), compact(max_tokens=5))
    for _ in range(10):
        history.add(Block("user", "Tell me more. " * 6), Block("reply", "No.", "assistant"))
    history.ask("And now?")
    (edit,) = history.edits
    assert edit.added[0].name == SUMMARY and edit.tokens_after < 1050 <= edit.tokens_before


def test_a_summariser_with_a_smaller_window_reads_the_history_in_parts():
    class Small(PerfectReader):
        def generate(self, prompt, max_tokens=None):
            if self.count_tokens(prompt) > self.window:
                raise DoesNotFit("Too long.")
            return super().generate(prompt)

    reader = PerfectReader(4000)
    shorter = summarise(0, summariser=Small(600))(chat(12), reader)
    assert len(facts_in(shorter[SUMMARY].text)) == 12 and reader.calls == 0
    with pytest.raises(Rejected, match="too long for the summariser"):
        summarise(0, summariser=Small(60))(chat(12), reader)


def test_escalate_stops_at_the_first_policy_that_is_enough_and_passes_over_a_rejection():
    model = PerfectReader(2000, lambda facts: "")
    assert escalate(mask(1), compact())(chat(10), model) == mask(1)(chat(10), model) and model.calls == 0
    assert escalate(compact(), truncate())(chat(10), model) == truncate()(chat(10), model)


def test_the_policy_runs_between_the_steps_of_one_long_tool_loop():
    class Looping(PerfectReader):
        def generate(self, prompt, max_tokens=None):
            sent.append(prompt)
            if len(sent) == 40:
                return Reply((Block("reply", "Done.", "assistant"),), Usage())
            call = ToolCall("same_id", "look", {"page": len(sent)})
            return Reply((Block("call", role="assistant", call=call),), Usage(), "tool_use")

    sent, model = [], Looping(1000)
    tool = Tool("look", "Look.", {"type": "object", "properties": {"page": {"type": "integer"}}})
    history = History(Prompt([RULES], tools=[tool]), model, truncate())
    assert history.ask("Read it all.", {"look": lambda page: "x" * 300}, max_steps=50).text == "Done."
    assert max(map(model.count_tokens, sent)) < 700 and history.turn == 1
    for prompt in sent:
        ids = [block.call.id for block in prompt if block.call]
        assert prompt["user"].text == "Read it all." and len(ids) == len(set(ids))
        assert [block for block in prompt if block.cache] == [prompt.blocks[0], prompt.blocks[-1]]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Trigger(window_share=70),
        lambda: Trigger(turns=0),
        lambda: truncate(10),
        lambda: mask(0.5),
        lambda: compact(fields={}),
        lambda: summarise(max_tokens=0),
        lambda: History([RULES], PerfectReader(1), lambda prompt, model: list(prompt)).ask("Hello."),
    ],
)
def test_bad_settings_are_refused(build):
    with pytest.raises(InputError):
        build()


def test_a_lower_keep_makes_up_for_a_large_prefix():
    def edits(prefix_tokens, keep):
        rules = Block("rules", "x" * (3 * prefix_tokens + 1), "system")
        history = History([rules], PerfectReader(2000), truncate(keep), Trigger(turns=None))
        for _ in range(100):
            history.ask("y" * 120)
        return len(history.edits)

    assert edits(560, 0.5) > 3 * edits(560, 0.1) and edits(560, 0.1) <= edits(0, 0.5) + 1


def test_mistaken_settings_are_refused_before_the_first_turn():
    with pytest.raises(InputError, match=r"call it: truncate\(\)"):
        History([RULES], PerfectReader(), truncate)
    with pytest.raises(InputError, match="tool_share=None"):
        Trigger(tool_floor_tokens=None)
