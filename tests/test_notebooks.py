import json
import re
import threading
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

from tests.support.fake_anthropic import KEY, FakeAnthropic

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_is_committed_with_pictures_and_without_errors_or_paths(path):
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    # Without its kernel, a live widget would hide the picture that stands in for it.
    assert not [output for output in outputs if "application/vnd.jupyter.widget-view+json" in output.get("data", {})]
    text = json.dumps([[output.get("text"), output.get("data", {}).get("text/plain")] for output in outputs])
    assert not re.search(r"/(home|root|Users|tmp|work)/", text)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path, miniature):
    notebook = nbformat.read(path, 4)
    settings = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert "parameters" in settings.metadata.tags
    settings.source += f"\n{notebook.metadata.ctxlab.small_settings}"
    if "claude" not in re.search(r"MODEL = .*", settings.source)[0]:
        settings.source += f"\nMODEL = {miniature!r}"
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


def test_a_parallel_run_in_a_real_kernel_can_be_interrupted_and_resumed(tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path)
    interrupted = threading.Event()

    def respond(_):
        if len(server.requests) >= 6 and not interrupted.is_set():
            interrupted.set()
            manager.interrupt_kernel()
        return "ok"

    def run(code):
        return client.execute_interactive(code, timeout=120, output_hook=lambda _: None)["content"]

    with FakeAnthropic(respond, delay_seconds=0.05) as server:
        try:
            run(
                "import anthropic, threading, ctxlab as cl\n"
                f"client = anthropic.Anthropic(api_key={KEY!r}, base_url={server.url!r})\n"
                "model = cl.Claude('claude-sonnet-5-5', client, max_concurrency=3)"
            )
            compare = "result = cl.compare(model, strategies='aot', questions=40, budget=50, progress=False)"
            assert run(compare)["ename"] == "KeyboardInterrupt"
            assert run("assert not [t for t in threading.enumerate() if 'PoolExecutor' in t.name]")["status"] == "ok"
            assert len(server.requests) < 40
            assert [run(compare)["status"] for _ in range(2)] == ["ok", "ok"]
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    assert len(server.requests) == 40  # calls in flight at the interrupt were saved, not paid for twice
