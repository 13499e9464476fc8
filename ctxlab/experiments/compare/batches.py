"""Run single-call arms through Message Batches, at half the price. A killed run picks the same batches up again."""

from collections.abc import Callable
from dataclasses import asdict

from ctxlab.core import CtxlabError, DoesNotFit, InputError, Prompt, Reply, Usage
from ctxlab.core.text import digest
from ctxlab.experiments.compare.design import Plan
from ctxlab.experiments.compare.rehearsal import rehearse
from ctxlab.runs.recorder import Recorder, StandIn
from ctxlab.runs.store import Store

_SUBMITTED = "batches"  # in the store: request id -> the batch that holds it


def run_batches(plans: list[Plan], recorder: Callable[[Plan], Recorder], store: Store) -> Callable[[Plan], StandIn]:
    """Submit one batch for each stream and wait. Returns what answers each trial from the results."""
    submitted: dict[str, str] = dict(store.get(_SUBMITTED) or {})
    results: dict[str, Reply | CtxlabError] = {}
    streams: dict[tuple[str, int], tuple[Recorder, dict[str, Prompt]]] = {}
    wanted, worst_usd, worst_tokens = [], 0.0, 0
    for plan in plans:
        model = recorder(plan)
        rehearsed = rehearse(plan, model)
        calls = rehearsed.trace.calls
        if len(calls) != 1 or calls[0].prompt.tools:
            raise InputError(
                f"{plan.arm} does not make exactly one call, so it cannot be batched. Run all the arms without batch."
            )
        if rehearsed.ledger[0]["request"] != model.request_hash(calls[0].prompt, model.reply_limit):
            raise InputError(f"{plan.arm} forks the model or sets its own max_tokens, so it cannot be batched.")
        wanted.append(request := _request_id(plan, model, calls[0].prompt))
        if request in submitted:
            continue
        try:
            usd, tokens = model.worst_case(calls[0].prompt, model.reply_limit, batch=True)
        except DoesNotFit as misfit:
            results[request] = misfit
            continue
        worst_usd, worst_tokens = worst_usd + (usd or 0), worst_tokens + tokens
        streams.setdefault(plan.stream, (model, {}))[1][request] = calls[0].prompt

    with model.budget.reserve(model.name, worst_usd, worst_tokens) as settle:
        for model, prompts in streams.values():
            submitted |= dict.fromkeys(prompts, model.sender.submit_batch(prompts, model.reply_limit))
            store.put(_SUBMITTED, submitted)
        for batch in dict.fromkeys(submitted[request] for request in wanted if request in submitted):
            results |= model.model.batch_replies(batch)
        settle(Usage(), {})
        for reply in (results.get(request) for _, prompts in streams.values() for request in prompts):
            if isinstance(reply, Reply):
                settle(reply.usage, reply.details)
    # What failed is sent again on the next run.
    store.put(_SUBMITTED, {k: v for k, v in submitted.items() if not isinstance(results.get(k), CtxlabError)})

    def answers(plan: Plan) -> StandIn:
        def stand_in(prompt: Prompt, _: str) -> Reply:
            result = results.get(_request_id(plan, model, prompt))
            if result is None:
                raise InputError(f"{plan.arm} built another prompt the second time. Take randomness from task.rng.")
            if isinstance(result, CtxlabError):
                raise result
            return result

        return stand_in

    return answers


def _request_id(plan: Plan, model: Recorder, prompt: Prompt) -> str:
    return digest([model.description, model.reply_limit, plan.stream, plan.question.id, asdict(prompt)])
