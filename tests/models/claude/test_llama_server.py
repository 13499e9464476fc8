"""Claude against a server that ctxlab did not write. Its cache follows other rules than Anthropic's."""

import os
import shutil
import socket
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

import anthropic
import pytest

from ctxlab.core import Block, DoesNotFit, Prompt, Tool, ToolCall
from ctxlab.models.claude.model import Claude

GREEDY = {"temperature": 0}  # llama.cpp still takes this


def is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    program, weights = shutil.which("llama-server"), os.environ.get("CTXLAB_TEST_GGUF", "")
    if not program:
        pytest.skip("llama-server is not on PATH")
    if not Path(weights).is_file():
        pytest.skip("CTXLAB_TEST_GGUF does not name a GGUF file of SmolLM2-135M-Instruct")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    template, log = Path(__file__).with_name("tools_template.jinja"), tmp_path_factory.mktemp("llama") / "log.txt"
    options = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size 512 --jinja".split()
    command = [program, "--model", weights, "--chat-template-file", template, *options]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"llama-server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            with anthropic.Anthropic(api_key="dummy-key", base_url=f"http://127.0.0.1:{port}") as client:
                yield client
        finally:
            process.kill()


def test_an_answer_its_count_and_a_warm_repeat(client):
    model = Claude("smollm2", client, extra=GREEDY)
    prompt = Prompt([Block("rules", "Be brief.", "system", "5m"), Block("question", "What is the capital of France?")])
    cold, warm = model.generate(prompt, 20), model.generate(prompt, 20)
    assert "Paris" in cold.text
    assert cold.stop == "end"
    assert cold.usage.prompt == warm.usage.prompt == model.count_tokens(prompt)
    assert warm.usage.cache_read > cold.usage.cache_read


def test_a_reply_is_cut_off_at_its_limit(client):
    reply = Claude("smollm2", client, extra=GREEDY).generate(Prompt([Block("task", "Tell a long story.")]), 3)
    assert (reply.stop, reply.usage.output) == ("cut_off", 3)


def test_a_prompt_beyond_the_window_does_not_fit(client):
    model, prompt = Claude("smollm2", client), Prompt([Block("corpus", "word " * 600)])
    with pytest.raises(DoesNotFit) as caught:
        model.generate(prompt, 5)
    assert caught.value.tokens == model.count_tokens(prompt)


def test_a_tool_round_trip(client):
    doors = {"type": "object", "properties": {"door": {"type": "string", "enum": ["shed"]}}, "required": ["door"]}
    example = [  # a model this small needs to be shown
        Block("example", "What is the gate code?"),
        Block("example call", role="assistant", call=ToolCall("example", "get_code", {"door": "gate"})),
        Block("example result", "The gate code is 1100.", result_of="example"),
        Block("example answer", "The gate code is 1100.", "assistant"),
    ]
    prompt = Prompt(
        [*example, Block("question", "What is the shed code?")], tools=[Tool("get_code", "Gives a door's code.", doors)]
    )
    forced = {**GREEDY, "tool_choice": {"type": "any"}}
    reply = Claude("smollm2", client, extra=forced).generate(prompt, 60)
    [call] = reply.tool_calls
    assert (call.name, call.arguments) == ("get_code", {"door": "shed"})
    prompt = prompt.extended([*reply.blocks, Block("result", "The shed code is 5821.", result_of=call.id)])
    assert "5821" in Claude("smollm2", client, extra=GREEDY).generate(prompt, 30).text
