"""The manifest of a search, which learns its trials as it goes and is rewritten before each stage."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctxlab.core import InputError
from ctxlab.runs.store import Store

_OUTPUTS = ("frontier.csv", "candidates.csv", "splits.json", "winner.py")


class Journal:
    def __init__(self, store: Store, facts: Mapping[str, Any]) -> None:
        self._store, previous, folder = store, store.previous, store.folder
        present = [name for name in _OUTPUTS if folder and (folder / name).exists()]
        if present and not previous:
            raise InputError(f"{folder} has a {present[0]} that ctxlab did not write. Use another folder.")
        self._facts: dict[str, Any] = {**facts, "candidates": [], "trials": [], "looks": previous.get("looks", [])}
        # A resumed search keeps what its manifest knew, in case it is stopped again before it has caught up.
        resumed = previous.get("design") == facts["design"]
        self._kept: dict[str, Any] = {
            name: previous[name] for name in ("candidates", "choice", "trials") if resumed and name in previous
        }
        manifest = self.write()
        if folder and (shelf := folder / "superseded" / f"run-{manifest['id']}").exists():
            for name in present:
                (folder / name).replace(shelf / name)

    def write(self, **facts: Any) -> dict[str, Any]:
        self._facts |= facts
        if not set(self._facts["trials"]) <= set(self._kept.get("trials", ())):
            self._kept = {}
        return self._store.start(**{**self._facts, **self._kept})

    def add_trials(self, keys: Sequence[str]) -> None:
        self.write(trials=list(dict.fromkeys([*self._facts["trials"], *keys])))

    def fix_winner(self, choice: Mapping[str, Any], notes: Sequence[str]) -> None:
        """On disk before the first held-out trial, with every other test that this folder has made."""
        held_out, looks = self._facts["splits"]["held_out"], self._facts["looks"]
        target = [self._facts["settings"][name] for name in ("max_cost", "tolerance")]
        look = {"winner": choice["winner"], "questions": held_out, "target": target}
        # Adding questions until the same winner passes is a second look too.
        if others := [each for each in looks if each != look and not set(held_out).isdisjoint(each["questions"])]:
            tested = "; ".join(f"{each['winner']} on {len(each['questions'])}" for each in others)
            notes = [
                *notes,
                f"Earlier searches in this folder used held-out questions of this one ({tested}). If you changed the "
                "settings after seeing those results, the intervals promise too much: confirm on new questions.",
            ]
        self.write(choice=choice, notes=[*self._facts["notes"], *notes], looks=looks + [look] * (look not in looks))

    def close(self, spent_usd: float) -> dict[str, Any]:
        self._kept = {}
        return self.write(spent_usd=spent_usd)
