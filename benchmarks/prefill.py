"""A prefill's arithmetic rate against this machine's best matrix product: python -m benchmarks.prefill"""

import torch

import ctxlab as cl
from benchmarks.harness import MODEL, medians, prompt_of, setting

TOKENS, SIDE = 1260, 2048


def operations(model: cl.LocalModel, *, last_layer_whole: bool) -> float:
    """Two for each multiply-add of the linear layers and of causal attention. Only one row gets logits."""
    config, layer = model.model.config, model.model.model.layers[0]
    linear = 2 * TOKENS * sum(part.weight.numel() for part in layer.modules() if isinstance(part, torch.nn.Linear))
    attention = 2 * TOKENS**2 * config.hidden_size
    return float((linear + attention) * (config.num_hidden_layers - (not last_layer_whole)))


def main() -> None:
    model = cl.LocalModel(MODEL, cache_bytes=0)
    prompt = prompt_of(model, TOKENS)
    ids = torch.tensor([model.render(prompt).ids], device=model.device)
    square = torch.randn(SIDE, SIDE, dtype=model.model.dtype, device=model.device)
    ways = {
        "a square matrix product": (lambda: square @ square, 2.0 * SIDE**3),
        "stock transformers": (lambda: model.model(ids, logits_to_keep=1), operations(model, last_layer_whole=True)),
        "ctxlab": (lambda: model.generate(prompt, max_tokens=1), operations(model, last_layer_whole=False)),
    }
    times = medians({name: work for name, (work, _) in ways.items()}, repeats=3)
    rates = {name: count / times[name] for name, (_, count) in ways.items()}
    print(f"{setting(model)}; {TOKENS:,} tokens")
    for name, rate in rates.items():
        share = rate / rates["a square matrix product"]
        print(f"{name:26}{times[name]:6.2f} s{rate / 1e9:7.0f} GFLOP/s{share:6.0%}")


if __name__ == "__main__":
    main()
