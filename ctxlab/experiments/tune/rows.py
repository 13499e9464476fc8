"""A search's trials as rows: those of a comparison, priced at the traffic rate."""

from collections.abc import Sequence

import pandas as pd

from ctxlab.core import Trace
from ctxlab.experiments.compare.rows import trial_row
from ctxlab.experiments.tune.space import BASELINE
from ctxlab.experiments.tune.traffic import Traffic
from ctxlab.runs.runner import Trial
from ctxlab.tasks.scoring import Scorer


def tune_rows(
    trials: Sequence[Trial], traces: Sequence[Trace], scorer: Scorer, traffic: Traffic, hosted: bool
) -> pd.DataFrame:
    frame = pd.DataFrame(trial_row(trial, trace, scorer, None) for trial, trace in zip(trials, traces, strict=True))
    frame = frame.rename(columns={"strategy": "candidate"}).drop(columns="repeat").astype({"correct": "Int64"})
    # A layout must not win by failing to fit its hard questions, nor by the baseline's failing to fit any.
    misfit = frame["outcome"] == "does_not_fit"
    frame.loc[misfit & (frame["candidate"] != BASELINE.name), "correct"] = 0
    costs = pd.Series(traffic.costs([trace.calls for trace in traces], reported=hosted))
    frame.insert(4, "cost_usd", costs.mask(misfit | (frame["outcome"] == "error")))
    return frame
