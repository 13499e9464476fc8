"""A stack as a layout for any question, and as Python code."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from typing import Any

from ctxlab.core import Block, InputError, Prompt
from ctxlab.strategies.blocks import document_blocks
from ctxlab.tasks.dataset import Document
from ctxlab.widgets.studio.draft import Drafts, Stack


@dataclass(frozen=True)
class Layout:
    """A document that changes on every request is a slot for a search result. Other blocks stay as they are."""

    prompt: Prompt
    asking: Mapping[str, list[str]]  # for each block that holds the question, the text around it
    ranks: Mapping[str, int]  # each slot's search result, counted from 0
    fixed: tuple[str, ...]  # the documents that are always shown, and so fill no slot

    @classmethod
    def of(cls, drafts: Drafts, stack: Stack) -> "Layout":
        prompt, blocks = drafts.prompt(stack), {row["name"]: drafts.block(row) for row in stack}
        ranked = [blocks[name] for name in drafts.originals if name in blocks]
        slots = list(dict.fromkeys(block.documents for block in ranked if _is_slot(block)))
        ranks = {block.name: slots.index(block.documents) for block in prompt if _is_slot(block)}
        fixed = tuple(name for block in prompt if not _is_slot(block) for name in block.documents)
        asked = [block for block in ranked if block.role == "user" and _is_own_words(block)]
        question = blocks.get("question") or (asked[-1] if asked else None)
        return cls(prompt, _asking(prompt, question, drafts) if question else {}, ranks, fixed)

    @property
    def k(self) -> int:
        """How many search results it takes."""
        return max(self.ranks.values()) + 1 + len(self.fixed) if self.ranks else 0

    @property
    def unfilled(self) -> list[str]:
        """The blocks that are marked as changing on every request, but that it can only leave as they are."""
        changing = (block.name for block in self.prompt if block.volatility == "request")
        return [name for name in changing if name not in self.ranks and name not in self.asking]

    def __call__(self, question: str, documents: Sequence[Document]) -> list[Block]:
        if not self.asking:
            raise InputError("No block holds the question. Switch it on, or mark it as changing on every request.")
        documents = [document for document in documents if document.id not in self.fixed]
        blocks: list[Block] = []
        for block in self.prompt:
            if (rank := self.ranks.get(block.name)) is not None:
                found = document_blocks(documents[rank : rank + 1], role=block.role, cache=block.cache)
                blocks += [replace(each, name=block.name) for each in found] if self._repeats(block) else found
            else:
                blocks.append(
                    replace(block, text=question.join(self.asking[block.name])) if block.name in self.asking else block
                )
        return blocks

    def code(self) -> str:
        """Source that defines `prompt`, and `layout` if a block holds the question."""
        prompt = self.prompt
        lines = ["from dataclasses import replace", ""] * any(map(self._repeats, prompt))
        lines += ["import ctxlab as cl", "", "prompt = cl.Prompt(", "    ["]
        lines += [*(f"        {_source(block)}," for block in prompt), "    ],"]
        extras = [name for name in ("tools", "schema", "tool_example") if getattr(prompt, name)]
        lines += [*(f"    {name}={_source(getattr(prompt, name))}," for name in extras), ")"]
        if self.asking:
            lines += ["", "", "def layout(question, documents):"]
            lines += [f'    """The same layout for any question: cl.aot(k={max(self.k, 1)}, layout=layout)."""']
            lines += [f"    # A layout has no {name}; a strategy must add the prompt's." for name in extras]
            if self.ranks and self.fixed:
                lines += [f"    documents = [d for d in documents if d.id not in {list(self.fixed)!r}]"]
            lines += ["    return [", *(f"        {self._line(block)}," for block in prompt), "    ]"]
        return "\n".join(lines) + "\n"

    def _repeats(self, block: Block) -> bool:
        """Whether it shows an earlier slot's document again, and so cannot be named after it too."""
        rank = self.ranks.get(block.name)
        return rank is not None and next(name for name in self.ranks if self.ranks[name] == rank) != block.name

    def _line(self, block: Block) -> str:
        if (rank := self.ranks.get(block.name)) is not None:
            settings = "".join(f", {setting}" for setting in _settings(replace(block, documents=()), skip=2))
            found = f"cl.document_blocks(documents[{rank}:{rank + 1}]{settings})"
            return f"*(replace(b, name={block.name!r}) for b in {found})" if self._repeats(block) else f"*{found}"
        if block.name in self.asking:
            parts = [part for around in self.asking[block.name] for part in ("question", repr(around))][1:]
            text = " + ".join(part for part in parts if part != "''")
            return f"cl.Block({', '.join([repr(block.name), text, *_settings(block, skip=2)])})"
        return f"prompt[{block.name!r}]"


def _asking(prompt: Prompt, question: Block, drafts: Drafts) -> dict[str, list[str]]:
    """Words added around the first question belong to the layout. Any other edit just asks another question."""
    first = drafts.originals.get(question.name, question).text.strip()
    asked = first if first and first in question.text else question.text
    holders = (
        b
        for b in prompt
        if not _is_slot(b) and (b.text == question.text or (asked.strip() and _is_own_words(b) and asked in b.text))
    )
    return {block.name: block.text.split(asked) if asked else ["", ""] for block in holders}


def _is_own_words(block: Block) -> bool:
    return block.kind == "text" and block.volatility == "request" and not block.documents


def _is_slot(block: Block) -> bool:
    return len(block.documents) == 1 and block.volatility == "request" and block.kind == "text"


def _source(value: Any) -> str:
    if isinstance(value, Block):
        return f"cl.Block({', '.join([repr(value.name), repr(value.text), *_settings(value, skip=2)])})"
    if is_dataclass(value):
        return f"cl.{type(value).__name__}({', '.join(_settings(value))})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_source, value))}]" if isinstance(value, list | tuple) else repr(value)


def _settings(part: Any, skip: int = 0) -> list[str]:
    """`name=value` for each field after the first `skip` that is not at its default."""
    changed = [f.name for f in fields(part)[skip:] if f.default is MISSING or getattr(part, f.name) != f.default]
    return [f"{name}={_source(getattr(part, name))}" for name in changed]
