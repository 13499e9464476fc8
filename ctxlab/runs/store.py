"""A saved run: a manifest, and one JSON file per trial, each renamed into place so that a kill leaves no half."""

import json
import os
import platform
import uuid
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ctxlab.core import InputError
from ctxlab.core.files import write_atomically
from ctxlab.core.text import to_json

FORMAT = 1
Folder = str | os.PathLike[str]
_RECORDED_PACKAGES = ("ctxlab", "torch", "transformers", "tokenizers", "anthropic", "bm25s", "genai-prices", "numpy")
_OUTPUTS = ("report.html", "trials.csv")


class Store:
    """Trials are filed under a hash of everything that decides them. With no folder they are only kept in memory."""

    def __init__(self, folder: Folder | None, experiment: str) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self.experiment = experiment
        self.previous: dict[str, Any] = {}  # the manifest that was there
        self._id = uuid.uuid4().hex[:12]
        self._held: dict[str, dict[str, Any]] = {}
        if self.folder is None:
            return
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Give a folder for the run.")
        if (self.folder / "manifest.json").exists():
            self.previous = read_manifest(self.folder)
            if (other := self.previous["experiment"]) != experiment:
                raise InputError(f"{self.folder} holds a {other} run, whose report would be lost. Use another folder.")
        elif clash := next((name for name in _OUTPUTS if (self.folder / name).exists()), None):
            raise InputError(f"{self.folder} has a {clash} that ctxlab did not write. Use another folder.")

    def start(self, **facts: Any) -> dict[str, Any]:
        """Write and return the manifest of the run that is about to begin."""
        if self.folder and not set(self.previous.get("trials", ())) <= set(facts.get("trials", ())):
            # Another run was here. Its outputs must neither be lost nor pass for this one's.
            (shelf := self.folder / "superseded" / f"run-{self._id}").mkdir(parents=True)
            for name in ("manifest.json", "figures", *_OUTPUTS):
                if (self.folder / name).exists():
                    (self.folder / name).replace(shelf / name)
        self.previous = {}
        manifest = {"format": FORMAT, "experiment": self.experiment, "id": self._id, "versions": _versions(), **facts}
        return dict(json.loads(self._write("manifest.json", manifest)))

    def get(self, key: str) -> dict[str, Any] | None:
        if key not in self._held and self.folder:
            try:
                self._held[key] = json.loads((self.folder / "trials" / f"{key}.json").read_bytes())
            except (FileNotFoundError, ValueError):  # a damaged trial is run again
                return None
        return self._held.get(key)

    def put(self, key: str, trial: Mapping[str, Any]) -> None:
        self._held[key] = json.loads(self._write(f"trials/{key}.json", trial))

    def retire(self, keys: Iterable[str]) -> None:
        """Set aside trials that are about to be run again. They may have been paid for, so they are not deleted."""
        for key in keys:
            if self._held.pop(key, None) and self.folder:
                (self.folder / "superseded").mkdir(exist_ok=True)
                (self.folder / "trials" / f"{key}.json").replace(
                    self.folder / "superseded" / f"{key}-{uuid.uuid4().hex[:8]}.json"
                )

    def _write(self, name: str, value: Mapping[str, Any]) -> str:
        text = to_json(value)
        if self.folder:
            try:
                write_atomically(self.folder / name, text)
            except OSError as error:
                raise InputError(
                    f"Cannot write to {self.folder}: {error.strerror}. Finished trials are kept."
                ) from error
        return text


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / "manifest.json").read_bytes())
        version, _ = int(manifest["format"]), manifest["experiment"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} has no readable ctxlab manifest.json. Give a run's folder, or a new one."
        ) from error
    if version > FORMAT:
        raise InputError(f"{folder} is in run format {version}, and this ctxlab reads up to {FORMAT}. Upgrade ctxlab.")
    return manifest


def _versions() -> dict[str, str]:
    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _RECORDED_PACKAGES)
    return {"python": platform.python_version(), **{name: package.version for name, package in found if package}}
