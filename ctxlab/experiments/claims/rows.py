"""What a claim commits to before it runs. A row is plain data, so a saved ledger can be judged with no code."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

GOLD_ONLY = "gold-only"
POINTS, PERCENT, TIMES = "points", "%", "×"

# A measure is a column of the trials, unless it is COST_PER_CORRECT. Shares are subtracted and amounts are divided.
SHARES = ("correct", "hit_share", "results_reused")
COST_PER_CORRECT = "cost_per_correct"
COSTS = ("cost_usd", "uncached_usd", COST_PER_CORRECT)


@dataclass(frozen=True)
class Row:
    """One testable part of a claim.

    Its effect is the `measure` of the arms in `plus` less that of the arms in `minus`: in points for a share, and as a
    ratio for an amount. With no `minus` it is the share itself. The claim is that the effect lies from `smallest` to
    `largest`, and None leaves a side open. If the claim gives only a direction, `null` is the value of no effect, and
    an interval need only clear that. Each of `controls` is an arm that the model must be able to pass.
    """

    part: str
    says: str
    plus: tuple[str, ...]
    minus: tuple[str, ...] = ()
    _: KW_ONLY
    measure: str = "correct"
    smallest: float | None = None
    largest: float | None = None
    null: float | None = None
    as_ratio: bool = False  # divide shares, rather than subtract them
    controls: tuple[str, ...] = (GOLD_ONLY,)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Row":
        fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in saved.items()}
        return cls(**fields)

    @property
    def arms(self) -> tuple[str, ...]:
        return self.plus + self.minus

    @property
    def unit(self) -> str:
        if self.as_ratio or self.measure not in SHARES:
            return TIMES
        return POINTS if self.minus else PERCENT

    @property
    def ways_to_err(self) -> int:
        """Whatever the truth, only one end of an interval can give a wrong verdict, unless the claim is a band."""
        return 1 if None in (self.smallest, self.largest) else 2

    @property
    def claimed(self) -> tuple[float, float]:
        """An interval wholly outside this refutes the row."""
        return -math.inf if self.smallest is None else self.smallest, math.inf if self.largest is None else self.largest

    @property
    def supporting(self) -> tuple[float, float]:
        """An interval wholly inside this supports the row, unless it refutes it."""
        return self.claimed if self.null is None else (self.null, math.inf)


def beats(part: str, says: str, better: str, worse: str, smallest: float = 10, **settings: Any) -> Row:
    """`better` is more accurate than `worse`, by `smallest` points or more."""
    return Row(part, says, (better,), (worse,), smallest=smallest, null=0, **settings)


def needs_less(part: str, says: str, better: str, worse: str, measure: str, smallest: float, **settings: Any) -> Row:
    """`worse` takes `smallest` times as much as `better`, or more."""
    return Row(part, says, (worse,), (better,), measure=measure, smallest=smallest, null=1, **settings)
