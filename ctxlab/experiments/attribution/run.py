"""Which reading of a model finds the passage that answers the question?"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from ctxlab.attention.heads import save_heads
from ctxlab.attention.scores import Head
from ctxlab.core import InputError, UnsupportedModel
from ctxlab.core.text import digest
from ctxlab.experiments.attribution import trials
from ctxlab.experiments.attribution.design import Example, splits
from ctxlab.experiments.attribution.heads import Evidence
from ctxlab.experiments.attribution.result import AttributionResult
from ctxlab.experiments.models import ModelChoice, open_local_model
from ctxlab.experiments.report import reader_notes
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.load import load, require_complete

DEFAULT_HEADS = 4
Plan = tuple[str, Example]  # "choosing", "thorough" or "brief"


def attribution(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    docs: int = 10,
    examples: int = 40,
    heads: int = DEFAULT_HEADS,
    layers: int | None = None,
    questions: int = 100,
    thorough: int = 20,
    max_tokens: int = 20,
    save: bool = False,
    seed: int = 0,
    out: Folder | None = None,
    cluster: Any = None,
    progress: bool = True,
) -> AttributionResult:
    """Choose `heads` retrieval heads on `examples` questions, then test them and BM25 on `questions` others.

    The first `thorough` of those also get every other method, the masking check and the reranker, which together
    cost about `docs` + 4 prefills each. `save` makes the heads this model's default for `attribute`.
    `layers` keeps the choice to the first so many layers; the reranker then never runs the rest.
    """
    if min(heads - 1, questions, thorough) < 0 or (layers is not None and layers < 1):
        raise InputError("heads and layers must be at least 1, and questions and thorough 0 or more.")
    store, dataset = Store(out, "attribution"), require_complete(load(data, corpus))
    chosen, tested = splits(dataset, docs, examples, questions, seed)
    local = open_local_model(model, "Attribution")
    if local.why_no_attention:
        raise UnsupportedModel(f"ctxlab cannot read the attention of {local.name}: {local.why_no_attention}.")
    config = local.model.config.get_text_config(decoder=True)
    among = min(layers or config.num_hidden_layers, config.num_hidden_layers) * config.num_attention_heads
    if heads > among // 2:
        raise InputError(f"heads is {heads}; use at most {among // 2}, half of those to choose among.")
    for example in chosen + tested:
        local.require_fit(local.count_tokens(example.prompt), max_tokens)

    description = local.describe()

    def keyed(kind: str, example: Example, *settings: Any) -> dict[str, Plan]:
        return {digest([description, kind, asdict(example), asdict(example.prompt), *settings]): (kind, example)}

    first = [keyed("choosing", example) for example in chosen]
    basis = digest([[[*group] for group in first], heads, layers])
    second = [keyed("thorough", example, basis, max_tokens, seed) for example in tested[:thorough]]
    second += [keyed("brief", example, basis) for example in tested[thorough:]]
    settings = {"docs": docs, "heads": heads, "layers": layers, "max_tokens": max_tokens, "seed": seed}
    notes = reader_notes(dataset)
    if len(chosen) < examples or len(tested) < questions:
        notes.append(f"The data has only {len(chosen)} usable questions to choose on, and {len(tested)} to hold out.")
    keys = [key for group in first + second for key in group]
    manifest = store.start(model=description, data=dataset.name, settings=settings, notes=notes, trials=keys)

    choosing = Runner(store, first)
    choosing.run(partial(_perform, {"choosing": partial(trials.choosing, local)}), progress=progress, cluster=cluster)
    evidence = Evidence.of(choosing.finished(), layers)
    best = evidence.best(heads)
    if save:
        save_heads(local, best, {"data": dataset.name, "examples": len(chosen), "docs": docs, "seed": seed})

    testing, measure = Runner(store, second), trials.HeldOut(local, best, evidence.readable, max_tokens, seed)
    if second:
        measures = {"thorough": measure.thorough, "brief": measure.brief}
        testing.run(partial(_perform, measures), progress=progress, cluster=cluster)
    result = AttributionResult(manifest, choosing.finished() + testing.finished())
    if store.folder:
        result.save(store.folder)
    return result


def find_heads(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    docs: int = 10,
    examples: int = 40,
    heads: int = DEFAULT_HEADS,
    layers: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> list[Head]:
    """Find the model's retrieval heads, best first, and save them as its default for `attribute`."""
    settings: dict[str, Any] = {"docs": docs, "examples": examples, "heads": heads, "layers": layers, "seed": seed}
    return attribution(model, data, corpus=corpus, questions=0, save=True, progress=progress, **settings).heads


def _perform(measures: Mapping[str, Callable[[Example], Trial]], plans: list[Plan]) -> Iterator[Trial]:
    for kind, example in plans:
        trial = measures[kind](example)
        trial["scores"]["bm25"] = list(example.bm25)
        yield {"kind": kind, "question": asdict(example.question), "gold": example.gold, **trial}
