"""The plan of every published run. Pilots used the seeds 71 to 73, and none of them is published."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import ctxlab as cl
from ctxlab.experiments.claims.ledger import LEDGER

SEED = 1229
GRANITE, SMOL = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-360M-Instruct"
NATURAL_QUESTIONS = "lost-in-the-middle/nq-open-oracle.jsonl.gz"
STRATEGIES = {
    "aot": "aot",
    "aot(k=1)": cl.aot(k=1),
    **{name: name for name in ("jit", "jit-guided", "hybrid", "closed-book", "gold-only")},
}
POLICIES = "truncate,mask,summarise,compact,memory,memory-guided"

Plan = Callable[[Path, Path], Any]  # from the folder of public data and the run's own folder, to its result
model = cache(cl.LocalModel)


def _claim(name: str, reader: str, file: str | None, data: Path, out: Path) -> Any:
    return cl.claims(model(reader), file and data / file, only=name, seed=SEED, out=out)


def _control(data: Path, out: Path) -> Any:
    questions = cl.knowledge_base(400, seed=SEED).answerable()
    return cl.compare(model(GRANITE), questions, strategies="gold-only", questions=400, seed=SEED, out=out)


def _abstention(data: Path, out: Path) -> Any:
    """With unanswerable questions among them, so that abstention is offered."""
    questions = cl.knowledge_base(200, seed=SEED + 1)
    return cl.compare(model(GRANITE), questions, strategies="gold-only", questions=250, seed=SEED, out=out)


def _strategies(file: str, questions: int, data: Path, out: Path) -> Any:
    return cl.compare(model(GRANITE), data / file, strategies=STRATEGIES, questions=questions, seed=SEED, out=out)


def _history(data: Path, out: Path) -> Any:
    return cl.conversation(model(GRANITE), policies=POLICIES, conversations=24, seed=SEED, out=out)


def _fanout(data: Path, out: Path) -> Any:
    return cl.fanout(model(GRANITE), sizes=(10, 40), questions=200, also="jit-guided", seed=SEED, out=out)


def _replay(data: Path, out: Path) -> Any:
    return cl.replay(data / "tau-bench", windows=(4000, 8000, 16_000), out=out)


_BY_LENGTH = sorted(LEDGER, key=lambda name: LEDGER[name].minutes)
CLAIMS: dict[str, Plan] = {
    **{f"granite-{name}": partial(_claim, name, GRANITE, None) for name in _BY_LENGTH},
    **{f"smol-{name}": partial(_claim, name, SMOL, None) for name in ("middle", "restate", "structure")},
    "nq-middle": partial(_claim, "middle", GRANITE, NATURAL_QUESTIONS),
}
RUNS: dict[str, Plan] = {
    "control": _control,
    "abstention": _abstention,
    **CLAIMS,
    "xquad": partial(_strategies, "xquad/xquad.en.json", 200),
    "hotpotqa": partial(_strategies, "hotpotqa/hotpotqa_validate.jsonl", 100),
    "history": _history,
    "fanout": _fanout,
    "replay": _replay,
}
