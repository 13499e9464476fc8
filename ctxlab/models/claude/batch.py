"""Message Batches: half the price, within 24 hours. A batch's id is all that is needed to pick it up again."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

import anthropic

from ctxlab.core import CallFailed, CtxlabError, DoesNotFit, InputError, Reply, Usage
from ctxlab.models.claude.failures import classify, translated
from ctxlab.models.claude.response import to_reply

MAX_REQUESTS = 100_000
MAX_BYTES = 256_000_000

# A result carries an error's type but no HTTP status.
_STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


def submit(client: anthropic.Anthropic, requests: Mapping[str, Mapping[str, Any]], headers: Mapping[str, str]) -> str:
    if not 1 <= len(requests) <= MAX_REQUESTS:
        raise InputError(f"A batch holds 1 to {MAX_REQUESTS:,} prompts, not {len(requests):,}.")
    for key, request in requests.items():
        if not isinstance(key, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", key):
            raise InputError(f"A batch cannot use the key {key!r}; use 1 to 64 letters, digits, _ or -.")
        if "speed" in request:
            raise InputError("A batch cannot set `speed`; remove it from `extra`.")
    entries: list[Any] = [{"custom_id": key, "params": request} for key, request in requests.items()]
    size = sum(len(json.dumps(entry, ensure_ascii=False).encode()) for entry in entries)
    if size > MAX_BYTES:
        raise InputError(f"The batch is {size / 1e6:,.0f} MB and the limit is {MAX_BYTES / 1e6:.0f} MB; split it.")
    try:
        with translated(client):
            # Retrying after a lost response would start, and pay for, a second batch.
            return (
                client.with_options(max_retries=0).messages.batches.create(requests=entries, extra_headers=headers).id
            )
    except DoesNotFit as error:  # the batch's size, which says nothing about any one prompt
        raise InputError(f"{error} Split the batch.") from None
    except CallFailed as error:
        raise CallFailed(f"{error} First check client.messages.batches.list(): the batch may have started.") from None


def collect(
    client: anthropic.Anthropic,
    batch_id: str,
    headers: Mapping[str, str],
    *,
    poll_seconds: float,
    timeout_seconds: float | None,
) -> dict[str, Reply | CtxlabError]:
    if not batch_id or poll_seconds < 0:
        raise InputError(f"Pass a batch's id and poll_seconds of 0 or more, not {batch_id!r} and {poll_seconds!r}.")
    batches, started = client.messages.batches, time.monotonic()
    again = f"Ask for the replies of {batch_id} again; that costs nothing."
    with translated(client):
        while (batch := batches.retrieve(batch_id, extra_headers=headers)).processing_status != "ended":
            if timeout_seconds is not None and time.monotonic() - started + poll_seconds >= timeout_seconds:
                raise CallFailed(f"The batch is still running. {again}")
            time.sleep(poll_seconds)
        if batch.archived_at or not batch.results_url:
            raise InputError(f"The results of {batch_id} are gone, as they are kept for 29 days. Submit a new batch.")
        try:
            lines = [
                line.to_dict(mode="json", warnings=False) for line in batches.results(batch_id, extra_headers=headers)
            ]
        except ValueError:
            raise CallFailed(f"The batch's results broke off inside a line. {again}") from None
    results = {str(line["custom_id"]): _outcome(client, line["result"]) for line in lines}
    counts = batch.request_counts
    expected = counts.succeeded + counts.errored + counts.canceled + counts.expired
    if len(results) < expected:
        raise CallFailed(f"Only {len(results):,} of the batch's {expected:,} results arrived. {again}")
    return results


def _outcome(client: anthropic.Anthropic, result: Any) -> Reply | CtxlabError:
    if result["type"] == "succeeded":
        # The result names the model, as whoever collects a batch may not be who submitted it.
        return to_reply(result["message"], result["message"]["model"], {"batch": True})
    if result["type"] == "errored":
        error = result["error"]["error"]
        code = (error.get("details") or {}).get("error_code")
        return classify(client, _STATUS.get(error["type"], 500), error["message"], code)
    return CallFailed(f"The batch did not run this request ({result['type']}). Submit it again.", Usage())
