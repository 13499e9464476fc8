"""The model as a strategy gets it: every call is recorded, and every hosted call is paid for out of the budget."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ctxlab.caching.prices import Price, cost_usd
from ctxlab.caching.tokens import estimate_tokens
from ctxlab.core import Call, CallFailed, CtxlabError, DoesNotFit, Model, Prompt, Reply, Trace, Usage
from ctxlab.core.text import digest
from ctxlab.runs.budget import Budget

LOCAL_MAX_TOKENS = 64
_COUNT_MARGIN = 1.02  # the counting endpoint calls its figure an estimate

StandIn = Callable[[Prompt, str], Reply]  # answers in the model's place, given the prompt and the request's hash


@dataclass
class Recording:
    """A trace, with what the runner knows about each of its calls, in the same order."""

    trace: Trace = field(default_factory=Trace)
    ledger: list[dict[str, Any]] = field(default_factory=list)
    fatal: CtxlabError | None = None  # such as a spent budget: it ends the run, even if the strategy catches it
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, call: Call, **entry: Any) -> None:
        with self._lock:
            self.trace.calls.append(call)
            self.ledger.append(entry)


@dataclass(frozen=True)
class Recorder:
    """`salt` keeps this arm's hosted cache apart from the others'. It is added below the trace and its hashes."""

    model: Any
    description: Mapping[str, Any]
    budget: Budget
    max_tokens: int | None = None
    salt: str | None = None
    stand_in: StandIn | None = None
    offline: bool = False  # estimate a hosted model's tokens, rather than ask it
    lane: str = "main"
    recording: Recording = field(default_factory=Recording)

    @property
    def name(self) -> str:
        return str(self.model.name)

    @property
    def window(self) -> int | None:
        return self.model.window

    @property
    def is_hosted(self) -> bool:
        return bool(self.description["kind"] == "hosted")

    @property
    def reply_limit(self) -> int:
        return self.max_tokens or getattr(self.model, "max_tokens", LOCAL_MAX_TOKENS)

    @property
    def max_concurrency(self) -> int:
        return 1 if self.stand_in else getattr(self.model, "max_concurrency", 1)

    def halt(self) -> None:
        """Let no further paid call of the run start, on any lane."""
        self.budget.halt.set()

    def count_tokens(self, prompt: Prompt) -> int:
        if self.offline and self.is_hosted:
            return sum(estimate_tokens(block.text, self.name) for block in prompt)
        return int(self.sender.count_tokens(prompt))  # with the salt, to which replayed thinking is bound

    def fork(self, lane: str, model: Model | None = None) -> "Recorder":
        if model is None:
            return replace(self, lane=lane)
        return replace(self, lane=lane, model=model, description=model.describe(), max_tokens=None)

    def generate(self, prompt: Prompt, max_tokens: int | None = None) -> Reply:
        max_tokens = max_tokens or self.reply_limit
        request = self.request_hash(prompt, max_tokens)
        call = Call(prompt, None, started=time.time(), lane=self.lane)
        try:
            if self.stand_in:
                reply = self.stand_in(prompt, request)
            elif self.is_hosted:
                reply = self._paid(prompt, max_tokens)
            else:
                reply = self.model.generate(prompt, max_tokens)
        except DoesNotFit as error:
            # It was never read, and a whole corpus would be saved again for every question.
            outline = prompt.with_blocks(replace(block, text="") for block in prompt)
            self.recording.add(
                replace(call, prompt=outline, error=str(error)), request=request, misfit=error.tokens or 0
            )
            raise
        except CallFailed as error:
            known = {"cost_usd": error.usage and self.budget.cost(self.name, error.usage, {})} if self.is_hosted else {}
            self.recording.add(replace(call, error=str(error)), request=request, **known)
            raise
        except CtxlabError as error:
            self.recording.fatal = error
            raise
        cost = self.budget.cost(self.name, reply.usage, reply.details) if self.is_hosted else None
        bill = {"billed_on": self.name, "cost_usd": cost} if self.is_hosted else {}
        self.recording.add(replace(call, reply=reply), request=request, **bill)
        return reply

    def request_hash(self, prompt: Prompt, max_tokens: int) -> str:
        return digest([self.description, self.lane, max_tokens, asdict(prompt)])

    def worst_case(self, prompt: Prompt, max_tokens: int, **details: Any) -> tuple[float | None, int]:
        """Dollars and tokens."""
        modifiers = {**getattr(self.model, "price_modifiers", {}), **details}
        self.budget.require_cap(self.name, modifiers)
        tokens = self.sender.count_tokens(prompt)
        if self.window and tokens > self.window:
            raise DoesNotFit(
                f"The prompt has {tokens:,} tokens, but the window of {self.name} is {self.window:,}.", tokens
            )
        tokens = int(tokens * _COUNT_MARGIN)
        return self.budget.worst_usd(self.name, tokens, max_tokens, modifiers), tokens + max_tokens

    @property
    def sender(self) -> Any:
        return self.model.salted(self.salt) if self.salt and hasattr(self.model, "salted") else self.model

    def _paid(self, prompt: Prompt, max_tokens: int) -> Reply:
        # Calls queue at the budget, where a halt reaches them, rather than for the model's own slots.
        with self.budget.reserve(self.name, *self.worst_case(prompt, max_tokens), self.max_concurrency) as settle:
            try:
                reply: Reply = self.sender.generate(prompt, max_tokens)
            except (CallFailed, DoesNotFit) as error:
                if isinstance(error, DoesNotFit) or error.usage == Usage():  # turned away, so not billed
                    settle(Usage(), {})
                raise
            settle(reply.usage, reply.details)
            return reply


def billed(trace: Trace, ledger: Sequence[Mapping[str, Any]], pricing: Mapping[str, Any]) -> float:
    """A trial's hosted cost, or NaN if any is unknown. A price given now replaces the one that it was run under."""
    total = 0.0
    for call, entry in zip(trace, ledger, strict=True):
        cost = entry.get("cost_usd", 0.0)
        if call.reply and pricing["price"] and entry.get("billed_on") == pricing["model"]:
            price = Price(**pricing["price"])
            cost = cost_usd(pricing["model"], call.reply.usage, price=price, details=call.reply.details)
        total += math.nan if cost is None else cost
    return total


class Diverged(BaseException):
    """A strategy asked for something that its saved trial does not hold. Its own `except Exception` must not see it."""


def replaying(trace: Trace, ledger: Sequence[Mapping[str, Any]]) -> StandIn:
    """Gives a saved trial's replies back, each once, to the very requests that got them."""
    waiting: dict[str, list[tuple[Call, Mapping[str, Any]]]] = {}
    for call, entry in zip(trace, ledger, strict=True):
        waiting.setdefault(entry["request"], []).append((call, entry))

    def stand_in(prompt: Prompt, request: str) -> Reply:
        if not waiting.get(request):
            raise Diverged
        call, entry = waiting[request].pop(0)
        if call.reply:
            return call.reply
        raise DoesNotFit(str(call.error), entry["misfit"] or None) if "misfit" in entry else CallFailed(str(call.error))

    return stand_in
