"""The attention function that stock transformers models call while ctxlab runs them.

The model runs with no cache of its own, on one packed row of tokens from any number of sequences, and hands over each
layer's new queries, keys and values. Keys and values go into their sequences' lanes, each query attends within its own
sequence, and the probed rows are computed beside that in fp32. Scores only ever exist for a tile of rows, never as an
n x n matrix.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from ctxlab.core import UnsupportedModel
from ctxlab.models.local import biasing, cpu_attention, kernels, loading
from ctxlab.models.local.alteration import Alteration
from ctxlab.models.local.blocks import Block, Run, Tile, in_blocks
from ctxlab.models.local.kernel_choice import kernel_choice
from ctxlab.models.local.kernels import Scoring, Visibility
from ctxlab.models.local.kv_store import Branch, KVStore

IMPLEMENTATION = "ctxlab"
TILE_SCORES = 2**20  # about what a processor's cache holds
_TILE_ROWS = range(16, 1025)
_FUSED_TILE_ROWS = {"cpu": 256, "other": 512}
_KEPT_BIASES = 2**24  # numbers. Layers share a tile's mask, but keeping every one would add up to n x n
_OWN_MASK = "it builds an attention mask of its own"
_HOOKED_MASK = (
    "A hook edits the attention mask, which ctxlab never builds as a matrix. Remove the hook, and pass "
    'intervention=cl.knock_out("block"), cl.boost or cl.bias instead.'
)


class DeepEnough(Exception):
    """Leaves a model's forward pass, which has no other early exit."""


@dataclass(eq=False)
class Rows:
    """One sequence's part of a pass."""

    branch: Branch
    positions: Sequence[int]  # ascending
    ids: Sequence[int]
    read: int = 1  # how many of the last rows give logits
    probe: range = range(0)  # of these rows
    probe_weights: Sequence[float] | None = None  # one for each of those; by default 1
    alteration: Alteration | None = None
    probed: dict[int, Tensor] = field(default_factory=dict)  # layer -> [head, position], summed over the probed rows


@dataclass
class Pass:
    """One forward pass. A row sees all that any part writes before it in its sequence, whatever their order here."""

    parts: Sequence[Rows]
    shift: int = 0  # added to the positions that the model is told
    observer: Callable[..., None] | None = None  # sees each layer's inputs
    depth: int | None = None  # the pass ends once this many layers are probed
    last_layer: int | None = None  # from its attention on, only the rows that give logits are computed
    tile_scores: int = TILE_SCORES  # how many scores may exist at once
    layers: list[int] = field(default_factory=list)  # those that called, in order
    heads: dict[int, int] = field(default_factory=dict)  # how many each of them has

    def __post_init__(self) -> None:
        self.device = self.parts[0].branch.store.device
        *firsts, self.size = accumulate((len(part.ids) for part in self.parts), initial=0)
        self._runs = [Run(p.branch, np.asarray(p.positions), row) for p, row in zip(self.parts, firsts, strict=True)]
        self._read = [run.last(part.read) for run, part in zip(self._runs, self.parts, strict=True)]
        self.position_ids = self._tensor([run.positions for run in self._runs])
        self.read_rows = self._tensor([run.first_row + np.arange(len(run.positions)) for run in self._read])
        self._alterations = {part.branch: part.alteration for part in self.parts if part.alteration}
        self._blocks = in_blocks([piece for run in self._runs for piece in self._split(run)])
        self._tiles: dict[tuple[Any, ...], list[Tile]] = {}
        self._biases: dict[tuple[Any, ...], Tensor] = {}
        self._kept = 0

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, seen: Visibility, scoring: Scoring
    ) -> Tensor:
        """[head, row, width] -> [row, head, width]."""
        self.layers.append(layer)
        self.heads[layer] = len(query)
        self._write(layer, key, value)
        for part, run in zip(self.parts, self._runs, strict=True):
            if part.probe:
                part.probed[layer] = self._probe(part, run, layer, query, seen, scoring)
        if layer + 1 == self.depth or (layer == self.last_layer and not len(self.read_rows)):
            raise DeepEnough
        skips = layer == self.last_layer and len(self.read_rows) < self.size
        shape = (self.size + 1, len(query), value.shape[-1])  # the extra row takes the padding's output
        output = query.new_zeros(shape) if skips else query.new_empty(shape)
        for block in in_blocks(self._read) if skips else self._blocks:
            self._mix(block, layer, query, seen, scoring, output)
        for part, run in zip(self.parts, self._runs, strict=True):
            for rows, heads in part.alteration.ablated if part.alteration else ():
                first, last = run.first_row + run.positions.searchsorted([rows.start, rows.stop])
                output[first:last, list(heads.get(layer) or ())] = 0
        return output[:-1]

    def _split(self, run: Run) -> list[Run]:
        """The rows before an intervention stand apart, so that they keep the causal kernel."""
        alteration = self._alterations.get(run.branch)
        plain = int(run.positions.searchsorted(alteration.start)) if alteration else 0
        rest = len(run.positions) - plain
        return [run._replace(positions=run.positions[:plain]), run.last(rest)] if plain and rest else [run]

    def _altered(self, block: Block, layer: int) -> list[Alteration | None]:
        """For each of the block's runs, what biases it in this layer. Empty if nothing does."""
        found = [self._alterations.get(run.branch) for run in block.runs] if self._alterations else []
        found = [
            each if each and each.start <= run.positions[-1] and each.tables(layer) else None
            for each, run in zip(found, block.runs, strict=False)
        ]
        return found if any(found) else []

    def _write(self, layer: int, key: Tensor, value: Tensor) -> None:
        for store, (rows, lanes, slots) in self._writes.items():
            for buffer, states in zip(store.buffers(layer, key, value), (key, value), strict=True):
                at = key.device
                buffer[lanes.to(at), :, slots.to(at)] = states.transpose(0, 1)[rows.to(at)]

    @cached_property
    def _writes(self) -> dict[KVStore, Tensor]:
        """Each row's place in its own lane, and in any other that needs it: [row, lane and slot; write]."""
        writes = defaultdict(list)
        for branch, positions, first_row in self._runs:
            for target, wanted in [(branch, range(len(branch.slots))), *branch.copies]:
                if len(at := np.arange(*positions.searchsorted([wanted.start, wanted.stop]))):
                    places = [first_row + at, np.full_like(at, target.lane), target.slots[positions[at]]]
                    writes[target.store].append(np.stack(places))
        return {store: self._tensor(parts) for store, parts in writes.items()}

    def _mix(self, block: Block, layer: int, query: Tensor, seen: Visibility, scoring: Scoring, output: Tensor) -> None:
        keys, values = (buffer[block.lanes] for buffer in block.store.layers[layer])
        altered = self._altered(block, layer)
        if block.is_causal and seen.is_causal and scoring.is_plain and not altered:
            ((_, positions, first_row),) = block.runs
            rows, held = slice(first_row, first_row + len(positions)), slice(positions[-1] + 1)
            mixed = kernels.causal(query[None, :, rows], keys[:, :, held], values[:, :, held], scoring.scale)
            if mixed is not None:
                output[rows] = mixed[0]
                return
        size = _FUSED_TILE_ROWS.get(query.device.type, _FUSED_TILE_ROWS["other"])
        if not scoring.is_plain or cpu_attention.suits(query) or altered:
            size = self._tile_rows(len(keys) * len(query), keys.shape[2], seen)
        if (name := (block, size, seen.reach)) not in self._tiles:
            self._tiles[name] = list(block.tiles(size, seen.reach))
        for tile in self._tiles[name]:
            own = query[:, tile.rows.to(query.device)].transpose(0, 1)
            bias = self._bias(tile, seen, query, altered, layer)
            mixed = kernels.masked(own, keys, values, tile.keys, bias, scoring, is_graded=bool(altered))
            output[tile.targets.to(query.device)] = mixed.transpose(1, 2).flatten(0, 1)

    def _bias(
        self, tile: Tile, seen: Visibility, like: Tensor, altered: Sequence[Alteration | None], layer: int
    ) -> Tensor:
        name = (tile, seen, *(each and tuple((rows, id(t)) for rows, t in each.tables(layer)) for each in altered))
        if (bias := self._biases.get(name)) is None:
            if altered:
                bias = biasing.on_tile(tile, altered, layer, self._bias(tile, seen, like, (), layer).to(self.device))
            else:
                bias = seen.bias(tile.positions, tile.key_positions(), like.dtype)
            if self._kept < _KEPT_BIASES:
                self._biases[name], self._kept = bias, self._kept + bias.numel()
        return bias.to(like.device)

    def _probe(self, part: Rows, run: Run, layer: int, query: Tensor, seen: Visibility, scoring: Scoring) -> Tensor:
        length, device = part.positions[part.probe[-1]] + 1, query.device
        held = part.branch.index(0, length, device)
        keys = part.branch.store.layers[layer][0][part.branch.lane][None, :, held].float()
        total = keys.new_zeros(len(query), length)
        size = self._tile_rows(len(query), length, seen)
        for start in range(0, len(part.probe), size):
            tile = part.probe[start : start + size]
            rows = slice(run.first_row + tile.start, run.first_row + tile.stop)
            span = slice(max(0, part.positions[tile.start] - (seen.reach or length)), part.positions[tile[-1]] + 1)
            columns = torch.arange(span.start, span.stop, device=device)
            positions = self.position_ids[None, rows].to(device)
            bias = seen.bias(positions, columns[None, None], torch.float32)
            if part.alteration and (tables := part.alteration.tables(layer)):
                bias = bias + biasing.on_rows(tables, positions[0], columns)
                if part.alteration.may_blind:
                    biasing.require_sight(bias, positions, layer)
            weights = scoring.weights(query[None, :, rows], keys[:, :, span], bias)[0]
            if part.probe_weights is not None:
                weights = weights * weights.new_tensor(part.probe_weights[start : start + size])[:, None]
            total[:, span] += weights.sum(1)
        return total

    def _tile_rows(self, heads: int, keys: int, seen: Visibility) -> int:
        visible = min(keys, seen.reach + _TILE_ROWS[-1]) if seen.reach else keys
        return min(max(self.tile_scores // (heads * visible), _TILE_ROWS[0]), _TILE_ROWS[-1])

    def _tensor(self, parts: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(parts, -1)).to(self.device)


current_pass: ContextVar[Pass] = ContextVar("ctxlab_pass")


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    if not isinstance(attention_mask, Visibility):
        raise UnsupportedModel(_OWN_MASK)
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    scoring = Scoring(scale, options.get("softcap"), options.get("s_aux"))
    running = current_pass.get()
    if running.observer:
        running.observer(module, query, key, value, attention_mask, scoring, options)
    new = slice(-running.size, None)  # a model that is given its own cache hands over the earlier keys too
    return running.attend(module.layer_idx, query[0], key[0, :, new], value[0, :, new], attention_mask, scoring)[
        None
    ], None


def _mask(mask_function: Callable[..., Tensor], local_size: int | None = None, **_: Any) -> Visibility:
    return Visibility(mask_function, local_size)


@contextmanager
def borrowed(model: Any, implementation: str | None) -> Iterator[None]:
    """Run `model` in evaluation mode with another attention function, and put it back as it was on any exit."""
    AttentionInterface.register(IMPLEMENTATION, _attention)
    AttentionMaskInterface.register(IMPLEMENTATION, _mask)
    config = model.config.get_text_config(decoder=True)
    original = config._attn_implementation
    training = [module for module in model.modules() if module.training]
    try:
        config._attn_implementation = implementation or original
        for module in training:
            module.training = False
        with torch.inference_mode(), kernel_choice.held():
            yield
    finally:
        config._attn_implementation = original
        for module in training:
            module.training = True


def forward(model: Any, running: Pass) -> Tensor:
    """fp32 logits of the rows that are read, part after part: [row, vocabulary]. Call it inside `borrowed`."""
    input_ids = torch.tensor([[token for part in running.parts for token in part.ids]], device=running.device)
    token = current_pass.set(running)
    try:
        logits = model(
            input_ids=input_ids,
            position_ids=running.position_ids[None] + running.shift,
            # Without a mask, transformers reads a gap in the positions as the start of another sequence.
            attention_mask=torch.ones_like(input_ids),
            use_cache=False,
            # Given a count rather than rows, Gemma 4 would drop the other rows before its last layers.
            logits_to_keep=running.read_rows if len(running.read_rows) else running.read_rows.new_zeros(1),
        ).logits[0]
    except (UnsupportedModel, AttributeError, TypeError) as error:
        # A hook either replaces the rule that stands in for the mask, or fails on it.
        if (str(error) == _OWN_MASK or Visibility.__name__ in str(error)) and loading.has_hooks(model):
            raise UnsupportedModel(_HOOKED_MASK) from error
        raise
    finally:
        current_pass.reset(token)
    is_chosen = len(logits) == len(running.read_rows)  # some models give every row's
    return (logits if is_chosen else logits[running.read_rows.to(logits.device)]).float()
