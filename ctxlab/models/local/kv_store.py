"""Working memory for the keys and values of a batch of sequences."""

import torch
from torch import Tensor

KV = dict[int, tuple[Tensor, Tensor]]  # layer -> keys and values, each [kv head, token, width]


class KVStore:
    """Allocated once at full length, so that decoding writes in place instead of copying the cache at each step.

    Sliding-window layers keep all their keys too, which is why any prefix of theirs can be reused.
    """

    def __init__(self, sequences: int, capacity: int, device: torch.device) -> None:
        self.sequences, self.capacity, self.device = sequences, capacity, device
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}  # each [sequence, kv head, token, width]

    def write(self, layer: int, sequences: slice, positions: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Put [batch, kv head, row, width] at `positions`, [batch, row]; return those sequences' keys and values."""
        buffers = [buffer[sequences] for buffer in self._buffers(layer, key, value)]
        positions = positions.to(key.device)
        batch = torch.arange(len(positions), device=key.device)[:, None]
        for buffer, states in zip(buffers, (key, value), strict=True):
            buffer[batch, :, positions] = states.transpose(1, 2)
        return buffers

    def load(self, sequence: int, start: int, kv: KV) -> None:
        for layer, pair in kv.items():
            for buffer, states in zip(self._buffers(layer, *pair), pair, strict=True):
                buffer[sequence, :, start : start + states.shape[1]] = states

    def copy(self, sequence: int, start: int, stop: int) -> KV:
        # A full store of one sequence is never written again, so it is handed over rather than held twice.
        whole = self.sequences == 1 and stop - start == self.capacity

        def part(buffer: Tensor) -> Tensor:
            return buffer[0] if whole else buffer[sequence, :, start:stop].clone()

        return {layer: (part(keys), part(values)) for layer, (keys, values) in self.layers.items()}

    @property
    def bytes_per_token(self) -> int:
        return sum(buffer[0, :, 0].nbytes for pair in self.layers.values() for buffer in pair)

    def _buffers(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        def allocate(like: Tensor) -> Tensor:
            shape = (self.sequences, like.shape[-3], self.capacity, like.shape[-1])
            # Short sequences in a batch mask their unused slots, but a masked NaN would still spread.
            return like.new_zeros(shape) if self.sequences > 1 else like.new_empty(shape)

        if layer not in self.layers:
            self.layers[layer] = (allocate(key), allocate(value))
        return self.layers[layer]
