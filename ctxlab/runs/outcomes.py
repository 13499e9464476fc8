"""Count how trials ended, so that no failure hides inside an average."""

import pandas as pd
from scipy import stats

from ctxlab.runs.stats import ALPHA

# The model never gave an answer to judge, so these are left out of accuracy and shown beside it.
UNSCORED = ("does_not_fit", "error", "not_scorable")
_FAILURES = ("cut_off", "refused", "malformed", "step_cap", "error", "does_not_fit")


def correctness(outcomes: pd.Series) -> pd.Series:
    """1, 0, or missing where there was nothing to score."""
    return (outcomes == "correct").astype("Int64").mask(outcomes.isin(UNSCORED))


def outcome_table(trials: pd.DataFrame, arm: str) -> pd.DataFrame:
    table = pd.crosstab(trials[arm], trials["outcome"]).reindex(trials[arm].unique())
    order = [name for name in ("correct", "wrong") if name in table]
    table = table[order + [name for name in table if name not in order]]
    return table.assign(trials=table.sum(axis=1)).rename_axis(index=arm, columns=None)


def failure_warnings(trials: pd.DataFrame, arm: str) -> list[str]:
    """One line for each kind of failure whose rate differs between arms, since that biases their comparison."""
    table, lines = outcome_table(trials, arm), []
    for failure in _FAILURES:
        if failure not in table:
            continue
        shares = table[failure] / table["trials"]
        most, least = shares.idxmax(), shares.idxmin()
        counts = [[table[failure][name], table["trials"][name] - table[failure][name]] for name in (most, least)]
        if shares[most] - shares[least] >= 0.1 or stats.fisher_exact(counts).pvalue < ALPHA:
            lines.append(
                f"The rate of {failure} differs between arms, from {shares[least]:.0%} ({least}) to "
                f"{shares[most]:.0%} ({most}); read their accuracies with that in mind."
            )
    return lines
