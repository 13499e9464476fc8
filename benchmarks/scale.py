"""Time and memory at ten times the trials, and ten times the documents: python -m benchmarks.scale

The model is tiny and random, so what grows is ctxlab's own work: planning, searching, saving and the report.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import ctxlab as cl
from tests.support.tiny import tiny_local

SIZES = {"usual": (20, 600), "10 times the trials": (200, 600), "10 times the documents": (20, 6000)}


def alone(questions: int, documents: int) -> str:
    model, data = tiny_local(cache_bytes=2**24), cl.knowledge_base(documents)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        result = cl.position(model, data, docs=3, questions=questions, max_tokens=2, out=folder, progress=False)
        took = time.perf_counter() - began
        saved = sum(path.stat().st_size for path in Path(folder, "trials").iterdir())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    sizes = f"{len(result.trials):,} trials, {documents:,} documents"
    return f"{sizes}: {took:.1f} s, {peak / 1e9:.2f} GB at the peak, {saved / 1e6:.1f} MB saved"


def main() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, size in SIZES.items():
            print(f"{name:24}{pool.submit(alone, *size).result()}")


if __name__ == "__main__":
    main()
