"""Run the experiment on long conversations."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import InputError, Model
from ctxlab.core.text import digest
from ctxlab.experiments.budgeted import run_within_budget
from ctxlab.experiments.conversation.arms import DEFAULT_POLICIES, SERVER_POLICIES, Choices, as_strategy, named_choices
from ctxlab.experiments.conversation.rehearsal import expected_cost
from ctxlab.experiments.conversation.result import ConversationResult
from ctxlab.experiments.conversation.server import CLIENT_SIDE_TWINS, server_side
from ctxlab.experiments.conversation.stage import Plan, Stage, Windowed
from ctxlab.experiments.models import PRICED_AS, ModelChoice, open_model
from ctxlab.runs.budget import Budget
from ctxlab.runs.runner import Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.strategies.history import Trigger
from ctxlab.tasks.conversations import LINE_TOKENS, generate_conversation
from ctxlab.tasks.scoring import Scorer, find_scorer, scorer_name

_DEFAULT_TRIGGER = Trigger()
_LOCAL_REPLY_TOKENS = 40
_WINDOWS_PER_LOG = _WINDOWS_PER_SUMMARY = 1 / 12


def conversation(
    model: ModelChoice = None,
    *,
    policies: Choices = DEFAULT_POLICIES,
    turns: int = 40,
    window: int | None = None,
    conversations: int = 3,
    trigger: Trigger = _DEFAULT_TRIGGER,
    summariser: ModelChoice = None,
    summary_tokens: int | None = None,
    every_turn: bool | None = None,
    max_tokens: int | None = None,
    scorer: str | Scorer = "words",
    budget: float | None = None,
    token_budget: int | None = None,
    price: Price | None = None,
    priced_as: str = PRICED_AS,
    dry_run: bool = False,
    cluster: Any = None,
    seed: int = 0,
    out: Folder | None = None,
    progress: bool = True,
) -> ConversationResult | pd.DataFrame:
    """Play the same seeded conversations under each policy, and measure what is recalled and what it costs.

    `policies` holds names, policy functions or whole strategies, or maps labels to them. `window` holds the model to
    that many tokens, by default 1,500; the logs grow with it, so that 40 turns outgrow it. `summariser` is
    another model for the `summarise` and `compact` arms. Unless `every_turn` is set, as it is by default on Claude,
    turns that ask nothing get a scripted acknowledgement. Budgets, `dry_run` and `cluster` work as in `compare`.
    """
    choices, scorer = named_choices(policies), find_scorer(scorer)
    limits = {"window": window, "conversations": conversations, "summary_tokens": summary_tokens}
    for name, value in (limits | {"max_tokens": max_tokens}).items():
        if value is not None and (not isinstance(value, int) or value < 1):
            raise InputError(f"{name} is {value!r}; give a whole number, at least 1.")
    generate_conversation(turns, 1)  # a bad length is found before the model is loaded
    model, writer = open_model(model), None if summariser is None else open_model(summariser)
    window = _window(model, window)
    log_lines = max(1, round(_WINDOWS_PER_LOG * window / LINE_TOKENS))
    played = [generate_conversation(turns, log_lines, f"{seed}-{number}") for number in range(conversations)]

    hosted = model.describe()["kind"] == "hosted"
    priced_as, every_turn = model.name if hosted else priced_as, hosted if every_turn is None else every_turn
    cap = Budget(budget, token_budget, {priced_as: price} if price else {})
    max_tokens = max_tokens or (None if hosted else _LOCAL_REPLY_TOKENS)
    # A hosted summariser gets its own limit, since its thinking counts against it.
    summary_tokens = summary_tokens or getattr(writer or model, "max_tokens", None)
    summary_tokens = summary_tokens or max(1, round(_WINDOWS_PER_SUMMARY * window))

    def stage(reader: Model) -> Stage:
        held = Windowed(reader, window)
        return Stage(held, held.describe(), cap, max_tokens, offline=dry_run, every_turn=every_turn)

    main, arms = stage(model), {}
    for name, choice in choices.items():
        on_server = isinstance(choice, str) and choice in SERVER_POLICIES
        arm_stage = stage(server_side(model, str(choice), window, trigger)) if on_server else main
        strategy = as_strategy(choice, trigger, writer, summary_tokens)
        if on_server and dry_run:
            size_alone = Trigger(trigger.window_share, tool_share=None, turns=None)
            strategy = as_strategy(CLIENT_SIDE_TWINS[str(choice)], size_alone, None, summary_tokens)
        arms[name] = strategy, arm_stage
    # Conversation by conversation, so that a run which is stopped is still paired.
    plans = [Plan(name, strategy, each, on) for each in played for name, (strategy, on) in arms.items()]
    if dry_run:
        return expected_cost(plans, priced_as, price, writer, round(_WINDOWS_PER_SUMMARY * window))

    paid = [each for each in (model, writer) if each and each.describe()["kind"] == "hosted"]
    for each in paid:
        cap.require_cap(each.name)
    store = Store(Path("out/conversation") if paid and out is None else out, "conversation")
    runner = Runner(store, [{_key(plan): plan} for plan in plans], Plan.stands)
    facts: dict[str, Any] = {
        "model": main.description,
        "summariser": writer and writer.describe(),
        "settings": {
            "policies": list(arms),
            "turns": turns,
            "window": window,
            "conversations": conversations,
            "trigger": asdict(trigger),
            "summary_tokens": summary_tokens,
            "every_turn": every_turn,
            "seed": seed,
        },
        "pricing": {"model": priced_as, "price": price and asdict(price)},
        "scorer": scorer_name(scorer),
        "notes": [],
        "trials": runner.keys,
    }

    unfinished = store if paid else None  # so that a worker is not sent the saved trials

    def perform(group: Sequence[Plan]) -> Iterator[Trial]:
        for plan in group:
            for each in (model, writer):  # each trial starts cold, as the salt makes it on Claude
                if each and each.describe()["kind"] == "local":
                    each.cache.clear()  # type: ignore[attr-defined]
            yield (
                plan.perform_resumably(unfinished, f"{_key(plan)}-unfinished")
                if unfinished
                else plan.perform(plan.new_stage())
            )

    def work() -> None:
        runner.run(perform, progress=progress, halt=cap.halt, cluster=cluster)

    result = ConversationResult(*run_within_budget(work, runner, store, cap, facts), scorer)
    if store.folder:
        result.save(store.folder)
    return result


def _window(model: Model, wanted: int | None) -> int:
    if wanted and model.window and wanted > model.window:
        raise InputError(f"window is {wanted:,}, but {model.name} holds {model.window:,} tokens. Give at most that.")
    return wanted or min(1500, model.window or 1500)


def _key(plan: Plan) -> str:
    """What replaying the arm would not notice. It notices the rest, such as a changed trigger or summariser."""
    stage, played = plan.stage, plan.conversation
    logs = [block.text for message in played.messages for block in message.tool_use]
    return digest(
        [stage.description, stage.reply_limit, stage.every_turn, plan.policy, played.id, played.messages, logs]
    )
