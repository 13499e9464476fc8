import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes or records (as JSON, or JSON Lines for .jsonl) and returns the path."""

    def write(name, content):
        if not isinstance(content, str | bytes):
            content = "\n".join(map(json.dumps, content)) if name.endswith(".jsonl") else json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
