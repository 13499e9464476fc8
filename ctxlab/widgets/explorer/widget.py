"""The explorer's widget. The weights stay in Python; the page gets one number for each piece of text."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import traitlets
from matplotlib.figure import Figure

from ctxlab.attention.attribute import METHODS
from ctxlab.attention.heads import saved_heads
from ctxlab.core import InputError, Prompt
from ctxlab.core.prompt import shown_text
from ctxlab.models.local.attention_map import ANSWER, FIRST_TOKEN, TEMPLATE
from ctxlab.models.local.loading import hooked_modules, weights_version
from ctxlab.models.local.model import DEFAULT_MAX_TOKENS, LocalModel
from ctxlab.plots.explorer import explorer_figure
from ctxlab.plots.studio import notice
from ctxlab.runs.models import ModelChoice, open_local_model
from ctxlab.widgets.background import Background, Superseded, explain
from ctxlab.widgets.base import Widget
from ctxlab.widgets.explorer.lenses import Lens, look
from ctxlab.widgets.explorer.pieces import Pieces
from ctxlab.widgets.stepped import Progress, Stepped, progress_bar

_CHOICES = ("method", "query", "layer", "head", "selected", "selected_tokens")
_KEPT_LENSES = 6  # each holds [layer, head, token]


def explorer(
    model: ModelChoice,
    prompt: Prompt,
    *,
    query: str | None = None,
    method: str | None = None,
    answer: str | None = None,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> "Explorer":
    """Show where the block named `query` looks. That is "question" if there is one, and otherwise the answer.

    Args:
        model: A local model or its name.
        prompt: What it reads.
        query: The block whose attention is shown.
        method: One of those of `attribute`, with the same default if the query is the last of several blocks, and
            otherwise "raw".
        answer: In place of the model's own.
        max_tokens: The limit on the model's own.

    Example:
        `cl.explorer(model, prompt, method="raw")`
    """
    if not isinstance(prompt, Prompt):
        raise InputError(f"Expected a Prompt after the model, not {type(prompt).__name__}: explorer(model, prompt).")
    if query is None:
        query = "question" if any(block.name == "question" and block.text for block in prompt) else ANSWER
    local = open_local_model(model, "The explorer")
    if method is None:
        asks_last = query == prompt.blocks[-1].name and len(prompt) > 1
        method = "raw" if not asks_last else "heads" if saved_heads(local) else "content-free"
    return Explorer(local, prompt, query, method, answer, max_tokens)


class Explorer(Widget):
    """Read or set `method`, `query`, `layer`, `head`, `selected` (a block) and `selected_tokens` (start, stop)."""

    scripts = ("explorer-text.js", "explorer-charts.js", "explorer.js")
    styles = ("explorer.css",)

    method = traitlets.Unicode("raw").tag(sync=True)
    query = traitlets.Unicode().tag(sync=True)
    layer = traitlets.Any(None).tag(sync=True)
    head = traitlets.Any(None).tag(sync=True)
    selected = traitlets.Any(None).tag(sync=True)
    selected_tokens = traitlets.Any(None).tag(sync=True)
    _page = traitlets.Dict().tag(sync=True)
    _view = traitlets.Dict().tag(sync=True)  # stale unless its `choice` is the present one
    _progress = traitlets.Float(None, allow_none=True).tag(sync=True)

    def __init__(
        self, model: LocalModel, prompt: Prompt, query: str, method: str, answer: str | None, max_tokens: int
    ) -> None:
        self._model, self._prompt, self._rendered = model, prompt, model.render(prompt)
        self._pieces, self._background = Pieces.of(self._rendered), Background()
        self._answer, self._max_tokens = answer, max_tokens
        self._lenses: dict[tuple[str, str], Lens] = {}
        self._model_state: Any = None
        self._forget_if_the_model_changed()
        query = self._known_query(query)
        with progress_bar(len(self._rendered.ids)) as progress:  # before any widget exists, so that bad input raises
            seen = self._lens(method, query, progress).seen or self._lens("raw", query, progress).seen
        assert seen
        self._allowed: dict[str, list[Any]] = {"layer": seen.layers, "head": list(range(seen.weights.shape[1]))}
        self._groups = {name: at for name, at in seen.groups().items() if name != ANSWER}
        page = {**self._pieces.for_page(), **self._allowed, "model": model.name, "dtype": model.dtype}
        page |= {"blocks": [[name, len(span)] for name, span in self._rendered.spans.items()]}
        page |= {"has_heads": bool(saved_heads(model))}
        super().__init__(_page=page, query=query, method=method)
        self._view = self._view_of(self._choice())
        self.observe(lambda _: self._background.submit(self._refresh), list(_CHOICES))

    @property
    def selected_text(self) -> str:
        """The text of the selected tokens, or else of the selected block."""
        if self.selected_tokens:
            start, stop = self.selected_tokens
            return self._rendered.text[self._rendered.offsets[start][0] : self._rendered.offsets[stop - 1][1]]
        return shown_text(self._prompt[self.selected]) if self.selected in self._rendered.spans else ""

    def by_block(self) -> pd.DataFrame:
        """Each block's score under the present choices. It is missing for a block that the method cannot score."""
        lens = self._present()
        scores = lens.by_block(self._prompt, lens.weights(self.layer, self.head)).rename_axis("block")
        sizes = pd.Series({name: len(at) for name, at in self._groups.items()}, dtype="Int64")
        return self._labelled(pd.DataFrame({"tokens": sizes.reindex(scores.index), "score": scores}))

    def by_token(self) -> pd.DataFrame:
        """One row for each token, or for the `tokens` that make up one character, indexed by position."""
        pieces, lens = self._pieces, self._present()
        scores = self._by_piece(lens, lens.weights(self.layer, self.head))
        columns = {"block": pieces.owners, "text": pieces.texts, "tokens": np.diff(pieces.starts), "score": scores}
        return self._labelled(pd.DataFrame(columns, index=pd.Index(pieces.starts[:-1], name="position")))

    def by_head(self) -> pd.DataFrame:
        """What each head gives to the selection, or with none, to all the blocks but the query. Highest first."""
        if (grid := self._present().by_head(self._positions(self._choice()))) is None:
            return self._labelled(pd.DataFrame(columns=["layer", "head", "score"]))
        rows = [(layer, head, float(score)) for (layer, head), score in np.ndenumerate(grid)]
        frame = pd.DataFrame(rows, columns=["layer", "head", "score"]).dropna()
        return self._labelled(frame.sort_values("score", ascending=False, ignore_index=True))

    def figure(self) -> Figure:
        selection = repr(self.selected_text) if self.selected_tokens else self.selected or "all blocks"
        try:
            return explorer_figure(self.by_block(), self.by_token(), self.by_head(), self._title(), selection)
        except InputError as error:
            return notice(str(error))

    def summary(self) -> str:
        try:
            table = self.by_block()[["tokens", "score"]].to_string(float_format="{:.4f}".format)
        except InputError as error:
            return f"Attention explorer: {error}"
        return f"{self._title()}, measured on {self._model.name}. The score is {self._present().unit}.\n{table}"

    @traitlets.validate(*_CHOICES)
    def _check(self, proposal: Mapping[str, Any]) -> Any:
        name, value = proposal["trait"].name, proposal["value"]
        if name == "query":
            return self._known_query(value)
        if name == "selected" and value in [None, *self._groups] and "selected_tokens" not in self._property_lock:
            self.selected_tokens = None  # here and not in an observer, since the same block may be chosen again
        if value is None and name != "method":
            return None
        if name == "selected_tokens":
            ends = [value.start, value.stop] if isinstance(value, range) else np.ravel(value).tolist()
            size = len(self._rendered.ids)
            if len(ends) != 2 or not all(isinstance(end, int) for end in ends) or not 0 <= ends[0] < ends[1] <= size:
                raise InputError(f"selected_tokens is {value!r}; give a start and a stop between 0 and {size}.")
            return ends
        allowed = {**self._allowed, "method": list(METHODS), "selected": list(self._groups)}[name]
        if not isinstance(value, str | Integral) or value not in allowed:
            raise InputError(f"{name} is {value!r}; choose among {allowed}.")
        return allowed[allowed.index(value)]

    def _known_query(self, query: str) -> str:
        if query in ("answer", ANSWER) and query not in self._rendered.spans:
            return ANSWER
        return self._prompt[query].name

    def _choice(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _CHOICES}

    def _lens(self, method: str, query: str, progress: Progress = lambda done, total: None) -> Lens:
        key = method, query
        if (lens := self._lenses.get(key)) is None:
            lens = look(Stepped(self._model, progress), self._prompt, method, query, self._answer, self._max_tokens)
        others = [pair for pair in self._lenses.items() if pair[0] != key]
        self._lenses = dict([*others, (key, lens)][-_KEPT_LENSES:])  # replaced whole, as other threads read it
        return lens

    def _forget_if_the_model_changed(self) -> None:
        """Too slow to check on every click, so the page checks it when the method or the query changes."""
        state = weights_version(self._model.model), hooked_modules(self._model.model)
        if self._model_state not in (None, state):
            self._lenses = {}
        self._model_state = state

    def _present(self) -> Lens:
        self._background.wait()
        self._forget_if_the_model_changed()
        return self._lens(self.method, self.query)

    def _positions(self, choice: Mapping[str, Any]) -> list[int]:
        if choice["selected_tokens"]:
            return list(range(*choice["selected_tokens"]))
        if choice["selected"]:
            return self._groups[choice["selected"]]
        return [
            p for name, at in self._groups.items() if name not in (FIRST_TOKEN, TEMPLATE, choice["query"]) for p in at
        ]

    def _by_piece(self, lens: Lens, weights: np.ndarray | None) -> np.ndarray:
        """NaN where there is no reading: after the query, or under a method that scores only blocks."""
        if weights is None:
            return np.full(len(self._pieces.texts), np.nan)
        return np.where(np.array(self._pieces.starts[:-1]) < lens.horizon, self._pieces.totals(weights), np.nan)

    def _view_of(self, choice: Mapping[str, Any]) -> dict[str, Any]:
        lens = self._lens(choice["method"], choice["query"])
        weights, grid = lens.weights(choice["layer"], choice["head"]), lens.by_head(self._positions(choice))
        scores = lens.by_block(self._prompt, weights).dropna()
        return {
            "choice": choice,
            "unit": lens.unit,
            "answer": lens.answer,
            "cutOff": lens.cut_off,
            "blocks": [[name, float(score)] for name, score in scores.items()],
            "pieces": None if weights is None else self._by_piece(lens, weights).astype("<f4").tobytes(),
            "grid": None if grid is None else grid.astype("<f4").tobytes(),
            "heads": [[int(layer), int(head)] for layer, head in lens.heads],
        }

    def _refresh(self) -> None:
        def progress(done: int, total: int) -> None:
            if (self.method, self.query) != (choice["method"], choice["query"]):
                raise Superseded
            self._progress = done / total

        if (choice := self._choice()) == self._view["choice"]:
            return
        with suppress(Superseded):
            try:
                if any(choice[name] != self._view["choice"][name] for name in ("method", "query")):
                    self._forget_if_the_model_changed()
                self._lens(choice["method"], choice["query"], progress)
                view = self._view_of(choice)
            except Exception as error:
                view = {"choice": choice, "error": explain(error)}
            if choice == self._choice():
                self._view = view
        self._progress = None

    def _title(self) -> str:
        chosen = [f"{name} {getattr(self, name)}" for name in ("layer", "head") if getattr(self, name) is not None]
        return ", ".join([f"From {self.query!r}", self.method, *(chosen if self._present().seen else ())])

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(query=self.query, method=self.method, model=self._model.name, origin="measured")
