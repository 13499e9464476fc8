"""The arms of the experiment. Each is a plain strategy that plays a whole conversation."""

import inspect
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ctxlab.core import Block, DoesNotFit, InputError, Model, Prompt, ToolCall
from ctxlab.strategies.blocks import rules_block
from ctxlab.strategies.fan_out import why_unusable
from ctxlab.strategies.history import History, Policy, Trigger, compact, keep_everything, mask, summarise, truncate
from ctxlab.strategies.history.policies import reload_index
from ctxlab.strategies.memory import READ, SAVE, TOOLS, Memory
from ctxlab.strategies.protocol import Answer, Strategy, StrategyModel
from ctxlab.strategies.tool_loop import Handler
from ctxlab.tasks.scoring import ABSTENTION
from ctxlab.tasks.task import Task

Choice = str | Policy | Strategy
Choices = Choice | Iterable[Choice] | Mapping[str, Choice]

DEFAULT_POLICIES = ("full", "truncate", "mask", "summarise", "compact", "memory")
SERVER_POLICIES = ("server-edit", "server-compact")
NAMES = (*DEFAULT_POLICIES, "subagent", *SERVER_POLICIES)
ACKNOWLEDGEMENT = "Noted."

_RULES = (
    "You help to run some depots. Remember the facts in the messages and logs. When asked for one, reply with its "
    f'latest value alone. If you cannot find it, reply "{ABSTENTION}".'
)
_MEMORY_RULES = "Older messages will be removed, so save each fact to memory, and read it from there when asked."
_READ_LOG = "Read the log. Reply in one sentence with any notice in it, keeping its names and numbers."
_MEMORY_STEPS = 3  # a miss, a read and the answer
_MISFITS_BEFORE_GIVING_UP = 100  # recording a history that only grows would take quadratic time and space


def _saving(subject: str, value: int) -> list[Block]:
    return [
        Block("fact", f"The {subject} is {value}."),
        Block("save", role="assistant", call=ToolCall(f"save_{value}", SAVE.name, {"note": f"{subject}: {value}"})),
        Block("saved", f"Saved as {subject.lower()}.", result_of=f"save_{value}"),
        Block("reply", ACKNOWLEDGEMENT, role="assistant"),
    ]


# It ends on a save: after an example that ends on a read, a small model reads whatever it is told.
_MEMORY_EXAMPLE = (
    *_saving("Harlow dock number", 12),
    Block("question", "What is the Harlow dock number?"),
    Block("read", role="assistant", call=ToolCall("read", READ.name, {"name": "Harlow dock number"})),
    Block("note", "12", result_of="read"),
    Block("answer", "12", role="assistant"),
    *_saving("Selby shelf count", 85),
)


def named_choices(policies: Choices) -> dict[str, Choice]:
    if isinstance(policies, str):
        policies = policies.replace(",", " ").split()
    elif callable(policies):
        policies = [policies]
    pairs = policies.items() if isinstance(policies, Mapping) else ((None, each) for each in policies)
    choices: dict[str, Choice] = {}
    for label, given in pairs:
        if any(given is factory for factory in (truncate, mask, summarise, compact)):
            given = given.__name__  # type: ignore[union-attr]
        if isinstance(given, str):
            given = given.lower().replace("_", "-").replace("summarize", "summarise")
        if not callable(given) and given not in NAMES:
            raise InputError(f"Unknown policy {given!r}; use {', '.join(NAMES)}, or a function.")
        name = str(label or (given if isinstance(given, str) else getattr(given, "__name__", "custom")))
        if name in choices:
            raise InputError(f"Two policies are called {name!r}. Name them: policies={{'one': ..., 'other': ...}}.")
        choices[name] = given
    if not choices:
        raise InputError("There is no policy to run; name at least one, such as truncate.")
    return choices


def as_strategy(choice: Choice, trigger: Trigger, summariser: Model | None, summary_tokens: int) -> Strategy:
    """A generator is a strategy already. Any other function is a policy."""
    if callable(choice):
        return choice if inspect.isgeneratorfunction(choice) else _with_policy(choice, trigger)  # type: ignore[arg-type,return-value]
    if choice == "memory":
        return _with_memory(trigger)
    if choice == "subagent":
        return _with_policy(truncate(), trigger, _read_by_subagent)
    policies = {
        "truncate": truncate(),
        "mask": mask(),
        "summarise": summarise(summariser=summariser, max_tokens=summary_tokens),
        "compact": compact(summariser=summariser, max_tokens=summary_tokens),
    }
    return _with_policy(policies.get(choice, keep_everything), trigger)  # the server's arms send everything too


ToolUse = Callable[[Sequence[Block], StrategyModel], Sequence[Block]]


def _as_given(tool_use: Sequence[Block], model: StrategyModel) -> Sequence[Block]:
    return tool_use


def _read_by_subagent(tool_use: Sequence[Block], model: StrategyModel) -> Sequence[Block]:
    call, log = tool_use
    reply = model.fork("subagent").generate(Prompt([rules_block(_READ_LOG), Block("log", log.text)]))
    conclusion = "" if why_unusable(reply) else reply.text.strip()
    return call, replace(log, text=conclusion or "The subagent failed, so the log is unread.", is_error=not conclusion)


def _with_policy(policy: Policy, trigger: Trigger, deliver: ToolUse = _as_given) -> Strategy:
    def strategy(task: Task, model: StrategyModel) -> Iterator[Answer]:
        yield from _converse(task, model, History([rules_block(_RULES)], model, policy, trigger), None, deliver)

    return strategy


def _with_memory(trigger: Trigger) -> Strategy:
    def strategy(task: Task, model: StrategyModel) -> Iterator[Answer]:
        # A new folder for every play, so that neither another trial nor a replay of this one finds notes in it.
        with tempfile.TemporaryDirectory(prefix="ctxlab-memory-") as folder:
            memory = Memory(folder)
            start = Prompt([rules_block(f"{_RULES} {_MEMORY_RULES}")], tools=TOOLS, tool_example=_MEMORY_EXAMPLE)
            history = History(start, model, reload_index(memory), trigger)
            yield from _converse(task, model, history, memory.handlers(), _as_given)

    return strategy


def _converse(
    task: Task, model: StrategyModel, history: History, handlers: Mapping[str, Handler] | None, deliver: ToolUse
) -> Iterator[Answer]:
    misfits = 0
    for message in task:
        if misfits >= _MISFITS_BEFORE_GIVING_UP:
            yield Answer("", "does_not_fit")
            continue
        tool_use = getattr(message, "tool_use", ())
        history.add(Block("user", str(message)), *(tool_use and deliver(tool_use, model)))
        try:
            answer, misfits = history.answer(handlers, _MEMORY_STEPS), 0
        except DoesNotFit:
            answer, misfits = Answer("", "does_not_fit"), misfits + 1
        if not answer.text.strip():  # the next message still needs a turn of its own
            history.add(Block("reply", ACKNOWLEDGEMENT, role="assistant"))
        yield answer
