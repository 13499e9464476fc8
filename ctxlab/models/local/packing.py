"""Faster linear layers on a CPU, for the price of a second copy of their weights.

oneDNN rearranges a bf16 weight matrix on every call, which is half the time of a decoding step. Here it is done once.
In fp32, PyTorch would use MKL instead, which is up to three times as slow on AMD's processors.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ctxlab.models.local import memory
from ctxlab.models.local.attend import current_pass

_TYPICAL_ROWS = 8
_MOST_OF_FREE_MEMORY = 0.25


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
        self._packed = {layer: ops._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS) for layer in layers}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            for layer, weight in self._packed.items():
                vars(layer)["forward"] = partial(_linear, weight, layer.bias)
            yield
        finally:
            for layer in self._packed:
                vars(layer).pop("forward", None)


def _linear(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    running, skipped = current_pass.get(None), 0
    if running and running.last_layer in running.layers and states.shape[:-1] == running.position_ids.shape:
        skipped = states.shape[1] - running.read_rows
    output: Tensor = torch.ops.mkldnn._linear_pointwise(
        states[:, skipped:] if skipped else states, weight, bias, "none", [], ""
    )
    return pad(output, (0, 0, skipped, 0)) if skipped else output
