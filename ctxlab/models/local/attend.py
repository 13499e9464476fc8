"""The attention function that stock transformers models call while ctxlab runs them.

The model runs with no cache of its own and hands over each layer's new queries, keys and values. Keys and values go
into a `KVStore`, the output comes from SDPA, and the probed rows are computed beside it in fp32. Scores only ever
exist for a tile of rows, never as an n x n matrix.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import causal_mask_function

from ctxlab.core import UnsupportedModel
from ctxlab.models.local import cpu_attention
from ctxlab.models.local.kv_store import KVStore

IMPLEMENTATION = "ctxlab"
SDPA_TILE_ROWS = {"cpu": 256, "other": 512}
SCORE_TILE_ROWS = 32


class DeepEnough(Exception):
    """Leaves a model's forward pass, which has no other early exit."""


@dataclass(frozen=True, eq=False)
class Visibility:
    """The model's own mask, kept as a rule over positions rather than built as a matrix."""

    rule: Callable[..., Tensor] = causal_mask_function
    reach: int | None = None  # no key this many or more positions back is visible

    def bias(self, positions: Tensor, keys: range, dtype: torch.dtype) -> Tensor:
        """0 where a row may look and -inf elsewhere: [batch, row] -> [batch, 1, row, key]."""
        zero = positions.new_zeros(())
        columns = torch.arange(keys.start, keys.stop, device=positions.device)
        visible = self.rule(zero, zero, positions[:, None, :, None], columns[None, None, None, :])
        return torch.where(visible, zero.to(dtype), -torch.inf)


@dataclass(frozen=True)
class Scoring:
    """How a layer turns queries and keys into weights."""

    scale: float
    softcap: float | None
    sinks: Tensor | None  # [head]: a learned logit that takes part in the softmax and is then dropped

    def weights(self, query: Tensor, key: Tensor, bias: Tensor) -> Tensor:
        """In fp32, since the product overflows fp16 and is coarse in bf16. Gives [batch, head, row, key]."""
        batch, heads, rows, width = query.shape
        folded = query.float().reshape(batch, key.shape[1], -1, width) * self.scale
        scores = (folded @ key.float().mT).view(batch, heads, rows, -1)
        if self.softcap is not None:
            scores = torch.tanh(scores / self.softcap) * self.softcap
        scores += bias
        if self.sinks is None:
            return scores.softmax(-1)
        sinks = self.sinks.float().view(1, heads, 1, 1).expand(batch, heads, rows, 1)
        return torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]


@dataclass
class Pass:
    """One forward pass: where its tokens sit in the store, and which of its rows to probe.

    Either one sequence with any number of ascending positions, or several sequences with one position each.
    """

    store: KVStore
    sequences: slice
    positions: list[list[int]]  # [batch, row]
    probe: range = range(0)  # rows of this pass
    probe_weights: Sequence[float] | None = None  # one for each of those rows; by default 1
    shift: int = 0  # added to the positions that the model is told
    observer: Callable[..., None] | None = None  # sees each layer's inputs
    silenced: Mapping[int, Sequence[int]] = field(default_factory=dict)  # layer -> heads whose output is zeroed
    silenced_from: int = 0  # a position
    depth: int | None = None  # the pass ends once this many layers are probed
    last_layer: int | None = None  # from its attention on, only the last `read_rows` rows are computed
    read_rows: int = 1
    layers: list[int] = field(default_factory=list)  # those that called, in order
    probed: dict[int, Tensor] = field(default_factory=dict)  # layer -> [head, key], the sum over the probed rows
    _biases: dict[tuple[Any, ...], Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.position_ids = torch.tensor(self.positions, device=self.store.device)
        self.length = max(row[-1] for row in self.positions) + 1

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, seen: Visibility, scoring: Scoring
    ) -> Tensor:
        """[batch, head, row, width] -> [batch, row, head, width]."""
        self.layers.append(layer)
        keys, values = self.store.write(layer, self.sequences, self.position_ids, key, value)
        if self.probe:
            self.probed[layer] = self._probe(query, keys, seen, scoring)
        if layer + 1 == self.depth:
            raise DeepEnough
        skipped = query.shape[2] - self.read_rows if layer == self.last_layer else 0
        mixed = self._mix(query, keys, values, range(skipped, query.shape[2]), seen, scoring)
        if layer in self.silenced:
            first = max(0, self.silenced_from - self.positions[0][skipped])
            mixed[:, first:, self.silenced[layer]] = 0
        return pad(mixed, (0, 0, 0, 0, skipped, 0)) if skipped else mixed.contiguous()

    def _mix(
        self, query: Tensor, keys: Tensor, values: Tensor, rows: range, seen: Visibility, scoring: Scoring
    ) -> Tensor:
        fused = scoring.softcap is None and scoring.sinks is None
        if fused and seen.rule is causal_mask_function:
            if len(query) > 1 and cpu_attention.suits(query):
                ((_, _, bias),) = self._tiles(rows, 1, seen, query)
                return cpu_attention.step(query, keys, values, bias, scoring.scale)
            if len(rows) > 1 and self.positions[0][rows.start] == self.length - len(rows):
                held = slice(self.length)
                mixed = _without_mask(query[:, :, rows.start :], keys[:, :, held], values[:, :, held], scoring.scale)
                if mixed is not None:
                    return mixed

        output = query.new_empty(query.shape[0], query.shape[2], query.shape[1], values.shape[-1])
        tile_rows = SDPA_TILE_ROWS.get(query.device.type, SDPA_TILE_ROWS["other"]) if fused else SCORE_TILE_ROWS
        for tile, span, bias in self._tiles(rows, tile_rows, seen, query):
            if fused:
                mixed = _sdpa(query[:, :, tile], keys[:, :, span], values[:, :, span], bias, scoring.scale)
            else:
                weights = scoring.weights(query[:, :, tile], keys[:, :, span], bias).to(values.dtype)
                folded = weights.reshape(*values.shape[:2], -1, weights.shape[-1])
                mixed = (folded @ values[:, :, span]).view(*weights.shape[:3], -1)
            output[:, tile] = mixed.transpose(1, 2)
        return output[:, rows.start :]

    def _probe(self, query: Tensor, keys: Tensor, seen: Visibility, scoring: Scoring) -> Tensor:
        total = query.new_zeros(query.shape[1], self.length, dtype=torch.float32)
        keys = keys[:, :, : self.length].float()
        for tile, span, bias in self._tiles(self.probe, SCORE_TILE_ROWS, seen, query):
            rows = scoring.weights(query[:, :, tile], keys[:, :, span], bias)[0]
            if self.probe_weights is not None:
                own = self.probe_weights[tile.start - self.probe.start : tile.stop - self.probe.start]
                rows = rows * rows.new_tensor(own)[:, None]
            total[:, span] += rows.sum(1)
        return total

    def _tiles(self, rows: range, size: int, seen: Visibility, like: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
        """Each run of rows, the only keys that it can see, and its mask over them."""
        for start in range(rows.start, rows.stop, size):
            tile = slice(start, min(start + size, rows.stop))
            earliest = min(row[start] for row in self.positions)
            first = 0 if seen.reach is None else max(0, earliest - seen.reach)
            keys = range(first, max(row[tile.stop - 1] for row in self.positions) + 1)
            name = (seen, start, tile.stop, like.device)
            bias = self._biases.get(name)
            if bias is None:
                bias = seen.bias(self.position_ids[:, tile].to(like.device), keys, like.dtype)
                if len(rows) <= size:  # layers share it; keeping every tile's mask would add up to n x n
                    self._biases[name] = bias
            yield tile, slice(keys.start, keys.stop), bias


def _without_mask(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor | None:
    """Causal attention for the last rows of one sequence, or None where no kernel beats tiles with a mask."""
    rows = query.shape[2]
    if rows >= cpu_attention.MIN_ROWS and cpu_attention.suits(query):
        mixed = cpu_attention.prefill(query[0], keys[0], values[0], scale)
        if mixed is not None:
            return mixed[None]
    cached = keys.shape[2] - rows
    if query.is_cuda:
        return _sdpa(query, keys, values, None, scale).transpose(1, 2)
    if cached <= rows // 4:  # the causal kernel saves more than a few blank rows cost
        padded = pad(query, (0, 0, cached, 0)) if cached else query
        return _sdpa(padded, keys, values, None, scale)[:, :, cached:].transpose(1, 2)
    if query.is_cpu and query.dtype == torch.float32 and keys.shape[-1] == values.shape[-1]:
        return _in_two_parts(query[0], keys[0], values[0], scale)[None]
    return None


def _in_two_parts(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """The cached keys need no mask, and the new ones only the causal one: [head, row, width] -> [row, head, width]."""
    flash, rows = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu, query.shape[1]
    query = query.unflatten(0, (len(keys), -1))  # [group, head, row, width]
    folded = query.flatten(1, 2)[:, None]  # a group's heads become rows, so its keys are read once
    old, old_total = flash(folded, keys[:, None, :-rows], values[:, None, :-rows], scale=scale)
    own = (states[:, None, -rows:].expand_as(query) for states in (keys, values))
    new, new_total = flash(query, *own, is_causal=True, scale=scale)
    share = (old_total.reshape_as(new_total) - new_total).sigmoid()  # the totals are logarithms
    return torch.lerp(new, old.reshape_as(new), share[..., None]).flatten(0, 1).transpose(0, 1)


def _sdpa(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """Grouped-query SDPA that copies no keys, by views that every fused kernel accepts. No bias means causal."""
    batch, heads, rows, width = query.shape
    groups = key.shape[1]
    if bias is not None:  # a group's heads become rows, so its keys are read once
        query = query.reshape(batch, groups, -1, width)
        bias = bias if rows == 1 else bias.repeat(1, 1, heads // groups, 1)
    else:  # one sequence: its groups become the batch
        query = query[0].unflatten(0, (groups, -1))
        key, value = (states[0, :, None].expand(-1, heads // groups, -1, -1) for states in (key, value))
        bias = _lower_right(rows, key.shape[2]) if rows < key.shape[2] else None
    mixed = scaled_dot_product_attention(query, key, value, attn_mask=bias, is_causal=bias is None, scale=scale)
    return mixed.reshape(batch, heads, rows, -1)


def _lower_right(rows: int, keys: int) -> Tensor:
    """A rule, not a matrix. Given the real sizes, its constructor would reserve 2 x rows x keys floats on the host."""
    rule = causal_lower_right(1, 2)
    rule.seq_len_q, rule.seq_len_kv = rows, keys
    return rule


current_pass: ContextVar[Pass] = ContextVar("ctxlab_pass")


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    if not isinstance(attention_mask, Visibility):
        raise UnsupportedModel("it builds an attention mask of its own")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    scoring = Scoring(scale, options.get("softcap"), options.get("s_aux"))
    running = current_pass.get()
    if running.observer:
        running.observer(module, query, key, value, attention_mask, scoring, options)
    return running.attend(module.layer_idx, query, key, value, attention_mask, scoring), None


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
        with torch.inference_mode():
            yield
    finally:
        config._attn_implementation = original
        for module in training:
            module.training = True


def forward(model: Any, ids: list[list[int]], running: Pass, keep: int = 1) -> Tensor:
    """fp32 logits of the last `keep` rows, [batch, keep, vocabulary]. Call it inside `borrowed`."""
    input_ids = torch.tensor(ids, device=running.store.device)
    token = current_pass.set(running)
    try:
        output = model(
            input_ids=input_ids,
            position_ids=running.position_ids + running.shift,
            # Without a mask, transformers reads a gap in the positions as the start of another sequence.
            attention_mask=torch.ones_like(input_ids),
            use_cache=False,
            logits_to_keep=keep,
        )
    finally:
        current_pass.reset(token)
    return output.logits[:, -keep:].float()
