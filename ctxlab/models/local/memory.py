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


def kv_bytes_per_token(model: Any) -> int:
    config = model.config.get_text_config(decoder=True)
    heads = getattr(config, "num_attention_heads", 0)
    width = getattr(config, "head_dim", None) or config.hidden_size // max(heads, 1)
    kv_heads = getattr(config, "num_key_value_heads", None) or heads
    return int(2 * config.num_hidden_layers * kv_heads * width * model.dtype.itemsize)


def working_bytes(model: Any, sequences: int, tokens: int) -> int:
    """Keys and values for every sequence, one prefill's activations, and the probe's result."""
    config = model.config.get_text_config(decoder=True)
    inner = getattr(config, "intermediate_size", None)
    inner = inner if isinstance(inner, int) else 4 * config.hidden_size
    activations = (3 * inner + 8 * config.hidden_size) * model.dtype.itemsize
    probe = 4 * config.num_hidden_layers * getattr(config, "num_attention_heads", 0)
    return int(tokens * (sequences * (kv_bytes_per_token(model) + probe) + activations))


def require(needed: int, device: torch.device, what: str, remedy: str) -> None:
    if needed > (free := available_bytes(device)):
        raise NotEnoughMemory(
            f"{what} needs about {needed / 1e9:,.2f} GB, but {device} has {free / 1e9:,.2f} GB free. {remedy}"
        )
