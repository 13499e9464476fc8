import pytest

from ctxlab.caching.stability import assert_stable_prefix
from ctxlab.core import Block, InputError, Prompt
from tests.caching.bodies import assistant, body, text, tool, user


def prompt(rules, question):
    return Prompt([Block("rules", rules, "system", "5m"), Block("question", question)])


def test_what_follows_the_breakpoint_may_change():
    assert_stable_prefix([prompt("Be brief.", "who"), prompt("Be brief.", "when")])
    assert_stable_prefix([body(user(text("a", "5m"))), body(user("a"), assistant("b"), user(text("c", "5m")))])


def test_the_failure_names_the_block_and_the_characters():
    with pytest.raises(AssertionError) as failure:
        assert_stable_prefix(prompt(f"Clock: 09:00:0{second}", "who") for second in (1, 1, 7))
    assert str(failure.value) == (
        "Request 2 breaks the prefix of request 1 at system[0].text ('rules'): changed_text, at character 14: "
        "'Clock: 09:00:01' became 'Clock: 09:00:07'"
    )


@pytest.mark.parametrize(
    ("second", "through", "message"),
    [
        ({"tools": [tool("open"), tool("find")]}, "tools", "tool_order"),
        ({"speed": "fast"}, "system", "speed: changed_parameter"),
        ({"messages": [user("a")]}, "end", "ends before"),
    ],
)
def test_other_breaks(second, through, message):
    first = body(user("a", "b"), tools=[tool("find"), tool("open")])
    with pytest.raises(AssertionError, match=message):
        assert_stable_prefix([first, first | second], through=through)


@pytest.mark.parametrize("requests", [[body()], body(), [body(ttl=None)] * 2])
def test_it_never_passes_for_want_of_anything_to_check(requests):
    with pytest.raises(InputError):
        assert_stable_prefix(requests)
