"""What the sweeps share: each prompt is asked once, of a local model or within a budget, and its trial is saved."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.caching.projection import project
from ctxlab.caching.tokens import unscaled_tokens
from ctxlab.core import Block, Call, CallFailed, DoesNotFit, InputError, Prompt, Reply, Trace, Usage
from ctxlab.core.text import digest
from ctxlab.experiments.batched import limits_of, read_in_batches
from ctxlab.experiments.budgeted import run_within_budget
from ctxlab.experiments.compare.rehearsal import cost_of_streams
from ctxlab.experiments.models import PRICED_AS, ModelChoice, open_model
from ctxlab.experiments.result import Result
from ctxlab.runs.budget import Budget
from ctxlab.runs.outcomes import correctness
from ctxlab.runs.recorder import Recorder, Recording, billed
from ctxlab.runs.runner import Plan, Runner, Trial
from ctxlab.runs.store import Folder, Store
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import outcome

if TYPE_CHECKING:
    from ctxlab.models.local.attention_map import AttentionMap
    from ctxlab.models.local.model import LocalModel

SWEEP, CLOSED_BOOK, GOLD_ONLY = "sweep", "closed-book", "gold-only"  # the condition of a trial, or of a control
_REPLY_TOKENS = 20


@dataclass(frozen=True)
class Probe:
    """One prompt. `evidence` names the blocks whose attention is read, and the first of them gives the depth."""

    question: Question
    prompt: Prompt
    arm: str  # the prompts of an arm share a hosted cache
    labels: Mapping[str, Any]  # saved with the trial
    evidence: tuple[str, ...] = ()


Summarise = Callable[["AttentionMap", Probe], dict[str, Any]]


class Sweep:
    """A model with its budget. A hosted one keeps its own limit on a reply, since thinking counts against it."""

    def __init__(
        self,
        model: ModelChoice,
        max_tokens: int | None,
        budget: Budget,
        price: Price | None,
        dry_run: bool,
        reply_tokens: int = _REPLY_TOKENS,
    ) -> None:
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"max_tokens is {max_tokens}; the reply needs at least 1 token.")
        opened = open_model(model)
        self.description, self._price = opened.describe(), price
        hosted = self.description["kind"] == "hosted"
        self.local = cast("LocalModel", opened) if self.description["kind"] == "local" else None
        self._priced_as = opened.name if hosted else PRICED_AS
        budget.prices |= {self._priced_as: price} if price else {}
        limit = max_tokens or (None if hosted else reply_tokens)
        self.model = Recorder(opened, self.description, budget, limit, offline=dry_run)
        self.max_tokens = self.model.reply_limit
        self._run_id = uuid.uuid4().hex
        if hosted and not dry_run:
            budget.require_cap(opened.name)

    def store(self, out: Folder | None, experiment: str) -> Store:
        """What is paid for is always saved."""
        return Store(Path("out", experiment) if self.model.is_hosted and out is None else out, experiment)

    def cued(self, prompt: Prompt) -> Prompt:
        """Nothing else tells a base model that an answer comes next."""
        is_base = self.local and not self.local.tokenizer.chat_template
        return prompt.extended([Block("cue", "Answer:")]) if is_base else prompt

    def warnings(self, prompt: Prompt, questions: Iterable[Question]) -> list[str]:
        """What about a local model would make the numbers mislead."""
        if not (model := self.local):
            return []
        notes = []
        if model.render(prompt).text.rstrip().endswith("<think>"):
            notes.append(
                "This model's template opens a thought, so the log-probability is not that of an answer, and a short "
                'reply ends before one. Load it with template_options={"enable_thinking": False}.'
            )
        if model.why_no_attention:
            notes.append(f"Attention was not measured on {type(model.model).__name__}: {model.why_no_attention}.")
        shortest = (min(len(model.tokenizer.tokenize(answer)) for answer in each.answers) for each in questions)
        if too_long := sum(tokens > self.max_tokens for tokens in shortest):
            notes.append(
                f"{too_long} answers need more than {self.max_tokens} tokens and cannot be right. Raise max_tokens."
            )
        return notes

    def expected_cost(self, probes: Iterable[Probe]) -> pd.DataFrame:
        streams: dict[tuple[str, int], list[Call]] = defaultdict(list)
        for probe in probes:
            streams[probe.arm, 0].append(Call(probe.prompt, Reply((), Usage())))
        table = cost_of_streams(streams, self.model, self._priced_as, self._price)
        return table.rename(columns={"strategy": "arm"})

    def keyed(self, groups: Iterable[Iterable[Any]]) -> list[dict[str, Any]]:
        return [{digest([self.description, self.max_tokens, asdict(each)]): each for each in group} for group in groups]

    def run(
        self,
        store: Store,
        groups: Sequence[Mapping[str, Plan]],
        perform: Callable[[list[Plan]], Iterable[Trial]],
        facts: Mapping[str, Any],
        progress: bool,
        cluster: Any,
    ) -> tuple[dict[str, Any], list[Trial]]:
        """The manifest, and the trials that finished before the budget ran out."""
        runner, budget = Runner(store, groups), self.model.budget
        pricing = {"model": self._priced_as, "price": self._price and asdict(self._price)}
        facts = {"model": self.description, **facts, "pricing": pricing, "trials": runner.keys}

        def work() -> None:
            runner.run(
                perform,
                progress=progress,
                workers=self.model.max_concurrency,
                batch_size=limits_of(self.local).prompts if self.local else 1,
                halt=budget.halt,
                cluster=cluster,
            )

        return run_within_budget(work, runner, store, budget, facts)

    def ask(self, probes: Sequence[Probe], attention: Summarise | None = None) -> Iterator[Trial]:
        """`attention` says what to save of a local model's attention: by default, the share on the evidence."""
        trials = self._read(self.local, probes, attention or _on_evidence) if self.local else map(self._send, probes)
        for probe, trial in zip(probes, trials, strict=True):
            question = {**asdict(probe.question), "candidates": []}
            yield {"question": question, **probe.labels, "prompt_hash": digest(asdict(probe.prompt)), **trial}

    def _read(self, model: "LocalModel", probes: Sequence[Probe], attention: Summarise) -> Iterator[Trial]:
        asked = ((probe.prompt, probe.question.answers[0]) for probe in probes)
        for probe, reading in zip(probes, read_in_batches(model, asked, self.max_tokens), strict=True):
            if isinstance(reading, DoesNotFit):
                failed = Trace([Call(probe.prompt, None, error=str(reading))])
                yield {"prompt_tokens": reading.tokens, "trace": failed.to_dict()}
                continue
            seen, size = reading.attention, reading.reply.usage.prompt
            trial = {"prompt_tokens": size, "logprob": reading.logprob}
            if probe.evidence:
                spans = (seen.rendered if seen else model.render(probe.prompt)).spans
                trial["achieved_depth"] = spans[probe.evidence[0]].start / size
                trial |= attention(seen, probe) if seen else {}
            yield {**trial, "trace": Trace([Call(probe.prompt, reading.reply)]).to_dict()}

    def _send(self, probe: Probe) -> Trial:
        model = replace(self.model, salt=digest([self._run_id, probe.arm]), recording=Recording())
        with suppress(DoesNotFit, CallFailed):
            model.generate(probe.prompt)
        [call], [entry] = model.recording.trace, model.recording.ledger
        trial = {
            "prompt_tokens": call.reply.usage.prompt if call.reply else entry.get("misfit") or None,
            "trace": model.recording.trace.to_dict(),
            "ledger": [entry],
            "salt": model.salt if model.is_hosted else None,
            "retry": call.reply is None and "misfit" not in entry,
        }
        if probe.evidence:  # estimated, since a hosted model does not say where its tokens fall
            sizes = [unscaled_tokens(block.text) for block in probe.prompt]
            before = [block.name for block in probe.prompt].index(probe.evidence[0])
            trial["achieved_depth"] = sum(sizes[:before]) / sum(sizes)
        return trial


def _on_evidence(seen: "AttentionMap", probe: Probe) -> dict[str, Any]:
    """Nothing, if the question comes before the evidence and so cannot see it. The first token is left out."""
    at = [token for name in probe.evidence for token in seen.rendered.spans[name] if token]
    if not (even := seen.uniform()[at].sum()):
        return {}
    mass = float(seen.weights[..., at][seen.layers].sum(-1).mean(dtype=float))
    return {"evidence": {"mass": mass, "vs_uniform": mass / even}}


class SweepResult(Result):
    """The columns and notes that every sweep has."""

    @cached_property
    def _costs(self) -> dict[str, Any]:
        pricing = self.manifest.get("pricing", {"model": PRICED_AS, "price": None})
        if self.is_billed:
            pairs = zip(self.traces, self._saved, strict=True)
            costs: Any = [billed(trace, trial["ledger"], pricing) for trace, trial in pairs]
        else:
            price = pricing["price"] and Price(**pricing["price"])
            costs = project((trace.calls[0] for trace in self.traces), pricing["model"], price=price)["cost_usd"]
        origin = "measured" if self.is_billed else "simulated"
        return {"cost_usd": costs, "cost_model": pricing["model"], "cost_origin": origin}

    def _table(self, own_columns: Callable[[Trial], Mapping[str, Any]]) -> pd.DataFrame:
        rows = []
        for trial, trace in zip(self._saved, self.traces, strict=True):
            question, reply = Question.from_dict(trial["question"]), trace.calls[0].reply
            failure = "error" if trial.get("retry") else "does_not_fit"
            rows.append(
                {
                    "question_id": question.id,
                    **own_columns(trial),
                    "logprob": trial.get("logprob"),
                    "prompt_tokens": trial["prompt_tokens"],
                    "condition": trial["condition"],
                    "outcome": outcome(reply.text, reply.stop, question, self.scorer) if reply else failure,
                    "question": question.text,
                    "reply": reply.text if reply else "",
                    "answer": question.answers[0],
                    "error": trace.calls[0].error or "",
                    "prompt_hash": trial["prompt_hash"],
                    "replayed": trial["replayed"],
                }
            )
        frame = pd.DataFrame(rows).astype({"logprob": float})
        frame.insert(frame.columns.get_loc("logprob"), "correct", correctness(frame["outcome"]))
        return frame.assign(**self._labels, **self._costs)

    def run_notes(self) -> list[str]:
        """What was said when the run began, and how it ended."""
        trials, manifest = self.trials, self.manifest
        notes = [*([manifest["stopped"]] if "stopped" in manifest else []), *manifest["notes"]]
        if errors := (trials["outcome"] == "error").sum():
            notes.append(f"{errors} calls failed and are not scored. Run it again to retry them.")
        if (cut := (trials.loc[trials["condition"] == SWEEP, "outcome"] == "cut_off").mean()) >= 0.1:
            limit = manifest["settings"]["max_tokens"]
            notes.append(f"{cut:.0%} of replies reached {limit} tokens without the answer; they count as wrong.")
        if self.is_billed:
            total = trials["cost_usd"].sum(skipna=False)
            bill = f"cost ${total:,.4f} by reported usage" if total >= 0 else "have an unknown cost"
            notes.append(f"These trials {bill}. A hosted model shows no attention or log-probability.")
        return notes


def bracketed(frame: pd.DataFrame, value: str, low: str, high: str, style: str = ".0f") -> list[str | float]:
    """Shares as percentages with their intervals, for a report's table."""
    rows = 100 * frame[[value, low, high]].to_numpy(float)
    return [x if pd.isna(x) else f"{x:{style}} [{a:{style}}, {b:{style}}]" for x, a, b in rows]
