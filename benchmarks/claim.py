"""A whole claim against its limit, which is its distinct prompt tokens at stock transformers' prefill rate.

python -m benchmarks.claim
"""

import argparse
import random
import time
from collections.abc import Sequence
from itertools import pairwise

import torch

import ctxlab as cl
from benchmarks.harness import seconds, setting
from ctxlab.core.text import shared_length
from findings.runs import SEED

_STOCK_PASSES = 24


def distinct_tokens(prompts: Sequence[list[int]]) -> int:
    """What a cache that forgets nothing would prefill. Counted from the ids, so that a miss counts against ctxlab."""
    return sum(len(ids) - shared_length(before, ids) for before, ids in pairwise([[], *sorted(prompts)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="middle")
    parser.add_argument("--model", help="default: what suits the device")
    parser.add_argument("--questions", type=int, help="default: the claim's own")
    parser.add_argument("--concurrency", type=int, help="default: what suits the device")
    parser.add_argument("--seed", type=int, default=SEED, help="default: that of the findings")
    options = vars(parser.parse_args())
    name, model = options.pop("name"), cl.LocalModel(options.pop("model"))
    began = time.perf_counter()
    result = cl.claims(model, only=name, progress=False, **options)
    ours = time.perf_counter() - began

    prompts = [list(model.render(call.prompt).ids) for trace in result.traces for call in trace]
    drawn = random.Random(0).choices(prompts, list(map(len, prompts)), k=_STOCK_PASSES + 1)
    passes = [torch.tensor([ids], device=model.device) for ids in drawn]
    _, *times = [seconds(lambda ids=ids: model.model(ids, logits_to_keep=1)) for ids in passes]  # the first warms up
    rate, distinct = sum(map(len, drawn[1:])) / sum(times), distinct_tokens(prompts)
    print(setting(model))
    print(
        f"{name}: {len(prompts)} calls with {distinct:,} distinct tokens in {ours:.0f} s. Stock prefill reads "
        f"{rate:,.0f} tokens a second, so this is {ours * rate / distinct:.2f} times the limit"
    )


if __name__ == "__main__":
    main()
