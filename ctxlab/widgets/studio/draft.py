"""The stack that the page edits, as plain JSON, and the way back to a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxlab.core import Block, InputError, Prompt

Stack = Sequence[Mapping[str, Any]]  # one row for each block, in order; a row that is not `on` is left out
_EDITABLE = ("text", "role", "cache", "volatility")


class Drafts:
    """Keeps what the page cannot edit: tools, schema, and each block's documents, call or result."""

    def __init__(self, prompt: Prompt) -> None:
        self._frame = prompt
        self.originals: dict[str, Block] = {}  # in the order first seen, which ranks the documents

    def stack(self, prompt: Prompt) -> Stack:
        if not isinstance(prompt, Prompt):
            raise InputError(f'Expected a Prompt, not {type(prompt).__name__}: write Prompt([Block("name", text)]).')
        if (prompt.tools, prompt.schema) != (self._frame.tools, self._frame.schema):
            raise InputError("A studio keeps the tools and schema that it was opened with. Open another for these.")
        for block in prompt:
            if broken := next((c for c in block.name + block.text if "\ud800" <= c <= "\udfff"), None):
                raise InputError(f"Block {block.name!a} holds half of a character, {broken!a}. Decode it again.")
        self.originals |= {block.name: block for block in prompt}
        return [
            {"name": block.name, "kind": block.kind, "on": True, **{key: getattr(block, key) for key in _EDITABLE}}
            for block in prompt
        ]

    def block(self, row: Mapping[str, Any]) -> Block:
        original = self.originals.get(row["name"]) or Block(row["name"])
        return replace(original, **{key: row[key] for key in _EDITABLE})

    def prompt(self, stack: Stack) -> Prompt:
        if not (blocks := [self.block(row) for row in stack if row["on"]]):
            raise InputError("Every block is switched off. Switch at least one on.")
        return self._frame.with_blocks(blocks)
