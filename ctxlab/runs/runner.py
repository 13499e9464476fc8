"""Run the trials that a store lacks, saving each as it ends. Plain threads, so it works inside Jupyter's event loop."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from tqdm.auto import tqdm

from ctxlab.runs.store import Store

Plan = TypeVar("Plan")
Trial = dict[str, Any]


def run_missing(
    store: Store,
    groups: Sequence[Mapping[str, Plan]],
    perform: Callable[[list[Plan]], Iterable[Trial]],
    *,
    progress: bool = True,
    workers: int = 1,
    halt: threading.Event | None = None,
) -> list[Trial]:
    """Each group maps keys to trials that are performed together. Returns them all, marking those `replayed` from disk.

    With several workers, the first group runs alone, so that the others find the prefix that it cached. `halt` is set
    on an error or an interrupt, for `perform` to see before it starts another call. A trial saved with `retry` set,
    such as one that met an overloaded server, is performed again.
    """
    keys = [key for group in groups for key in group]
    saved = {key for key in keys if (trial := store.get(key)) and not trial.get("retry")}
    pending = [missing for group in groups if (missing := {k: plan for k, plan in group.items() if k not in saved})]
    with tqdm(total=len(keys), initial=len(saved), desc=store.experiment, unit="trial", disable=not progress) as bar:

        def finish(group: Mapping[str, Plan]) -> None:
            for key, trial in zip(group, perform(list(group.values())), strict=True):
                store.put(key, trial)
                bar.update()

        alone = len(pending) if workers == 1 else 1
        for group in pending[:alone]:
            finish(group)
        pool = ThreadPoolExecutor(workers)
        try:
            for future in as_completed([pool.submit(finish, group) for group in pending[alone:]]):
                future.result()
        except BaseException:
            if halt:
                halt.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)  # waits for calls in flight: they are paid for, so they are saved
    return [{**(store.get(key) or {}), "replayed": key in saved} for key in keys]
