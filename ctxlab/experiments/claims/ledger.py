"""The built-in claims. Each row's measure, direction and smallest effect of interest are fixed here, before any run."""

from collections.abc import Callable
from dataclasses import dataclass

from ctxlab.experiments.claims.designs import costs, history, length, placement, sweeps, tools
from ctxlab.experiments.claims.designs.length import MULTI_HOP
from ctxlab.experiments.claims.designs.tools import BAD_START, PACKED
from ctxlab.experiments.claims.rows import COST_PER_CORRECT, GOLD_ONLY, Row, beats, needs_less
from ctxlab.experiments.claims.setup import Design, Setup

# docs/claims.md derives these, and the tests check them by simulation.
INDEPENDENT, CLUSTERED, LARGE_EFFECT, NEARLY_EXACT = 480, 600, 160, 40
_ABOUT = 1.25  # "about x" is from x / 1.25 to 1.25 x


@dataclass(frozen=True)
class Entry:
    """A claim's plan. `questions` is its largest size, and `chunk_chars` applies to the built-in data.

    `minutes` is roughly what the largest size takes on two cores, and orders a run.
    """

    name: str
    says: str
    design: Callable[[Setup, int], Design]
    questions: int
    rows: tuple[Row, ...]
    minutes: float = 15
    chunk_chars: int | None = None
    long_tokens: int = 8192


def _about(part: str, says: str, measure: str, value: float) -> Row:
    loop = ("look-up loop",)
    band = {"smallest": value / _ABOUT, "largest": value * _ABOUT}
    return Row(part, says, loop, ("aot",), measure=measure, controls=loop, **band)  # type: ignore[arg-type]


_ENTRIES = (
    Entry(
        "middle",
        "Evidence in the middle is used worse than at the edges.",
        placement.middle,
        CLUSTERED,
        (
            beats("first", "The first slot beats the middle", "first", "middle"),
            beats("last", "The last slot beats the middle", "last", "middle"),
        ),
        minutes=9,
        chunk_chars=200,
    ),
    Entry(
        "edges",
        "The best documents at both ends beat ranked and shuffled order.",
        placement.edges,
        CLUSTERED,
        (
            beats("ranked", "Best at both ends beats ranked order", "edges", "ranked"),
            beats("shuffled", "Best at both ends beats shuffled order", "edges", "shuffled"),
        ),
        minutes=9,
        chunk_chars=200,
    ),
    Entry(
        "restate",
        "Restating the task last helps.",
        placement.restate,
        INDEPENDENT,
        (beats("", "Restating the task last helps", "restated", "stated first"),),
        minutes=4,
        chunk_chars=200,
    ),
    Entry(
        "structure",
        "Facts as JSON, YAML or a table are recalled better than in prose.",
        placement.structure,
        CLUSTERED,
        (
            beats("json", "JSON beats prose", "json", "prose"),
            beats("yaml", "YAML beats prose", "yaml", "prose"),
            beats("table", "A table beats prose", "table", "prose"),
        ),
        minutes=7,
    ),
    Entry(
        "dilution",
        "8 good chunks beat 50 marginal ones.",
        sweeps.dilution,
        CLUSTERED,
        (beats("", "The best 8 chunks beat the best 50", "few", "many"),),
        minutes=12,
        chunk_chars=200,
    ),
    Entry(
        "stuffing",
        "Retrieval beats putting in a whole corpus that fits the window, above all on multi-hop questions.",
        length.stuffing,
        CLUSTERED,
        (
            beats("single-hop", "Retrieval beats stuffing, single-hop", "retrieved", "stuffed"),
            beats(
                "multi-hop",
                "Retrieval beats stuffing, multi-hop",
                "retrieved" + MULTI_HOP,
                "stuffed" + MULTI_HOP,
                controls=(GOLD_ONLY + MULTI_HOP,),
            ),
            Row(
                "above all",
                "Retrieval gains more on multi-hop",
                ("retrieved" + MULTI_HOP, "stuffed"),
                ("stuffed" + MULTI_HOP, "retrieved"),
                smallest=15,
                null=0,
                controls=(GOLD_ONLY, GOLD_ONLY + MULTI_HOP),
            ),
        ),
        minutes=40,
        chunk_chars=200,
    ),
    Entry(
        "rot",
        "Accuracy falls well before the window is full, and sooner without word overlap.",
        sweeps.rot,
        CLUSTERED,
        (
            beats(
                "length",
                "Accuracy has fallen by half the window",
                "literal, short",
                "literal, long",
                controls=(GOLD_ONLY + ", literal",),
            ),
            Row(
                "overlap",
                "It has fallen further without word overlap",
                ("paraphrased, short", "literal, long"),
                ("paraphrased, long", "literal, short"),
                smallest=15,
                null=0,
                controls=(GOLD_ONLY + ", literal", GOLD_ONLY + ", paraphrased"),
            ),
        ),
        minutes=140,
        long_tokens=32_768,
    ),
    Entry(
        "logs",
        "A window full of tool logs hurts the task.",
        length.logs,
        CLUSTERED,
        (beats("", "A window full of tool logs hurts", "no logs", "logs"),),
        minutes=28,
    ),
    Entry(
        "volatility",
        "Putting what never changes first gains at least 20 points of cache hits; a timestamp on top loses nearly all.",
        costs.volatility,
        LARGE_EFFECT,
        (
            Row(
                "order",
                "Stable first gains 20 points of cache hits",
                ("stable first",),
                ("volatile first",),
                measure="hit_share",
                smallest=20,
                controls=(),
            ),
            Row(
                "timestamp",
                "A timestamp on top keeps at most a tenth of the hits",
                ("timestamp on top",),
                ("timestamp last",),
                measure="hit_share",
                largest=0.1,
                as_ratio=True,
                controls=(),
            ),
        ),
        minutes=1,
    ),
    Entry(
        "jit-cost",
        "Two hops load about 2/k of AOT's documents for three times the calls.",
        tools.jit_cost,
        LARGE_EFFECT,
        (
            _about("documents", "Two hops load about 2/k of AOT's documents", "documents", 2 / PACKED),
            _about("calls", "Two hops take about three times the calls", "calls", 3),
        ),
        minutes=2,
    ),
    Entry(
        "jit-cache",
        "Tool results do not cache.",
        tools.jit_cache,
        LARGE_EFFECT,
        (Row("", "Tool results do not cache", ("loop",), measure="results_reused", largest=10, controls=()),),
        minutes=6,
    ),
    Entry(
        "hybrid",
        "Hybrid beats both pure layouts on cost per correct answer.",
        tools.hybrid,
        INDEPENDENT,
        (
            needs_less("aot", "AOT costs more per right answer than hybrid", "hybrid", "aot", COST_PER_CORRECT, 1.25),
            needs_less(
                "jit",
                "JIT costs more per right answer than hybrid",
                "hybrid",
                "jit",
                COST_PER_CORRECT,
                1.25,
                controls=(GOLD_ONLY, "jit"),
            ),
        ),
        minutes=28,
    ),
    Entry(
        "compaction",
        "A structured summary keeps more than truncation, and compacting on shape beats size alone.",
        history.compaction,
        CLUSTERED,
        (
            beats("summary", "A structured summary beats truncation", "compact", "truncate"),
            beats("shape", "Compacting on shape beats size alone", "compact on shape", "compact"),
        ),
        minutes=17,
    ),
    Entry(
        "memory",
        "Memory files carry facts across a reset at less context than keeping the history.",
        history.memory,
        CLUSTERED,
        (
            beats(
                "recall",
                "Memory files beat truncation across resets",
                "memory",
                "truncate",
                controls=(history.ONE_FACT,),
            ),
            needs_less(
                "context",
                "The full history takes more context than memory",
                "memory",
                "full",
                "context_tokens",
                1.25,
                controls=(history.ONE_FACT,),
            ),
        ),
        minutes=17,
    ),
    Entry(
        "fanout",
        "In a fan-out, total cost follows the conclusions rather than the reading.",
        costs.fanout,
        NEARLY_EXACT,
        (
            needs_less(
                "",
                "Twice the conclusions cost more than twice the reading",
                "more reading",
                "more conclusions",
                "uncached_usd",
                1.1,
                controls=(),
            ),
        ),
        minutes=2,
    ),
    Entry(
        "recovery",
        "JIT recovers from a bad first retrieval, where AOT cannot.",
        tools.recovery,
        LARGE_EFFECT,
        (
            beats(
                "jit",
                "After a bad first search, JIT beats AOT",
                "jit" + BAD_START,
                "aot" + BAD_START,
                smallest=20,
                controls=("jit",),
            ),
            Row(
                "aot", "After one, AOT gets at most a fifth right", ("aot" + BAD_START,), largest=20, controls=("aot",)
            ),
        ),
        minutes=13,
    ),
)
LEDGER = {entry.name: entry for entry in _ENTRIES}
