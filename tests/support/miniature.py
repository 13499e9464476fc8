"""SmolLM2's tokenizer, template and window on tiny random weights: real plumbing at a hundredth of the cost."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"hidden_size": 32, "intermediate_size": 64, "head_dim": 8, "num_attention_heads": 4, "num_key_value_heads": 2}


def save_miniature(folder):
    config = AutoConfig.from_pretrained(SMOL, num_hidden_layers=3, initializer_range=0.2, **SIZES)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config, dtype=torch.float32).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    return str(folder)
