"""The three readings of a layout and of its baseline, as plain JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ctxlab.core import CtxlabError, Prompt
from ctxlab.models.local.attention_map import ANSWER
from ctxlab.tasks.dataset import Question
from ctxlab.tasks.scoring import word_match
from ctxlab.widgets.stepped import Progress
from ctxlab.widgets.studio.bill import bill, first_invalidated
from ctxlab.widgets.studio.draft import Drafts, Stack
from ctxlab.widgets.studio.passes import Passes


@dataclass(frozen=True)
class Reader:
    drafts: Drafts
    passes: Passes
    priced_as: str
    gap_seconds: float

    def view(self, edit: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
        """Both layouts are scored, probed and priced on one answer and query, so that only the layout differs."""
        prompt = self.drafts.prompt(edit["stack"])
        expected, query = edit["answer"].strip(), edit["query"]
        if not all(_has_text(edit[stack], query) for stack in ("stack", "baseline")):
            query = ANSWER
        self.passes.reused = None
        answered = self.passes.answer(prompt, progress)
        reused = self.passes.reused
        try:
            baseline = self.drafts.prompt(edit["baseline"])
            target = expected or _whole(self.passes.answer(baseline, progress).reply.text)
            before, problem = self._reading(baseline, expected, target, query, progress), None
        except CtxlabError as error:
            target, before, problem = expected or _whole(answered.reply.text), None, str(error)
        if before is None or baseline != prompt:  # the baseline's passes are not this layout's
            self.passes.reused = reused
        now = self._reading(prompt, expected, target, query, progress)
        update = None
        if (reused := self.passes.reused) is not None:
            start = next((name for name in answered.rendered.owners[reused:] if name), None)
            update = {"reused": reused, "computed": now["tokens"] - reused, "from": start}
        sizes = {name: len(span) for name, span in answered.rendered.spans.items()}
        readings: dict[str, Any] = {"now": now, "baseline": before, "baseline_error": problem, "update": update}
        readings |= {"target": target, "expected": bool(expected), "query": query}
        return {**readings, "sizes": self.sizes(edit["stack"]) | sizes}

    def sizes(self, stack: Stack) -> dict[str, int]:
        """Each block's tokens when it stands alone, for those that are off or in a prompt that cannot be read."""
        texts = [row.get("shown", row["text"]).encode(errors="replace").decode() for row in stack]
        encoded = self.passes.model.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        return {row["name"]: len(ids) for row, ids in zip(stack, encoded, strict=True)}

    def _reading(self, prompt: Prompt, expected: str, target: str, query: str, progress: Progress) -> dict[str, Any]:
        answered = self.passes.answer(prompt, progress)
        reply, rendered = answered.reply, answered.rendered
        changing = first_invalidated(prompt)
        # The last token is always run again, for its logits.
        stable = rendered.spans[changing.name].start if changing else len(rendered.ids) - 1
        calls = "".join(f"{call.name}({dict(call.arguments)})" for call in reply.tool_calls)
        has_spoken = bool(reply.text.strip()) or reply.stop != "cut_off"  # or else it is still thinking
        billed = bill(prompt, target, self.priced_as, self.gap_seconds)
        billed.notes.extend([] if has_spoken else ["The reply was cut off before any text. Raise max_tokens."])
        billed.notes.extend(
            ["The log-probability is that of the answer as given, without the schema."] * bool(prompt.schema)
        )
        return {
            "reply": reply.text + calls,
            "cut_off": reply.stop == "cut_off",
            "correct": word_match(reply.text, Question("", "", (expected,))) is True
            if expected and has_spoken
            else None,
            **asdict(self.passes.score(prompt, target, query, progress)),
            "tokens": len(rendered.ids),
            "reused": min(stable, answered.held),
            "stable": stable,
            "first_invalidated": changing and changing.name,
            **asdict(billed),
        }


def _whole(reply: str) -> str:
    """A reply that is cut off inside a character ends in a mark that the model never wrote."""
    return reply.rstrip("\ufffd")


def _has_text(stack: Stack, name: str) -> bool:
    return any(row["name"] == name and row["on"] and row["text"].strip() for row in stack)
