"""Request bodies whose sizes can be worked out by hand: under `count_words`, one word is one token."""

import random

MODEL = "claude-sonnet-4-6"  # a minimum of 1,024; $3 in, $3.75 and $6 to write, $0.30 to read, $15 out
AUTOMATIC = {"type": "ephemeral"}


def words(count, seed=""):
    rng = random.Random(f"{seed} {count}")
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=4)) for _ in range(count))


def marked(block, ttl="5m"):
    return {**block, "cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else block


def text(content, ttl=None):
    return marked({"type": "text", "text": content}, ttl)


def user(*content):
    return {"role": "user", "content": [text(part) if isinstance(part, str) else part for part in content]}


def assistant(*content):
    return {**user(*content), "role": "assistant"}


def tool(name, size=10, ttl=None):
    return marked({"name": name, "description": words(size, name), "input_schema": {"type": "object"}}, ttl)


def tool_call(call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": "find", "input": arguments}


def tool_result(call_id, content="found"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


MANUAL = words(2000, "manual")


def body(*messages, system=MANUAL, ttl="5m", **fields):
    system = [text(system, ttl)] if isinstance(system, str) else system
    return {"model": MODEL, "max_tokens": 50, "system": system, "messages": list(messages) or [user("why")], **fields}


def usage(input=3, read=0, write=0, output=0, **more):
    counts = {"input_tokens": input, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {**counts, "output_tokens": output, **more}


def timed(*requests, gap=10):
    return [{"time": number * gap, "request": request} for number, request in enumerate(requests)]


def count_words(request):
    """Three tokens follow the last block, and a tool call or result is one."""
    blocks = [*request.get("tools", []), *request.get("system", [])]
    for message in request["messages"]:
        blocks += [text("a b c d")] if message["content"] == "." else message["content"]
    return 3 + sum(len(block.get("text", block.get("description", "one")).split()) for block in blocks)
