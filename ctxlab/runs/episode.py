"""Play a strategy on one task, and decide whether a saved play still stands."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ctxlab.core import CallFailed, DoesNotFit, Trace
from ctxlab.runs.recorder import Diverged, Recorder, Recording, replaying
from ctxlab.strategies.protocol import Answer, Strategy, play
from ctxlab.tasks.task import Task


def run_episode(strategy: Strategy, task: Task, model: Recorder) -> dict[str, Any]:
    """The strategy's answers and calls as plain JSON. A call that fails or does not fit ends the episode."""
    answers: list[Answer] = []
    try:
        for answer in play(strategy, task, model):
            answers.append(answer)
    except (DoesNotFit, CallFailed) as error:
        answers.append(Answer("", "does_not_fit" if isinstance(error, DoesNotFit) else "error"))
    recording = model.recording
    if recording.fatal:
        raise recording.fatal
    # A strategy may catch a failed call and answer without it.
    calls = zip(recording.trace, recording.ledger, strict=True)
    failed = [call.reply is None and "misfit" not in entry for call, entry in calls if call.lane == "main"]
    return {
        "answers": [{**asdict(answer), "citations": list(answer.citations)} for answer in answers],
        "retrieved": task.retrieved,
        "trace": model.recording.trace.to_dict(),
        "ledger": model.recording.ledger,
        "salt": model.salt if model.is_hosted else None,
        "retry": any(answer.stop == "error" for answer in answers) or any(failed[-1:]),
    }


def still_stands(saved: Mapping[str, Any], strategy: Strategy, task: Task, model: Recorder) -> bool:
    """Whether the strategy, given the saved replies, makes the same requests and gives the same answers.

    No model is called. Unlike a hash of its code, this sees any change that matters, wherever it was made: in a
    notebook cell, a helper function, a global or the retriever.
    """
    stand_in = replaying(Trace.from_dict(saved["trace"]), saved["ledger"])
    try:
        again = run_episode(strategy, task, replace(model, stand_in=stand_in, recording=Recording()))
    except Diverged:
        return False
    same_searches = sorted(again["retrieved"]) == sorted(saved["retrieved"])
    return same_searches and again["answers"] == saved["answers"] and len(again["ledger"]) == len(saved["ledger"])
