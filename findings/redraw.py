"""Fill the marked parts of the docs from the published scores."""

import re

from findings import fanout, history, interventions, large_models, ledger, replay, strategies
from findings.page import DOCS

PAGES = [DOCS / "findings.md", DOCS / "attention.md", DOCS / "caches-and-logs.md", DOCS / "reference" / "claims.md"]
SECTIONS = {
    "strategies": strategies.section,
    "ledger": ledger.section,
    "repeats": ledger.repeats_section,
    "whole-ledger": ledger.full_section,
    "history": history.section,
    "fanout": fanout.section,
    "large-models": large_models.section,
    "cure": interventions.cure_section,
    "interventions": interventions.short_section,
    "replay": replay.section,
}
_MARKED = re.compile(r"<!--([\w-]+)-->.*?<!--end-->", re.DOTALL)


def redrawn(page: str) -> str:
    return _MARKED.sub(lambda found: f"<!--{found[1]}-->\n\n{SECTIONS[found[1]]()}\n\n<!--end-->", page)
