"""Other tools on the same prompt: python -m benchmarks.peers [--gguf FILE]

BertViz is given what `output_attentions=True` returns. llama.cpp needs `llama-bench` on PATH and the model as a GGUF
file, and ContextCite needs `pip install context-cite`. A tool that is absent is left out.
"""

import argparse
import json
import subprocess
import time
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import ctxlab as cl
from benchmarks.harness import MODEL, seconds, setting
from benchmarks.probe import EAGER, PROBE, ways

PASSAGES, NEW_TOKENS, ABLATIONS = 10, 20, 32


def attention(model: Any, tokens: int) -> None:
    compared = ways(model, tokens)
    print(", ".join(f"{name} {seconds(compared[name]):.1f} s" for name in (PROBE, EAGER)))


def llama_cpp(model: Any, prompt: cl.Prompt, gguf: str) -> None:
    tokens, threads = model.count_tokens(prompt), torch.get_num_threads()
    sizes = ["-p", str(tokens), "-n", "0", "-t", str(threads), "-r", "1"]
    (run,) = json.loads(subprocess.check_output(["llama-bench", "-m", gguf, *sizes, "-o", "json"]))
    model.cache.clear()
    ours = tokens / seconds(lambda: model.generate(prompt, max_tokens=1))
    print(f"prefill: ctxlab {ours:.0f} tokens/s, llama.cpp {run['avg_ts']:.0f} ({run['model_type']})")


def context_cite(model: Any, prompt: cl.Prompt) -> None:
    with patch("nltk.download"):  # its sentence splitter, which whole passages do not need
        from context_cite import ContextCiter
        from context_cite.context_partitioner import BaseContextPartitioner
    pages = [block for block in prompt if block.documents]

    class Passages(BaseContextPartitioner):
        num_sources = len(pages)

        def split_context(self) -> None:
            pass

        def get_source(self, index: int) -> str:
            return pages[index].text

        def get_context(self, mask: Any = None) -> str:
            return "\n\n".join(page.text for at, page in enumerate(pages) if mask is None or mask[at])

    context = "\n\n".join(page.text for page in pages)
    settings = {"num_ablations": ABLATIONS, "generate_kwargs": {"max_new_tokens": NEW_TOKENS, "do_sample": False}}
    citer = ContextCiter(
        model.model, model.tokenizer, context, prompt["question"].text, partitioner=Passages(context), **settings
    )
    methods = {
        f"ContextCite, {ABLATIONS} ablations": lambda: citer.get_attributions(as_dataframe=False, verbose=False),
        "ctxlab's retrieval heads": lambda: cl.attribute(model, prompt).scores,
    }
    for name, method in methods.items():
        model.cache.clear()
        began, first = time.perf_counter(), pages[np.argmax(method())]
        print(f"{name}: {time.perf_counter() - began:.1f} s, and it puts {first.name} first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gguf")
    options = parser.parse_args()
    model, data = cl.LocalModel(MODEL), cl.load()
    question = data.questions[0]
    found = cl.bm25(data.documents)(question.text, PASSAGES)
    pages = cl.document_blocks([*found[PASSAGES // 2 :], *found[: PASSAGES // 2]])
    prompt = cl.Prompt([cl.rules_block(), *pages, cl.Block("question", question.text)])
    model.generate(cl.Prompt(pages[:1]), max_tokens=1)
    print(f"{setting(model)}; {model.count_tokens(prompt):,} tokens, and the gold passage is {question.gold[0]}")
    attention(model, model.count_tokens(prompt))
    if options.gguf:
        llama_cpp(model, prompt, options.gguf)
    if find_spec("context_cite"):
        context_cite(model, prompt)


if __name__ == "__main__":
    main()
