"""The order in which cases are played, where, and how many at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Any

from ctxlab.core.model import Reads
from ctxlab.runs.batches import run_batches
from ctxlab.runs.case import Case
from ctxlab.runs.cluster import Save, run_on_cluster
from ctxlab.runs.earlier import PaidCalls, journal
from ctxlab.runs.lockstep import Send, batch_size, in_lockstep
from ctxlab.runs.play import Player
from ctxlab.runs.recorder import Recorder, Recording, Stub
from ctxlab.runs.store import Store
from ctxlab.runs.trial import Trial

Cases = Mapping[str, Case]  # by key


@dataclass
class Schedule:
    """`salts` has one for each stream. `earlier` holds replies that have been paid for already."""

    model: Recorder
    player: Player
    store: Store
    options: Mapping[str, Any]
    salts: Mapping[str, str | None]
    earlier: PaidCalls | None
    save: Save
    _batched: dict[str, Stub] = field(default_factory=dict)

    def submit(self, cases: Cases) -> None:
        self._batched = run_batches(cases, self._recorder, self.player, self.store, self.earlier is not None)

    def play(self, cases: Cases) -> None:
        model, cluster = self.model, self.options["cluster"]
        at_once = self.options["concurrency"] or batch_size(model.model, (case.fixed for case in cases.values()))
        on_worker = partial(_play_share, self.player, at_once, lambda key, case: replace(model, recording=Recording()))
        if not cases or (
            cluster is not None and run_on_cluster(cluster, on_worker, _shares(cases, at_once), self.save)
        ):
            return

        def play_one(key: str) -> None:
            own = self._recorder(key, cases[key])
            trial = replace(self.player.play(cases[key], own), concurrency=min(at_once, len(cases)))
            self.save(key, trial, any(receipt.billed for receipt in trial.receipts) and not own.recording.asked)

        if not isinstance(model.model, Reads):
            play_in_threads(cases, play_one, at_once, model.budget.halt)
            return
        for share in _shares(cases):
            for key, trial in _play_share(self.player, at_once, self._recorder, share):
                self.save(key, trial, False)

    def _recorder(self, key: str, case: Case) -> Recorder:
        stub = self._batched.get(key) or (self.earlier.stub(case.repeat) if self.earlier else None)
        own = replace(self.model, stub=stub, recording=Recording(self.salts[case.stream]))
        journal(self.store, key, case.repeat, own)
        return own


def by_question(cases: Cases) -> dict[str, Case]:
    """So that a run which is stopped is still paired. The questions of one context follow each other."""
    places: dict[tuple[int, str], int] = {}
    for case in cases.values():
        places.setdefault(_group(case), len(places))
    return dict(sorted(cases.items(), key=lambda each: (each[1].repeat, places[_group(each[1])])))


def _shares(cases: Cases, at_least: int | None = None) -> list[dict[str, Case]]:
    """What a local model plays in one go. With `at_least`, each is cut once it has that many, for a cluster.

    Prompts that start alike follow each other, whatever their arm. Strategies go an arm at a time, so that their
    steps line up and no arm's latency gains from what another left in the cache.
    """
    groups: dict[Any, dict[tuple[int, str], list[tuple[str, Case]]]] = defaultdict(lambda: defaultdict(list))
    for key, case in by_question(cases).items():
        groups[None if case.fixed else (case.arm, case.repeat)][_group(case)].append((key, case))
    shares: list[dict[str, Case]] = []
    for own in groups.values():
        shares.append({})
        for group in own.values():
            if at_least and len(shares[-1]) >= at_least:
                shares.append({})
            shares[-1] |= sorted(group, key=lambda each: [block.text for block in each[1].fixed or ()])
    return shares


def _play_share(
    player: Player, at_once: int, recorder: Callable[[str, Case], Recorder], cases: Cases
) -> Iterator[tuple[str, Trial]]:
    def play(key: str, send: Send) -> tuple[str, Trial]:
        model = replace(recorder(key, case := cases[key]), send=send)
        if key == next(iter(cases)) and not case.fixed and isinstance(model.model, Reads):
            model.model.cache.clear()
        return key, replace(player.play(case, model), concurrency=None if case.fixed else min(at_once, len(cases)))

    return in_lockstep((partial(play, key) for key in cases), at_once)


def play_in_threads(cases: Cases, play: Callable[[str], None], at_once: int, halt: Event) -> None:
    """The first case of each cache, and of each context in it, ends before the rest start, so that they find it warm.

    Plain threads, which work inside Jupyter's event loop. On an error or an interrupt `halt` is set.
    """
    if at_once == 1:
        for key in cases:
            play(key)
        return

    def follow(key: str, leaders: Sequence[Future[None]]) -> None:
        wait(leaders)
        if not halt.is_set():
            play(key)

    pool, futures = ThreadPoolExecutor(at_once), []
    first: dict[tuple[str, str | None], Future[None]] = {}
    try:
        for key, case in cases.items():
            caches = [(case.stream, None), (case.stream, case.context)]
            futures.append(pool.submit(follow, key, [first[each] for each in caches if each in first]))
            first |= {each: futures[-1] for each in caches if each not in first}
        for future in as_completed(futures):
            future.result()
    except BaseException:
        halt.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)  # waits for calls in flight: they are paid for, so they are saved


def _group(case: Case) -> tuple[int, str]:
    return case.repeat, case.context or case.question.id
