"""Run the trials that a store lacks, saving each as it ends. Plain threads, so it works inside Jupyter's event loop."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, Generic, TypeVar

from tqdm.auto import tqdm

from ctxlab.runs.cluster import run_on_cluster
from ctxlab.runs.store import Store

Plan = TypeVar("Plan")
Trial = dict[str, Any]


class Runner(Generic[Plan]):
    """Each group maps keys to trials that are performed together.

    A saved trial is kept unless `stands` rejects it or it has `retry` set, as after an overloaded server.
    """

    def __init__(
        self,
        store: Store,
        groups: Sequence[Mapping[str, Plan]],
        stands: Callable[[Plan, Trial], bool] = lambda plan, trial: True,
    ) -> None:
        self._store = store
        self.keys = [key for group in groups for key in group]
        self._replayed = {
            key
            for group in groups
            for key, plan in group.items()
            if (trial := store.get(key)) and not trial.get("retry") and stands(plan, trial)
        }
        self._done = set(self._replayed)
        self.pending = [left for group in groups if (left := {k: p for k, p in group.items() if k not in self._done})]

    def run(
        self,
        perform: Callable[[list[Plan]], Iterable[Trial]],
        *,
        progress: bool = True,
        workers: int = 1,
        batch_size: int = 1,
        prefix_of: Callable[[Plan], Hashable] = lambda plan: None,
        halt: threading.Event | None = None,
        cluster: Any = None,
        together: Callable[[Plan], Hashable] | None = None,
    ) -> None:
        """With several workers, the first group on each prefix runs alone, so that the rest find it cached.

        Neighbouring groups are joined, up to `batch_size` trials, and `perform` gets them at once.

        `halt` is set on an error or an interrupt, for `perform` to see before it starts another call.

        `cluster` is a Dask client or a scheduler's address. Each group goes whole to one of its workers, as do all the
        groups for which `together` gives the same value, in order. A worker gets a copy of `perform`, so it can report
        only through the trials that it yields.
        """
        for group in self.pending:  # or a stale trial would pass for this run's, if it were cut short
            self._store.retire(group)
        groups = _joined(self.pending, batch_size)
        leaders = {prefix_of(next(iter(group.values()))): group for group in reversed(groups)}
        alone = groups if workers == 1 else list(reversed(leaders.values()))
        bar = tqdm(
            desc=self._store.experiment,
            total=len(self.keys),
            initial=len(self._done),
            unit="trial",
            smoothing=0,
            disable=not progress,
        )

        def save(key: str, trial: Trial) -> None:
            self._store.put(key, trial)
            self._done.add(key)
            bar.update()

        def finish(group: Mapping[str, Plan]) -> None:
            for key, trial in zip(group, perform(list(group.values())), strict=True):
                save(key, trial)

        pool = ThreadPoolExecutor(workers)
        try:
            if cluster is not None and run_on_cluster(cluster, perform, _shares(groups, together), save):
                return
            for group in alone:
                finish(group)
            rest = [group for group in groups if not group.keys() <= self._done]
            for future in as_completed([pool.submit(finish, group) for group in rest]):
                future.result()
        except BaseException:
            if halt:
                halt.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)  # waits for calls in flight: they are paid for, so they are saved
            bar.close()

    def finished(self) -> list[Trial]:
        """The trials so far, in order, marking those that were `replayed` from an earlier run."""
        return [
            {**(self._store.get(k) or {}), "key": k, "replayed": k in self._replayed}
            for k in self.keys
            if k in self._done
        ]


def _joined(groups: Iterable[Mapping[str, Plan]], size: int) -> list[dict[str, Plan]]:
    joined: list[dict[str, Plan]] = []
    for group in groups:
        if not joined or len(joined[-1]) + len(group) > size:
            joined.append({})
        joined[-1].update(group)
    return joined


def _shares(groups: Iterable[dict[str, Plan]], together: Callable[[Plan], Hashable] | None) -> list[list[Any]]:
    """The groups that one worker of a cluster takes at a time."""
    shares: dict[Hashable, list[dict[str, Plan]]] = {}
    for number, group in enumerate(groups):
        shares.setdefault(together(next(iter(group.values()))) if together else number, []).append(group)
    return list(shares.values())
