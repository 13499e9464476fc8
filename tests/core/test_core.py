import json
import subprocess
import sys

import pytest

import ctxlab
from ctxlab import Block, Prompt, Reply, Tool, ToolCall, Trace, Usage
from ctxlab.core import Call, InputError

CALL = Block("call", role="assistant", call=ToolCall("1", "find", {"shelf": 2, "row": 1}))
RESULT = Block("result", "Found.", result_of="1", documents=["d1"])
ASK = Block("question", "Where?", cache="1h")


def test_importing_ctxlab_loads_neither_torch_nor_anthropic_and_prints_nothing():
    code = "import ctxlab, sys; print({'torch', 'anthropic', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_every_public_name_resolves():
    assert all(getattr(ctxlab, name) for name in ctxlab.__all__)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Block("a", 7), "type int"),
        (lambda: Block("a", "x", role="human"), "role='human'"),
        (lambda: Block("a", "x", cache="10m"), "cache='10m'"),
        (lambda: Block("a", call=CALL.call), "role='assistant'"),
        (lambda: Prompt([]), "one or more blocks"),
        (lambda: Prompt("text"), "one or more blocks"),
        (lambda: Prompt([ASK, ASK]), "named 'question'"),
        (lambda: Prompt([ASK, CALL]).check_exchanges(), "has no result"),
        (lambda: Prompt([ASK, RESULT]).check_exchanges(), "not an open call"),
        (lambda: Prompt([ASK, CALL, Block("aside", "Hm."), RESULT]).check_exchanges(), "has no result"),
    ],
)
def test_bad_prompts_name_the_fault(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_extending_renames_only_what_clashes():
    assert [block.name for block in Prompt([ASK]).extended([ASK, CALL, ASK])] == [
        "question",
        "question#2",
        "call",
        "question#3",
    ]


def test_a_trace_survives_json_with_key_order_and_stores_each_block_once():
    thinking = Block("thinking", role="assistant", opaque={"type": "thinking", "thinking": "", "signature": "x"})
    first = Prompt([ASK], tools=[Tool("find", "Find.", {"type": "object"}, cache="1h")], tool_example=[ASK])
    trace = Trace(
        [
            Call(first, Reply((thinking, CALL), Usage(1, 2, 3, 4), "tool_use", model="m", details={"a": 1})),
            Call(first.extended([thinking, CALL, RESULT]), None, error="overloaded", lane="reader", started=2.0),
        ]
    )
    saved = json.dumps(trace.to_dict())
    restored = Trace.from_dict(json.loads(saved))
    assert restored == trace
    assert list(restored.calls[0].reply.tool_calls[0].arguments) == ["shelf", "row"]
    assert saved.count("Where?") == 1
    assert restored.usage.prompt == 6
