"""Run the position sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ctxlab.core import Block, Call, DoesNotFit, InputError, Model, Reply, Trace
from ctxlab.core.text import digest
from ctxlab.experiments.models import ModelChoice, open_model
from ctxlab.experiments.position.design import SWEEP, Variant, check_positions, plan, slot_name
from ctxlab.experiments.position.result import PositionResult
from ctxlab.experiments.report import reader_notes
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.load import load, require_complete
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name

if TYPE_CHECKING:
    from ctxlab.models.local.attention_map import AttentionMap
    from ctxlab.models.local.model import LocalModel

MAX_TOKENS, KEY_VALUE_MAX_TOKENS = 20, 100  # a UUID alone is over 30 tokens


def position(
    model: ModelChoice = None,
    data: Any = None,
    *,
    corpus: Any = None,
    docs: int = 10,
    positions: Sequence[int] | None = None,
    questions: int | None = 100,
    max_tokens: int | None = None,
    controls: bool = True,
    scorer: str | Scorer = "words",
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> PositionResult:
    """Move each question's gold passage through `docs` slots, and measure the answer and the attention.

    `positions` count from 0. `questions=None` takes them all. With `out`, each trial is saved there as it ends, a
    rerun resumes, and the report is written at the end.
    """
    positions, scorer = check_positions(docs, positions), find_scorer(scorer)
    if max_tokens is not None and max_tokens < 1:
        raise InputError(f"max_tokens is {max_tokens}; the reply needs at least 1 token.")
    store, dataset = Store(out, "position"), require_complete(load(data, corpus))
    max_tokens = max_tokens or (KEY_VALUE_MAX_TOKENS if dataset.key_value else MAX_TOKENS)
    variants, notes = plan(dataset, docs, positions, questions, controls, seed)
    model = open_model(model)
    if (description := model.describe())["kind"] == "hosted":
        raise InputError("The position sweep reads attention, which a hosted model does not show. Use a local model.")

    perform = partial(_generate, model, max_tokens)
    if description["kind"] == "local":
        local = cast("LocalModel", model)
        if not local.tokenizer.chat_template:  # nothing else tells a base model that an answer comes next
            cue = [Block("cue", "Answer:")]
            variants = [[replace(each, prompt=each.prompt.extended(cue)) for each in group] for group in variants]
        notes += _preflight(local, variants, max_tokens)
        perform = partial(_read, local, max_tokens)
    groups = [{digest([description, max_tokens, asdict(variant)]): variant for variant in group} for group in variants]
    runner = Runner(store, groups)
    manifest = store.start(
        model=description,
        data=dataset.name,
        settings={"docs": docs, "positions": positions, "max_tokens": max_tokens, "controls": controls, "seed": seed},
        scorer=scorer_name(scorer),
        notes=[*notes, *reader_notes(dataset)],
        trials=runner.keys,
    )
    runner.run(perform, progress=progress)
    result = PositionResult(manifest, runner.finished(), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def _preflight(model: "LocalModel", groups: list[list[Variant]], max_tokens: int) -> list[str]:
    """Refuse a sweep in which nothing fits, and warn of what would make its numbers mislead."""
    if all(_misfit(model, group[0], max_tokens) for group in groups):
        raise DoesNotFit(f"No question fits; use fewer documents. {_misfit(model, groups[0][0], max_tokens)}")
    notes = []
    if model.render(groups[0][0].prompt).text.rstrip().endswith("<think>"):
        notes.append(
            "This model's template opens a thought, so the log-probability is not that of an answer, and a short reply "
            'ends before one. Load it with template_options={"enable_thinking": False}.'
        )
    if model.why_no_attention:
        notes.append(f"Attention was not measured on {type(model.model).__name__}: {model.why_no_attention}.")
    shortest = (min(len(model.tokenizer.tokenize(answer)) for answer in group[0].question.answers) for group in groups)
    if long_answers := sum(tokens > max_tokens for tokens in shortest):
        notes.append(
            f"{long_answers} answers need more than {max_tokens} tokens and cannot be right. Raise max_tokens."
        )
    return notes


def _misfit(model: "LocalModel", variant: Variant, max_tokens: int) -> DoesNotFit | None:
    try:
        answer_tokens = len(model.tokenizer.tokenize(variant.question.answers[0]))
        model.require_fit(model.count_tokens(variant.prompt), max(max_tokens, answer_tokens))
    except DoesNotFit as error:
        return error
    return None


def _read(model: "LocalModel", max_tokens: int, variants: list[Variant]) -> Iterator[Trial]:
    """One question's variants as one batch, so that they share their prefixes and their decoding steps."""
    misfits = [_misfit(model, variant, max_tokens) for variant in variants]
    prompts = [variant.prompt for variant, misfit in zip(variants, misfits, strict=True) if not misfit]
    query = None if model.why_no_attention else "question"
    readings = iter(model.read(prompts, answer=variants[0].question.answers[0], query=query, max_tokens=max_tokens))
    for variant, misfit in zip(variants, misfits, strict=True):
        if misfit:
            yield _trial(variant, None, misfit)
            continue
        reading = next(readings)
        seen = reading.attention if variant.condition == SWEEP else None
        trial = {**_trial(variant, reading.reply), "logprob": reading.logprob, "attention": seen and _by_layer(seen)}
        if variant.position is not None:
            before = (seen.rendered if seen else model.render(variant.prompt)).spans[slot_name(variant.position)].start
            trial["depth"] = before / trial["prompt_tokens"]
        yield trial


def _generate(model: Model, max_tokens: int, variants: list[Variant]) -> Iterator[Trial]:
    for variant in variants:
        try:
            yield _trial(variant, model.generate(variant.prompt, max_tokens))
        except DoesNotFit as misfit:
            yield _trial(variant, None, misfit)


def _trial(variant: Variant, reply: Reply | None, misfit: DoesNotFit | None = None) -> Trial:
    return {
        "question": {**asdict(variant.question), "candidates": []},
        "condition": variant.condition,
        "position": variant.position,
        "prompt_hash": digest(asdict(variant.prompt)),
        "prompt_tokens": reply.usage.prompt if reply else misfit and misfit.tokens,
        "logprob": None,
        "attention": None,
        "trace": Trace([Call(variant.prompt, reply, error=str(misfit) if misfit else None)]).to_dict(),
    }


def _by_layer(seen: "AttentionMap") -> dict[str, Any]:
    """Each block's mass in each layer, as the mean over heads, and the mass that even attention would give it."""
    weights, even = seen.weights[seen.layers].mean(1, dtype=float), seen.uniform()
    blocks = {
        name: {"mass": weights[:, at].sum(1).round(7).tolist(), "uniform": even[at].sum()}
        for name, at in seen.groups().items()
    }
    return {"layers": seen.layers, "blocks": blocks}
