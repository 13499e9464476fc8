import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ctxlab import Block, LocalModel, Prompt
from ctxlab.core import InputError, UnsupportedModel
from tests.support.tiny import byte_tokenizer, eager, greedy, tiny_local, tiny_model

PROMPT = Prompt(
    [
        Block("rules", "Answer from the notes.", role="system"),
        Block("note", "The shed code is 5821. " * 14),
        Block("question", "What is the code of the shed in the garden, please?"),
    ]
)
READABLE = ["llama", "qwen3", "mistral", "gemma2", "gemma3_text", "gpt_oss", "gpt2"]


def assert_matches_eager(model, query):
    rendered = model.render(PROMPT)
    full, _ = eager(model.model, rendered.ids)
    span = rendered.spans[query]
    expected = full[:, :, span.start : span.stop].mean(2).numpy()
    weights = model.attention(PROMPT, query=query).weights
    np.testing.assert_allclose(weights, expected, atol=1e-5, rtol=0)
    assert not weights[..., span.stop :].any()


@pytest.mark.parametrize("family", READABLE)
def test_the_probe_matches_eager_attention_cold_and_on_a_cached_prefix(family):
    model = tiny_local(family)
    assert model.why_no_reuse is None
    for query in ("question", "question", "note", "rules"):
        assert_matches_eager(model, query)


@pytest.mark.parametrize("name", ["smol", "gpt2"])
def test_the_probe_matches_eager_attention_on_trained_models(name, request):
    assert_matches_eager(request.getfixturevalue(name), "question")


def test_the_answer_as_query_reads_the_rows_that_predict_it():
    model = tiny_local()
    ids = model.render(PROMPT).ids
    for given, answer in ((None, greedy(model.model, ids, 6)), ("5821", model.tokenizer.encode("5821"))):
        full, _ = eager(model.model, ids + answer[:-1])
        seen = model.attention(PROMPT, answer=given, max_tokens=6)
        np.testing.assert_allclose(seen.weights, full[:, :, len(ids) - 1 :].mean(2), atol=1e-5)
        assert seen.by_block().loc["(answer)", "tokens"] == len(answer) - 1


def test_by_block_accounts_for_every_token_and_all_the_mass():
    seen = tiny_local().attention(PROMPT, query="question")
    table = seen.by_block()
    assert list(table.index) == ["(first token)", "(template)", "rules", "note", "question"]
    assert table["tokens"].sum() == len(seen.rendered.ids)
    assert table["mass"].sum() == pytest.approx(1)
    span = seen.rendered.spans["note"]
    one_head = seen.by_block(layers=1, heads=2).loc["note"]
    assert one_head["mass"] == pytest.approx(seen.weights[1, 2, span].sum())
    assert one_head["per_token"] == pytest.approx(seen.weights[1, 2, span].mean())


def test_even_attention_is_one_times_uniform_for_blocks_of_any_length():
    model = tiny_model()
    for layer in model.model.layers:
        torch.nn.init.zeros_(layer.self_attn.q_proj.weight)
    table = LocalModel(model, byte_tokenizer()).attention(PROMPT, query="question").by_block()
    np.testing.assert_allclose(table["vs_uniform"], 1, rtol=1e-5)


def test_the_first_token_is_taken_out_of_its_block_when_there_is_no_template():
    table = tiny_local(template=None).attention(PROMPT, query="question").by_block()
    assert table.loc["rules", "tokens"] == len("Answer from the notes.") - 1


def test_mass_given_to_a_learned_sink_is_shown():
    seen = tiny_local("gpt_oss").attention(PROMPT, query="question")
    table = seen.by_block()
    assert table.loc["(sink)", "mass"] == pytest.approx(1 - seen.weights.sum(-1).mean(), abs=1e-6)
    assert table["mass"].sum() == pytest.approx(1)


def test_layers_without_a_matrix_keep_their_numbers():
    model = tiny_local("qwen3_next")
    seen = model.attention(PROMPT, query="question")
    full, _ = eager(model.model, seen.rendered.ids)
    assert seen.layers == [3]
    assert np.isnan(seen.weights[:3]).all()
    np.testing.assert_allclose(seen.weights[3], full[0][:, seen.rows].mean(1), atol=1e-5)
    assert seen.by_block()["mass"].sum() == pytest.approx(1)
    with pytest.raises(InputError, match=r"choose among \[3\]"):
        seen.by_block(layers=0)


@pytest.mark.parametrize("family", ["bloom", "mamba"])
def test_an_unreadable_architecture_is_refused_by_name(family):
    model = tiny_local(family)
    with pytest.raises(UnsupportedModel, match=type(model.model).__name__):
        model.attention(PROMPT, query="question")


def test_a_scoring_rule_that_the_probe_does_not_know_is_refused(monkeypatch):
    from transformers.models.llama import modeling_llama

    plain = modeling_llama.eager_attention_forward

    def sharper(module, query, *rest, **options):
        return plain(module, 2 * query, *rest, **options)

    monkeypatch.setattr(modeling_llama, "eager_attention_forward", sharper)
    with pytest.raises(UnsupportedModel, match=r"LlamaForCausalLM.*layer 0"):
        tiny_local().attention(PROMPT, query="question")


def test_scores_beyond_the_range_of_fp16_stay_finite():
    model = tiny_model("qwen2")
    with torch.no_grad():
        model.model.layers[0].self_attn.q_proj.weight *= 300
        model.model.layers[0].self_attn.k_proj.weight *= 300
    local = LocalModel(model.half(), byte_tokenizer())
    assert eager(model, local.render(PROMPT).ids)[0].isnan().any()
    np.testing.assert_allclose(local.attention(PROMPT, query="question").weights.sum(-1), 1, atol=1e-4)


def test_values_that_are_not_finite_name_the_layer_and_dtype():
    model = tiny_model().half()
    with torch.no_grad():
        model.model.layers[1].self_attn.q_proj.weight.fill_(60000)
    with pytest.raises(UnsupportedModel, match=r"layer 1 is not finite in float16"):
        LocalModel(model, byte_tokenizer()).attention(PROMPT, query="question")


def test_a_users_model_is_left_as_it_was_even_after_an_interrupt():
    model = tiny_model(attention_dropout=0.5).train()
    local = LocalModel(model, byte_tokenizer(), cache_bytes=0)
    first = local.attention(PROMPT, query="question").weights
    np.testing.assert_array_equal(first, local.attention(PROMPT, query="question").weights)

    def interrupt(*_):
        raise KeyboardInterrupt

    hook = model.model.layers[1].register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        local.attention(PROMPT, query="question")
    hook.remove()
    assert model.config._attn_implementation == "sdpa"
    assert all(module.training and not module._forward_hooks for module in model.modules())


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2"])
def test_no_tensor_is_ever_n_by_n(family):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    model = tiny_local(family)
    with Largest() as largest:
        for opening in ("a", "ab"):  # cold, then on a cached prefix
            model.attention(Prompt([Block("long", opening + "x" * 2000)]), query="long")
    assert 0 < largest.size < 2000**2 / 3


def test_an_unknown_or_empty_query_is_named():
    model = tiny_local()
    with pytest.raises(InputError, match="No block is named 'qestion'"):
        model.attention(PROMPT, query="qestion")
    with pytest.raises(InputError, match="'blank' has no tokens"):
        model.attention(PROMPT.extended([Block("blank", "")]), query="blank")
