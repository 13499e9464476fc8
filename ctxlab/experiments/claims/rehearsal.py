"""A dry run: what each claim would send and cost, with no model called."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from ctxlab.caching.prices import Price
from ctxlab.core import Call, Reply, Usage
from ctxlab.experiments.claims.cases import Case, Talk
from ctxlab.experiments.compare.rehearsal import cost_of_streams, rehearse
from ctxlab.experiments.conversation import rehearsal as conversations
from ctxlab.experiments.conversation.stage import Plan
from ctxlab.runs.recorder import Recorder

_SUMMARY_TOKENS = 125
_COLUMNS = ["calls", "do_not_fit", "prompt_tokens", "expected_usd", "worst_usd"]


def expected_cost(
    groups: Sequence[Mapping[str, tuple[str, Case]]], main: Recorder, seed: int, priced_as: str, price: Price | None
) -> pd.DataFrame:
    """One row per claim. A trial that several claims share is counted under the first of them."""
    streams: dict[str, dict[tuple[str, int], list[Call]]] = {}
    talks: dict[str, list[Plan]] = defaultdict(list)
    for name, case in (planned for group in groups for planned in group.values()):
        by_stream = streams.setdefault(name, defaultdict(list))
        if isinstance(case, Talk):
            talks[name].append(case.played)
        elif not case.scripted:
            fixed = [Call(prompt, Reply((), Usage())) for prompt in case.prompts]
            by_stream[case.stream, 0] += fixed or rehearse(case.plan(seed), case.recorder(main)).trace
    totals = {}
    for name, by_stream in streams.items():
        if name in talks:
            table = conversations.expected_cost(talks[name], priced_as, price, None, _SUMMARY_TOKENS)
        else:
            table = cost_of_streams(by_stream, main, priced_as, price)
        totals[name] = table[_COLUMNS].sum(skipna=False)
    frame = pd.DataFrame(totals).T.astype(float).astype(dict.fromkeys(_COLUMNS[:3], int))
    return frame.rename_axis("claim").reset_index().assign(model=priced_as, origin="simulated")
