"""Play a recorded conversation through a history policy. No model is called: every reply is the recorded one."""

from dataclasses import dataclass, field, replace
from itertools import groupby

from ctxlab.caching.prefix import Reader
from ctxlab.caching.tokens import estimate_tokens
from ctxlab.core import Block, Call, DoesNotFit, InputError, Model, Prompt, Reply, Usage
from ctxlab.models.claude.request import to_request
from ctxlab.strategies.history import Edit, History, Policy, Trigger
from ctxlab.tasks.transcripts import Transcript

_FILLER = " word"
_CLOSING = Block("closing turn", ".")


@dataclass(frozen=True)
class Pace:
    """Transcripts have no times, so these are assumed."""

    turn_seconds: float  # before a call that answers something the user said
    step_seconds: float  # before any other: the next step of a tool loop, or the call after a summary


@dataclass
class Played:
    calls: list[Call] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    now: float = 0.0


@dataclass(frozen=True)
class StandIn:
    """A policy's view of `priced_as`, with another window. Its every reply is `summary_tokens` of filler."""

    priced_as: str
    window: int | None
    summary_tokens: int
    pace: Pace
    reader: Reader
    played: Played = field(default_factory=Played)
    lane: str = "main"

    def count_tokens(self, prompt: Prompt) -> int:
        """The estimate that the call is later priced on."""
        if prompt.blocks[-1].role != "user":
            prompt = prompt.extended([_CLOSING])
        return round(self.reader.read(to_request(prompt, self.priced_as, max_tokens=1)).estimates[-1])

    def fork(self, lane: str, model: Model | None = None) -> "StandIn":
        if model is not None and model.name != self.priced_as:
            raise InputError(
                f"A replay prices every call on {self.priced_as}, and a policy asks for {model.name}. "
                "Leave out its summariser=; summary_usd shows what the summaries cost."
            )
        return replace(self, lane=lane)

    def generate(self, prompt: Prompt, max_tokens: int | None = None) -> Reply:
        tokens = min(self.summary_tokens, max_tokens or self.summary_tokens)
        if self.window and (size := self.count_tokens(prompt)) + tokens > self.window:
            raise DoesNotFit(f"The prompt has {size:,} tokens, and the window is {self.window:,}.", size)
        words = round(tokens * 1000 / estimate_tokens(_FILLER * 1000, self.priced_as))
        # Numbered, or one summary would be read from the cache that another wrote.
        text = f"{len(self.played.calls)}{_FILLER * (words - 1)}"
        return self.record(prompt, (Block("summary", text, role="assistant"),))

    def record(self, prompt: Prompt, blocks: tuple[Block, ...]) -> Reply:
        reply = Reply(blocks, Usage())
        self.played.calls.append(Call(prompt, reply, started=self.played.now, lane=self.lane))
        self.played.now += self.pace.step_seconds
        return reply


def play(transcript: Transcript, policy: Policy, trigger: Trigger, model: StandIn) -> Played:
    """One call for each of the assistant's turns, and the policy's own, each with its time in `started`."""
    model = replace(model, played=Played())
    start = Prompt(transcript.system or [Block("system", role="system")], tools=transcript.tools)
    history, has_user = History(start, model, policy, trigger), False
    for role, run in groupby(transcript.blocks, key=lambda block: block.role):
        blocks = tuple(run)
        if role == "user":
            has_user = True
            if model.played.calls and any(block.kind == "text" for block in blocks):
                model.played.now = model.played.calls[-1].started + model.pace.turn_seconds
        elif has_user:  # an opening greeting was not asked for
            model.record(history.prompt(), blocks)
        history.add(*blocks)
    model.played.edits = history.edits
    return model.played
