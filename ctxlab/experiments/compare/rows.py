"""One saved trial as one row of measures. Everything that a scorer decides is decided here, so rescoring is free."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctxlab.core import Trace
from ctxlab.experiments.compare.subagents import read_by_subagents, subagent_cause
from ctxlab.runs.outcomes import UNSCORED
from ctxlab.runs.runner import Trial
from ctxlab.strategies.tool_loop import call_problem
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import SCORERS, Scorer, abstains, f1, is_scorable, outcome, word_match


def trial_row(trial: Trial, trace: Trace, scorer: Scorer, verdicts: Mapping[str, bool | None] | None) -> dict[str, Any]:
    """`verdicts` are the judge's, or None if there was no judge."""
    question, answer = Question.from_dict(trial["question"]), trial["answers"][0]
    ended = outcome(answer["text"], answer["stop"], question, scorer)
    scorable = is_scorable(question) or scorer not in SCORERS.values()
    if verdicts is not None and question.answers and not is_scorable(question):
        judged = verdicts.get("correct", False)  # an empty reply is not sent to the judge
        scorable = judged is not None
        ended = outcome(answer["text"], answer["stop"], question, (lambda *_: bool(judged)) if scorable else word_match)
    gold = trial.get("gold_groups") or [[name] for name in question.gold]
    replies = [call.reply for call in trace if call.reply]
    answered = trial["in_context"] is not None
    retrieved = [*trial["retrieved"], *read_by_subagents(trace)]
    seconds = [reply.seconds for reply in replies]
    sizes = [reply.details.get("context_tokens", reply.usage.prompt) for reply in replies]
    return {
        "strategy": trial["strategy"],
        "question_id": question.id,
        "outcome": ended,
        # Where no right answer could be recognised, a failure must not count either.
        "correct": int(ended == "correct") if scorable and ended not in UNSCORED else None,
        "calls": len(replies),
        "cause": _cause(ended, question, gold, trial, trace),
        "repeat": trial["repeat"],
        "kind": question.kind,
        "hops": question.hops,
        "answerable": question.answerable,
        "f1": f1(answer["text"], question) if answered and question.answers else None,
        "abstained": abstains(answer["text"]) if answered else None,
        "faithful": trial.get("supported") if verdicts is None else verdicts.get("supported"),
        "recall_retrieved": _recall(gold, [*retrieved, *trial["in_context"]]) if answered else None,
        "recall_in_context": _recall(gold, trial["in_context"]) if answered else None,
        "documents": len(trial["in_context"]) if answered else None,
        "unused_documents": trial.get("unused"),
        "malformed_calls": _malformed_calls(trace),
        "gold_attention": trial.get("gold_attention"),
        "gold_vs_uniform": trial.get("gold_vs_uniform"),
        "peak_context": max([*sizes, *(entry.get("misfit", 0) for entry in trial["ledger"])], default=0),
        "prompt_tokens": trace.usage.prompt,
        "cache_read": trace.usage.cache_read,
        "output_tokens": trace.usage.output,
        "seconds": sum(s or 0 for s in seconds) if answered and None not in seconds else None,
        "question": question.text,
        "reply": answer["text"],
        "answer": question.answers[0] if question.answers else "",
        "citations": " ".join(answer["citations"]),
        "error": next((call.error for call in trace if call.error), ""),
        "replayed": trial["replayed"],
    }


def _recall(gold: Sequence[Sequence[str]], found: Sequence[str]) -> float | None:
    return sum(any(name in found for name in group) for group in gold) / len(gold) if gold else None


def _cause(ended: str, question: Question, gold: Sequence[Sequence[str]], trial: Trial, trace: Trace) -> str | None:
    if ended in ("correct", "not_scorable", "does_not_fit"):
        return None
    lost = subagent_cause(trace, question)
    if ended == "cut_off" and lost not in (None, "present but missed"):  # no more room would have helped
        return lost
    if ended not in ("wrong", "ambiguous"):
        return ended.replace("_", " ")
    if not question.answerable:
        return "did not abstain"
    if not question.gold:
        return "unknown"
    in_context = trial["in_context"] or []
    if _recall(gold, in_context) == 1:
        return "present but missed"
    if lost:
        return lost
    if _recall(gold, [*trial["retrieved"], *in_context]) != 1:
        return "never retrieved"
    return "present but missed" if question.hops == 1 and trial.get("answer_in_snippet") else "retrieved but cut"


def _malformed_calls(trace: Trace) -> int:
    return sum(
        (call.reply.stop == "malformed") + sum(bool(call_problem(each, call.prompt)) for each in call.reply.tool_calls)
        for call in trace
        if call.reply and call.prompt.tools
    )
