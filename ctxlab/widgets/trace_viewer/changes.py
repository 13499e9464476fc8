"""A call's window as rows, each marked with what became of it since an earlier call."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from ctxlab.core import Block
from ctxlab.core.prompt import shown_text
from ctxlab.widgets.trace_viewer.sizes import TOOLS
from ctxlab.widgets.trace_viewer.steps import Step, same_content, tools_text, unchanged_length

SAME, ADDED, EDITED, MOVED, REMOVED = "same", "added", "edited", "moved", "removed"
_MOST_REMOVED_ROWS = 3  # a longer run of removed blocks is one row


@dataclass(frozen=True)
class Row:
    name: str
    role: str
    text: str
    change: str = SAME
    was: str | None = None  # the earlier text, if it was edited
    breakpoint: str | None = None
    blocks: int = 1


def window_rows(step: Step, before: Step | None) -> list[Row]:
    """In the prompt's order, with removed blocks where they stood. Blocks are matched by name."""
    if before is None:
        return [*_tool_rows(step, step), *(_row(block) for block in step.blocks)]
    same = unchanged_length(before.blocks, step.blocks, step.has_text)
    rows = [*_tool_rows(step, before), *(_row(block) for block in step.blocks[:same])]
    old, new = before.blocks[same:], step.blocks[same:]
    earlier, present = {block.name: block for block in old}, {block.name for block in new}
    matcher = SequenceMatcher(None, list(earlier), [block.name for block in new], autojunk=False)
    for operation, old_start, old_stop, start, stop in matcher.get_opcodes():
        for block in new[start:stop]:
            if (twin := earlier.get(block.name)) is None:
                rows.append(_row(block, ADDED))
            elif step.has_text and not same_content(twin, block):
                rows.append(_row(block, EDITED, shown_text(twin)))
            else:
                rows.append(_row(block, SAME if operation == "equal" else MOVED))
        rows += _removed([block for block in old[old_start:old_stop] if block.name not in present])
    return rows


def count_changes(rows: Sequence[Row]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row.change] += row.blocks
    return {change: counts[change] for change in (ADDED, EDITED, MOVED, REMOVED) if counts[change]}


def _row(block: Block, change: str = SAME, was: str | None = None) -> Row:
    kinds = {"tool_call": "call", "tool_result": "error" if block.is_error else "result"}
    return Row(block.name, kinds.get(block.kind, block.role), shown_text(block), change, was, block.cache)


def _tool_rows(step: Step, before: Step) -> Iterator[Row]:
    now, was = tools_text(step.call.prompt), tools_text(before.call.prompt)
    breakpoint = next((tool.cache for tool in step.call.prompt.tools if tool.cache), None)
    if now and was and now != was:
        yield Row(TOOLS, "tools", now, EDITED, was, breakpoint)
    elif now or was:
        yield Row(TOOLS, "tools", now or was, SAME if now == was else ADDED if now else REMOVED, None, breakpoint)


def _removed(blocks: Sequence[Block]) -> list[Row]:
    if len(blocks) <= _MOST_REMOVED_ROWS:
        return [_row(block, REMOVED) for block in blocks]
    text = "\n\n".join(f"[{block.name}] {shown_text(block)}" for block in blocks)
    return [Row(f"{len(blocks):,} blocks from {blocks[0].name}", "", text, REMOVED, blocks=len(blocks))]
