import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

import ctxlab as cl
from ctxlab.caching.sample_log import sample_log
from ctxlab.core import Call
from tests.support.perfect_reader import PerfectReader

AWKWARD = "cost <b & $5 to $9 </table><script>alert(1)</script> नमस्ते"
PROMPT = cl.Prompt([cl.Block("rules", "Be brief.", "system", "5m"), cl.Block(AWKWARD, AWKWARD)])
REPLY = cl.Reply((cl.Block("reply", AWKWARD, "assistant"),), cl.Usage(100, 1200, 300, 7), model=AWKWARD)


def shown(value):
    """The page and the plain text that a notebook would save."""
    data, _ = DisplayFormatter().format(value)
    return BeautifulSoup(data["text/html"], "html.parser"), data["text/plain"]


def rows(value):
    return [[cell.text for cell in row("td")] for row in shown(value)[0]("tr")[1:]]


@pytest.fixture
def awkward(tmp_path):
    memory, history = cl.Memory(tmp_path), cl.History(PROMPT, PerfectReader(window=1000))
    memory.write("note", AWKWARD)
    question = cl.Question("q", AWKWARD, (AWKWARD,))
    return {
        "prompt": PROMPT,
        "reply": REPLY,
        "call": Call(PROMPT, None, error=AWKWARD),
        "trace": cl.Trace([Call(PROMPT, REPLY, lane=AWKWARD)]),
        "dataset": cl.Dataset(AWKWARD, (question,), ()),
        "corpus": cl.Dataset("corpus", (), (cl.Document("d", AWKWARD),)),
        "history": history,
        "memory": memory,
    }


@pytest.mark.parametrize("kind", ["prompt", "reply", "call", "trace", "dataset", "corpus", "history", "memory"])
def test_users_text_stays_text(awkward, kind):
    page, text = shown(awkward[kind])
    assert AWKWARD in page.text
    assert AWKWARD in text
    assert {tag.name for tag in page()} <= {"div", "b", "table", "thead", "tr", "th", "td", "span", "small"}
    assert all(piece.count("$") <= 1 for piece in page.strings)  # or the notebook would typeset it


def test_a_prompt_lists_its_blocks_and_tools():
    call = cl.Block("step", role="assistant", call=cl.ToolCall("1", "search", {"query": "café"}))
    prompt = cl.Prompt([PROMPT["rules"], call], tools=[cl.Tool("search", "Finds.", {"type": "object"})])
    assert rows(prompt) == [
        ["rules", "system", "request", "5m", "9", "Be brief."],
        ["step", "assistant", "request", "", "25", 'search({"query": "café"})'],
    ]
    assert "Tools: search." in shown(prompt)[1]


def test_usage_gives_the_whole_prompt_and_its_cached_share():
    assert "1,600 prompt tokens, 75% read from the cache" in shown(REPLY.usage)[1]
    assert rows(REPLY.usage) == rows(REPLY) == [["100", "1,200", "300", "7"]]
    assert "%" not in shown(cl.Usage())[1]


def test_a_trace_leaves_blank_what_no_model_reported():
    scripted = cl.Reply((), cl.Usage(), details={"scripted": True, "context_tokens": 40})
    trace = cl.Trace([Call(PROMPT, REPLY), Call(PROMPT, None, error="Overloaded."), Call(PROMPT, scripted)])
    assert [row[3:7] for row in rows(trace)] == [
        ["1,600", "1,200", "7", "end"],
        ["", "", "", "no reply"],
        ["40", "", "", "scripted"],
    ]
    assert "0 calls" in shown(cl.Trace())[1]


def test_a_huge_object_has_a_small_display_that_says_what_it_leaves_out():
    page, text = shown(cl.Prompt(cl.Block(f"b{number}", "word " * 2000) for number in range(3000)))
    assert len(str(page)) + len(text) < 30_000
    assert all(part in text for part in ("3,000 blocks", "b0", "2,980 more", "b2999"))


def test_broken_characters_can_be_sent():
    page, text = shown(cl.Prompt([cl.Block("note", "half \ud83d and \x1b[31m")]))
    assert b"\x1b" not in (str(page) + text).encode()


def test_showing_a_history_runs_no_policy():
    model = PerfectReader(window=200)
    history = cl.History([PROMPT["rules"]], model, cl.truncate())
    for number in range(20):
        history.add(cl.Block("user", f"Message {number}. " * 5), cl.Block("reply", "Noted.", "assistant"))
    before = (model.calls, list(history.blocks))
    assert "20 turns and 0 edits" in shown(history)[1]
    assert (model.calls, list(history.blocks)) == before
    history.prompt()
    assert f"{history.edits[-1].tokens_before:,} to {history.edits[-1].tokens_after:,} tokens" in shown(history)[1]


def test_a_price_states_its_unit():
    price = cl.Price(3, 15, 0.3, 3.75, 6)
    assert rows(price) == [["3", "15", "0.3", "3.75", "6"]]
    assert "US dollars per million tokens" in shown(price)[1]


def test_an_audit_names_the_cause_and_the_hit_rate():
    audit = cl.audit(sample_log(2, clock_in=[1]))
    for form in (shown(audit)[0].text, shown(audit)[1]):
        assert "changed" in form
        assert f"{audit.hit_rate:.1%}" in form


def test_repr_is_still_the_dataclass_s():
    assert repr(cl.Usage(1)) == "Usage(input=1, cache_read=0, cache_write=0, output=0, cache_write_1h=0)"


def test_a_class_itself_can_be_displayed(capsys):
    assert DisplayFormatter().format(cl.Prompt)[0] == {"text/plain": "ctxlab.core.prompt.Prompt"}
    assert not capsys.readouterr().err
