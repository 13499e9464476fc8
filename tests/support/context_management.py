"""The fake server's context editing and threshold compaction. It imports nothing from ctxlab."""

import copy

from tests.support import anthropic_rules as rules

BETAS = {"clear_tool_uses_20250919": "context-management-2025-06-27", "compact_20260112": "compact-2026-01-12"}
SUMMARY_REQUEST = "Summarize the conversation."


def size(body):
    return sum(rules.tokens(block) for _, block in rules.parts_of(body))


def managed(body, beta):
    """What the model reads of `body`, the edits to report, and whether a compaction is due."""
    edits = {edit["type"]: edit for edit in body.get("context_management", {}).get("edits", [])}
    if not edits:
        return body, [], False
    for kind in edits:
        rules.require(kind in BETAS and BETAS[kind] in beta, f"context_management.edits: {kind} needs its beta header")
    body, applied = after_compaction(copy.deepcopy(body)), []
    if (clear := edits.get("clear_tool_uses_20250919")) and size(body) > _trigger(clear, 100_000):
        before = size(body)
        results = [block for _, block in rules.parts_of(body) if block.get("type") == "tool_result"]
        if old := results[: max(0, len(results) - clear.get("keep", {}).get("value", 3))]:
            for block in old:
                block["content"] = "[cleared]"
            counts = {"cleared_tool_uses": len(old), "cleared_input_tokens": before - size(body)}
            applied.append({"type": clear["type"], **counts})
    if compact := edits.get("compact_20260112"):
        rules.require(_trigger(compact, 150_000) >= 50_000, "trigger.value: must be at least 50000")
    return body, applied, bool(compact) and size(body) > _trigger(compact, 150_000)


def after_compaction(body):
    """Everything before the newest compaction block is ignored."""
    for at, turn in reversed(list(enumerate(body["messages"]))):
        blocks = rules.blocks_of(turn["content"])
        if blocks[0].get("type") == "compaction":
            rest = [{**turn, "content": blocks[1:]}, *body["messages"][at + 1 :]]
            return {**body, "messages": [{"role": "user", "content": blocks[:1]}, *rest]}
    return body


def _trigger(edit, default):
    return edit.get("trigger", {}).get("value", default)
