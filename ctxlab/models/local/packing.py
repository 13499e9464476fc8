"""Faster linear layers on a CPU, for the price of a second copy of their weights.

oneDNN rearranges a bf16 weight matrix on every call, which is half the time of a decoding step. Here it is done once.
In fp32, PyTorch would use MKL instead, which is up to three times as slow on AMD's processors. oneDNN also fuses the
activation and the gate of a feed-forward block into its products, which saves two large temporaries.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ctxlab.models.local import loading, memory
from ctxlab.models.local.attend import current_pass

_TYPICAL_ROWS = 8
_MOST_OF_FREE_MEMORY = 0.25
_GATED_PARTS = ("gate_proj", "up_proj", "down_proj")


class PackedLinears:
    def __init__(self, model: Any) -> None:
        ops = torch.ops.mkldnn
        dtypes = [torch.float32] if torch.backends.mkldnn.is_available() else []
        dtypes += [torch.bfloat16] if dtypes and ops._is_mkldnn_bf16_supported() else []
        layers = [
            layer
            for layer in model.modules()
            # A layer whose forward someone else has replaced, as accelerate does, is left alone.
            if type(layer) is torch.nn.Linear and "forward" not in vars(layer)
            if layer.weight.device.type == "cpu" and layer.weight.dtype in dtypes
        ]
        size = sum(layer.weight.nbytes for layer in layers)
        if layers and size > _MOST_OF_FREE_MEMORY * memory.available_bytes(torch.device("cpu")):
            layers = []
        self._model = model
        self._packed = {layer: ops._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS) for layer in layers}
        self._gated = [] if loading.has_hooks(model) else [*filter(self._is_swiglu, model.modules())]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        # A fused block calls none of its parts, so their hooks would not fire.
        fusable = [] if loading.has_hooks(self._model) else self._gated
        forwards = {layer: partial(_linear, weight, layer.bias) for layer, weight in self._packed.items()}
        forwards |= {block: partial(self._swiglu, block) for block in fusable if "forward" not in vars(block)}
        try:
            for module, forward in forwards.items():
                vars(module)["forward"] = forward
            yield
        finally:
            for module in forwards:
                vars(module).pop("forward", None)

    def _swiglu(self, block: Any, states: Tensor) -> Tensor:
        """down(silu(gate(x)) * up(x)), with both element-wise steps done while their inputs are still in registers."""
        gate, up, down = ((self._packed[part], part.bias) for part in (getattr(block, n) for n in _GATED_PARTS))
        multiply, skipped = torch.ops.mkldnn._linear_pointwise, _unread_rows(states)
        rows = states[:, skipped:] if skipped else states
        mixed = multiply.binary(rows, multiply(rows, *gate, "swish", [], ""), *up, "mul")
        return _with_blank_rows(multiply(mixed, *down, "none", [], ""), skipped)

    def _is_swiglu(self, block: Any) -> bool:
        """Names only nominate a block: some families clamp or scale between the same parts, or use another gate."""
        if not all(
            isinstance(part := getattr(block, name, None), torch.nn.Linear) and part in self._packed
            for name in _GATED_PARTS
        ):
            return False
        weight = block.gate_proj.weight
        if weight.dtype != torch.float32 or list(signature(block.forward).parameters)[1:]:
            return False
        noise = torch.randn(1, 3, weight.shape[1], generator=torch.Generator().manual_seed(0))
        states = noise * torch.tensor([[1.0], [30], [1000]])
        with torch.inference_mode():
            expected, fused = block(states), self._swiglu(block, states)
        return isinstance(expected, Tensor) and bool(
            ((fused - expected).norm(dim=-1) <= 1e-5 * expected.norm(dim=-1)).all()
        )


def _linear(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    skipped = _unread_rows(states)
    rows = states[:, skipped:] if skipped else states
    return _with_blank_rows(torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], ""), skipped)


def _unread_rows(states: Tensor) -> int:
    """After the last layer's attention, only the rows that give logits matter."""
    running = current_pass.get(None)
    if running and running.last_layer in running.layers and states.shape[:-1] == running.position_ids.shape:
        return states.shape[1] - running.read_rows
    return 0


def _with_blank_rows(output: Tensor, skipped: int) -> Tensor:
    return pad(output, (0, 0, skipped, 0)) if skipped else output
