"""Estimate memory before using it, so that work that cannot fit is refused with the figure."""

from typing import Any

import torch

from ctxlab.core import NotEnoughMemory


def available_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        held_for_reuse = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held_for_reuse
    import psutil  # not at the top: the GPU checks run where only torch and transformers are installed

    return int(psutil.virtual_memory().available)


def activation_bytes_per_token(model: Any) -> int:
    """For one prefill. Widths are read off the weights, since configs name them in many ways."""
    vocabulary, hidden = model.get_input_embeddings().weight.shape
    widths = (size for weight in model.parameters() for size in weight.shape if size != vocabulary)
    return int((3 * min(max(widths), 8 * hidden) + 8 * hidden) * model.dtype.itemsize)


def require(needed: int, device: torch.device, what: str, remedy: str) -> None:
    if needed > (free := available_bytes(device)):
        raise NotEnoughMemory(
            f"{what} needs about {needed / 1e9:,.2f} GB, but {device} has {free / 1e9:,.2f} GB free. {remedy}"
        )
