"""Turn an experiment's `model` argument into a model."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from ctxlab.core import InputError, Model

if TYPE_CHECKING:
    from ctxlab.models.local.model import LocalModel

ModelChoice = Model | str | os.PathLike[str] | None
PRICED_AS = "claude-sonnet-5-5"  # what a local run's calls are priced on, unless the user says otherwise


def open_model(
    model: ModelChoice, *, dtype: str | None = None, device: str | None = None, window: int | None = None
) -> Model:
    """A name that starts with `claude-` is hosted; any other name or folder, or None for the default, is local."""
    if isinstance(model, str) and model.startswith("claude-") and "/" not in model:
        from ctxlab.models.claude.model import Claude

        return Claude(model, window=window)
    if model is None or isinstance(model, str | os.PathLike | tuple) or not hasattr(model, "describe"):
        from ctxlab.models.local.model import LocalModel

        return LocalModel(model, dtype=dtype, device=device, window=window)
    return model


def open_local_model(model: ModelChoice, purpose: str) -> "LocalModel":
    opened = open_model(model)
    if opened.describe()["kind"] != "local":
        raise InputError(f"{purpose} needs a local model, and {opened.name} is not one. Give a Hugging Face id.")
    return cast("LocalModel", opened)


def labels(description: Mapping[str, Any]) -> dict[str, str]:
    """The `model` and `origin` columns that every table and figure carries."""
    return {"model": description["name"], "origin": "simulated" if description["kind"] == "scripted" else "measured"}


def caption(description: Mapping[str, Any]) -> str:
    where = f" ({description['dtype']} on {description['device']})" if description["kind"] == "local" else ""
    return f"{labels(description)['origin'].capitalize()} on {description['name']}{where}"
