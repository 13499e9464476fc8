"""A scripted model that answers from whatever its prompt shows, so that any miss is the policy's. Never a result."""

import re

from ctxlab.core import Block, Reply, ToolCall, Usage

_FACT = re.compile(r"he (\w+ \w+ \w+) is (?:now )?(\d+)")


def facts_in(text):
    """The latest value of each subject."""
    return dict(_FACT.findall(text))


def statements(facts):
    return " ".join(f"The {subject} is {value}." for subject, value in facts.items())


class PerfectReader:
    """`summarise` turns the facts that it can see into a summary, and `saves` says whether it uses its memory."""

    name = "perfect reader"

    def __init__(self, window=None, summarise=statements, saves=True):
        self.window, self.summarise, self.saves, self.calls, self.counts = window, summarise, saves, 0, 0

    def describe(self):
        return {"kind": "scripted", "name": self.name}

    def fork(self, lane, model=None):
        return model or self

    def count_tokens(self, prompt):
        self.counts += 1
        prompt.check_exchanges()
        return sum(4 + len(block.text) // 3 + 10 * bool(block.call) for block in prompt)

    def generate(self, prompt, max_tokens=None):
        self.calls += 1
        prompt.check_exchanges()
        said = self._say(prompt)
        block = (
            Block("reply", said, "assistant") if isinstance(said, str) else Block("call", "", "assistant", call=said)
        )
        usage = Usage(input=sum(4 + len(b.text) // 3 + 10 * bool(b.call) for b in prompt), output=len(block.text) // 3)
        return Reply((block,), usage, "tool_use" if block.call else "end", model=self.name)

    def _say(self, prompt):
        last, known = prompt.blocks[-1], facts_in("\n".join(block.text for block in prompt))
        if last.name.startswith("instruction") or (last.name == "log" and not last.result_of):
            return self.summarise(known)
        if last.name.startswith("read_memory"):
            return "I don't know" if last.is_error else last.text
        if asked := re.fullmatch(r"What is the (.+)\?", last.text):
            if prompt.tools and asked[1] not in known:
                return ToolCall("call", "read_memory", {"name": asked[1]})
            return known.get(asked[1], "I don't know")
        if prompt.tools and self.saves and (new := facts_in(last.text)):
            return ToolCall("call", "save_memory", {"note": ": ".join(new.popitem())})
        return "Noted."
