"""Run the prefix-reuse experiments."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ctxlab.caching.reuse import measure_reuse
from ctxlab.core import Call, InputError, Reply, Trace, Usage
from ctxlab.core.text import digest
from ctxlab.experiments.models import ModelChoice, open_local_model
from ctxlab.experiments.reuse.result import ReuseResult
from ctxlab.experiments.reuse.scenarios import Scenario, scenarios
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.distractors import shuffled
from ctxlab.tasks.load import load, require_complete


def reuse(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    docs: int = 8,
    requests: int = 5,
    repeats: int = 1,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> ReuseResult:
    """Measure what timestamps, order, edits, growth and the cache's size do to real KV reuse.

    Each layout holds `docs` documents and is sent `requests` times. Times are medians of `repeats`.
    """
    store, dataset = Store(out, "reuse"), require_complete(load(data, corpus))
    if not (2 <= docs <= len(dataset.documents) and 2 <= requests <= len(dataset.questions)):
        raise InputError(
            f"docs is {docs} and requests is {requests}; each must be at least 2, and {dataset.name} has "
            f"{len(dataset.documents)} documents and {len(dataset.questions)} questions."
        )
    local = open_local_model(model, "Measuring KV reuse")
    questions = [question.text for question in shuffled(dataset, requests, seed)[:requests]]

    def perform(plans: list[Scenario]) -> Iterator[Trial]:
        for plan in plans:
            if plan.experiment == "cache size":
                size = int((plan.setting or 0) * local.count_tokens(plan.prompts[0]) * local.kv_bytes_per_token)
                rows = measure_reuse(local, plan.prompts, cache_bytes=size, cold=False).assign(cache_bytes=size)
            else:
                rows = measure_reuse(local, plan.prompts, repeats=repeats, controls=plan.variant == "fixed order")
            trace = Trace([Call(prompt, Reply((), Usage())) for prompt in plan.prompts])  # no reply is generated
            table = json.loads(rows.to_json(orient="records", double_precision=15))
            yield {"experiment": plan.experiment, "variant": plan.variant, "rows": table, "trace": trace.to_dict()}

    description, plans = local.describe(), scenarios(dataset.documents[:docs], questions, seed)
    runner = Runner(
        store, [{digest([description, repeats, local.cache.max_bytes, asdict(plan)]): plan} for plan in plans]
    )
    settings = {"docs": docs, "requests": requests, "repeats": repeats, "seed": seed}
    notes = [f"Nothing is reused on this model: {local.why_no_reuse}."] if local.why_no_reuse else []
    manifest = store.start(model=description, data=dataset.name, settings=settings, notes=notes, trials=runner.keys)
    runner.run(perform, progress=progress)
    result = ReuseResult(manifest, runner.finished())
    if store.folder:
        result.save(store.folder)
    return result
