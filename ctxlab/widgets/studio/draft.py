"""The stack that the page edits, as plain JSON, and the way back to a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxlab.core import Block, InputError, Prompt
from ctxlab.core.prompt import shown_text

Stack = Sequence[Mapping[str, Any]]  # one row for each block, in order; a row that is not `on` is left out
_EDITABLE = ("text", "role", "cache", "volatility")
_FIXED = ("documents", "call", "result_of", "is_error", "opaque")


class Drafts:
    """Keeps what the page cannot edit: tools, schema, and each block's documents, call or result."""

    def __init__(self, prompt: Prompt) -> None:
        self._frame = prompt
        self.originals: dict[str, Block] = {}  # each as first seen, in the order that ranks the documents
        self.versions: dict[str, list[Block]] = {}  # the blocks of one name that differ in what cannot be edited

    def stack(self, prompt: Prompt) -> Stack:
        if not isinstance(prompt, Prompt):
            raise InputError(f'Expected a Prompt, not {type(prompt).__name__}: write Prompt([Block("name", text)]).')
        if (prompt.tools, prompt.schema) != (self._frame.tools, self._frame.schema):
            raise InputError("A studio keeps the tools and schema that it was opened with. Open another for these.")
        for block in prompt:
            if broken := next((c for c in block.name + block.text if "\ud800" <= c <= "\udfff"), None):
                raise InputError(f"Block {block.name!a} holds half of a character, {broken!a}. Decode it again.")
        return [self._row(block) for block in prompt]

    def _row(self, block: Block) -> dict[str, Any]:
        self.originals.setdefault(block.name, block)
        versions = self.versions.setdefault(block.name, [])
        fixed = [[getattr(each, key) for key in _FIXED] for each in (*versions, block)]
        if (version := fixed.index(fixed[-1])) == len(versions):
            versions.append(block)
        row = {"name": block.name, "version": version, "kind": block.kind, "on": True}
        shown = {"shown": shown_text(block)} if block.call or block.opaque else {}
        return row | shown | {key: getattr(block, key) for key in _EDITABLE}

    def block(self, row: Mapping[str, Any]) -> Block:
        original = self.versions[row["name"]][row["version"]] if "version" in row else Block(row["name"])
        return replace(original, **{key: row[key] for key in _EDITABLE})

    def prompt(self, stack: Stack) -> Prompt:
        if not (blocks := [self.block(row) for row in stack if row["on"]]):
            raise InputError("Every block is switched off. Switch at least one on.")
        return self._frame.with_blocks(blocks)
