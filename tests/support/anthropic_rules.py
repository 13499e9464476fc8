"""What the fake Messages server rejects and bills. It imports nothing from ctxlab, so that it can catch its errors."""

import hashlib
import json
import math
import re

THINKING = ("thinking", "redacted_thinking")
COUNTABLE = {
    "model",
    "messages",
    "system",
    "tools",
    "tool_choice",
    "thinking",
    "output_config",
    "cache_control",
    "speed",
}
SENDABLE = COUNTABLE | {"max_tokens", "stream", "stop_sequences", "metadata", "inference_geo", "service_tier"}
BETA_FIELDS = {"context_management", "compaction"}
LOOKBACK = 20


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message):
    if not condition:
        raise Rejected(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def parts_of(body):
    """Every (role, block) in the order that the cache sees them."""
    parts = [("tools", tool) for tool in body.get("tools", [])]
    parts += [("system", block) for block in blocks_of(body.get("system", []))]
    return parts + [(turn["role"], block) for turn in body["messages"] for block in blocks_of(turn["content"])]


def unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


def tokens(block):
    """Three characters to a token."""
    return math.ceil(len(block["text"] if block.get("type") == "text" else json.dumps(unmarked(block))) / 3)


def digest(*values, sort_keys=False):
    return hashlib.sha256(json.dumps(values, sort_keys=sort_keys).encode()).hexdigest()[:16]


def check(body, *, allowed=SENDABLE):
    for field in body:
        require(field in allowed, f"{field}: Extra inputs are not permitted")
    require(body.get("messages"), "messages: at least one message is required")
    if "max_tokens" in allowed:
        require(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
        require(body["max_tokens"] > 0 or not body.get("stream"), "max_tokens: 0 cannot be streamed")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    no_forcing = re.search(r"(opus|sonnet)-5-[56]|(fable|mythos)-5-[12]", body["model"])
    require(not (forced and no_forcing), "tool_choice: forced tool use is not supported for this model")
    names = [tool["name"] for tool in body.get("tools", [])]
    require(len(names) == len(set(names)), "tools: Tool names must be unique")
    for tool in body.get("tools", []):
        require(re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "tools.name: String should match pattern")
        require(tool["input_schema"].get("type") == "object", "input_schema.type: Input should be 'object'")
    for _, block in parts_of(body):
        require(block.get("type") != "text" or block["text"].strip(), "text content blocks must be non-empty")
    _check_turns(body["messages"])
    _check_markers(body)
    _check_thinking(parts_of(body))


def _check_turns(messages):
    turns = []
    for message in messages:
        require(message["content"], "messages: all messages must have non-empty content")
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks_of(message["content"]))
    require(turns[-1][0] != "assistant", "This model does not support assistant message prefill")
    roles = "".join(role[0] for role, _ in turns)
    require(not re.search(r"(?<!u)s|su", roles), "a system message must follow a user turn and precede a reply")
    open_calls, all_calls = [], []
    for _, blocks in turns:
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(set(answered) <= set(open_calls), "unexpected `tool_use_id` found in `tool_result` blocks")
        leading = [block.get("tool_use_id", "") for block in blocks[: len(open_calls)]]
        require(sorted(leading) == sorted(open_calls), "`tool_use` ids were found without `tool_result` blocks")
        require(len(answered) == len(open_calls), "each tool_use must have a single result")
        open_calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        all_calls += open_calls
    require(len(all_calls) == len(set(all_calls)), "`tool_use` ids must be unique")


def _lifetime(marker):
    return marker.get("ttl", "5m")


def _check_markers(body):
    marked = [block for _, block in parts_of(body) if block.get("cache_control")]
    require(not any(block.get("type") in THINKING for block in marked), "thinking.cache_control: not permitted")
    lifetimes = [_lifetime(holder["cache_control"]) for holder in (*marked, body) if holder.get("cache_control")]
    require(len(lifetimes) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}")
    require(set(lifetimes) <= {"5m", "1h"}, "cache_control.ttl: Input should be '5m' or '1h'")
    require(lifetimes == sorted(lifetimes), "a ttl='1h' cache_control block must not come after a ttl='5m' one")


def signature(before, text):
    """Binds a thinking block to the other blocks before it, to the previous thinking block, and to its own text."""
    prefix = digest(
        [(role, unmarked(block)) for role, block in before if block.get("type") not in THINKING], sort_keys=True
    )
    earlier = [block["signature"] for _, block in before if block.get("type") == "thinking"]
    previous = digest(earlier[-1:])
    return f"{prefix}.{previous}.{digest(prefix, previous, text)}"


def _check_thinking(parts):
    oldest = True
    for index, (_, block) in enumerate(parts):
        if block.get("type") != "thinking":
            continue
        require(set(block) == {"type", "thinking", "signature"}, "thinking: Extra inputs are not permitted")
        prefix, previous, seal = [*block["signature"].split("."), "", ""][:3]
        require(seal == digest(prefix, previous, block["thinking"]), "Invalid `signature` in `thinking` block")
        actual_prefix, actual_previous, _ = signature(parts[:index], "").split(".")
        # The oldest blocks may be left out, but not one in the middle.
        intact = prefix == actual_prefix and (oldest or previous == actual_previous)
        require(intact, "The `thinking` block is bound to a different conversation")
        oldest = False


def bill(body, entries, minimum):
    """The prompt's usage given the cache's `entries`, and the entries that the request writes."""
    keys, sizes, markers = [], [], {}
    key, size, last_type = digest(body["model"]), 0, None
    for role, block in parts_of(body):
        key, size = digest(key, role, unmarked(block)), size + tokens(block)
        # Adjacent calls, or adjacent results, are one position.
        if block.get("type") == last_type and last_type in ("tool_use", "tool_result"):
            keys[-1], sizes[-1] = key, size
        else:
            keys.append(key)
            sizes.append(size)
        last_type = block.get("type")
        if block.get("cache_control") and size >= minimum:
            markers[key] = (len(keys) - 1, size, _lifetime(block["cache_control"]))
    if body.get("cache_control") and size >= minimum:
        markers[key] = (len(keys) - 1, size, _lifetime(body["cache_control"]))

    read = 0
    for marked_key, (position, end, _) in markers.items():
        behind = range(max(0, position - LOOKBACK + 1), position)
        read = max(read, end * (marked_key in entries), *(sizes[i] for i in behind if keys[i] in entries))
    hour = max([read, *(end for _, end, lifetime in markers.values() if lifetime == "1h")])
    last = max([read, *(end for _, end, _ in markers.values())])
    usage = {
        "input_tokens": size - last,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": last - read,
        "cache_creation": {"ephemeral_1h_input_tokens": hour - read, "ephemeral_5m_input_tokens": last - hour},
    }
    return usage, {marked_key for marked_key, (_, end, _) in markers.items() if end > read}
