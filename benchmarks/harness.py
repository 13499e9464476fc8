"""What the model benchmarks share. Each compares two ways of doing one job, in one run, and prints the ratio."""

import platform
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any

import torch
import transformers

import ctxlab as cl
from ctxlab.models.local.loading import end_tokens

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def seconds(work: Callable[[], Any]) -> float:
    synchronise = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    synchronise()
    began = time.perf_counter()
    with torch.inference_mode():
        work()
    synchronise()
    return time.perf_counter() - began


def medians(ways: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """The ways take turns after a warm-up each, so that a drift in the machine's speed touches all alike."""
    rounds = [{name: seconds(work) for name, work in ways.items()} for _ in range(repeats + 1)][1:]
    return {name: median(times[name] for times in rounds) for name in ways}


def prompt_of(model: Any, tokens: int, query_tokens: int = 16) -> cl.Prompt:
    """A prompt of exactly `tokens`, whose last block is the query."""
    word = " the" if len(model.tokenizer.tokenize(" the")) == 1 else "x"

    def build(filler: int) -> cl.Prompt:
        return cl.Prompt([cl.Block("filler", word * filler), cl.Block("question", word * query_tokens)])

    prompt = build(tokens + 1 - model.count_tokens(build(1)))
    assert model.count_tokens(prompt) == tokens
    return prompt


def plain_generate(model: Any, batch: Sequence[list[int]], max_tokens: int) -> list[list[int]]:
    """transformers' own greedy `generate`, stopping at the same end tokens as ctxlab."""
    ids, ends = torch.tensor(batch, device=model.device), end_tokens(model.model, model.tokenizer)
    output = model.model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=max_tokens,
        do_sample=False,
        eos_token_id=ends,
        pad_token_id=ends[0],
    )
    return list(output[:, ids.shape[1] :].tolist())


def setting(model: Any) -> str:
    where = (
        torch.cuda.get_device_name()
        if model.device.startswith("cuda")
        else f"{torch.get_num_threads()} threads of {platform.machine()}"
    )
    return f"{model.name}, {model.dtype}, {where}, torch {torch.__version__}, transformers {transformers.__version__}"
