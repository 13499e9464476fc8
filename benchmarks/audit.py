"""Times `ctxlab audit --json` on a generated log, and on one a tenth as long.

    python benchmarks/audit.py [--requests 100000]

Targets: 100,000 requests in under 60 seconds, and ten times the log in at most twelve times the time. The log holds
interleaved tool-using conversations with usage, and needs about 1 GB of temporary disk. One conversation in ten has a
clock in its system prompt, and one in twenty each a tool swap or a pause.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

from ctxlab.caching.sample_log import sample_log
from ctxlab.caching.simulator import simulate
from ctxlab.cli.audit import audit

TURNS = 8
TARGET_REQUESTS, TARGET_SECONDS, TARGET_RATIO = 100_000, 60, 12


def lines(requests: int) -> Iterator[dict[str, Any]]:
    count = -(-requests // TURNS)
    faults = {"clock_in": range(3, count, 10), "tool_swap_in": range(5, count, 20), "pause_in": range(7, count, 20)}
    return islice(sample_log(count, turns=TURNS, arrival_seconds=4.0, **faults), requests)


def write_log(path: Path, requests: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, (line, row) in enumerate(zip(lines(requests), simulate(lines(requests)).itertuples(), strict=True)):
            usage = {
                "input_tokens": int(row.input),
                "cache_read_input_tokens": int(row.cache_read),
                "cache_creation_input_tokens": int(row.cache_write),
                "output_tokens": 80,
            }
            file.write(json.dumps(line | {"id": f"msg_{number}", "usage": usage, "seconds": 2.0}) + "\n")


def time_once(log: Path, report: Path) -> tuple[float, float]:
    """In this process, so that the time to start Python does not flatter the ratio."""
    wall, cpu = time.perf_counter(), time.process_time()
    with report.open("w", encoding="utf-8") as output, redirect_stdout(output):
        audit([log], json=True)
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(folder: Path, requests: int) -> float:
    """The median of three runs."""
    log, report = folder / "log.jsonl", folder / "report.json"
    write_log(log, requests)
    wall, cpu = sorted(time_once(log, report) for _ in range(3))[1]
    result = json.loads(report.read_text(encoding="utf-8"))
    if len(result["requests"]) != requests:
        sys.exit(f"The audit read {len(result['requests']):,} of {requests:,} requests.")
    causes = ", ".join(f"{cause['cause']} {cause['requests']:,}" for cause in result["causes"])
    print(f"{requests:>8,} requests, {log.stat().st_size / 1e6:,.0f} MB: {wall:.2f} s ({cpu:.2f} s of CPU); {causes}")
    return wall


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=TARGET_REQUESTS, help="the length of the longer log")
    requests = parser.parse_args().requests
    if requests < 1000:
        parser.error("--requests must be 1,000 or more")
    print(f"Python {platform.python_version()} on {platform.machine()}, one of {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        _, short, long = (measure(Path(folder), size) for size in (100, requests // 10, requests))  # the first warms up
    per_target = long * TARGET_REQUESTS / requests
    scaled = "" if requests == TARGET_REQUESTS else ", extrapolated"
    print(f"{TARGET_REQUESTS:,} requests{scaled}: {per_target:.1f} s (target: under {TARGET_SECONDS})")
    print(f"Ten times the log: {long / short:.1f} times the time (target: at most {TARGET_RATIO})")
    return 0 if per_target < TARGET_SECONDS and long / short <= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
