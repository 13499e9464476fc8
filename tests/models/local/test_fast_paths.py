"""Each fast or frugal path against the plain one."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import ctxlab as cl
from ctxlab.core import InputError, NotEnoughMemory
from ctxlab.models.local import attend, cpu_attention, engine, kernels
from ctxlab.models.local.kv_store import Branch
from tests.support.tiny import byte_tokenizer, eager, greedy, tiny_local, tiny_model

needs_onednn = pytest.mark.skipif(not cpu_attention._gains(), reason="this CPU uses PyTorch's fused attention")


def prompt(note="The shed code is 5821. " * 3):
    return cl.Prompt([cl.Block("note", note), cl.Block("question", "What is the shed code, then?")])


def states(rows, length, batch=1, width=32):
    torch.manual_seed(0)
    query, keys, values = (torch.randn(batch, heads, n, width) for heads, n in ((6, rows), (2, length), (2, length)))
    return query.bfloat16(), (keys + 20).bfloat16(), values.bfloat16()  # scores far from zero are coarse in bf16


def exact(query, keys, values, mask):
    mixed = scaled_dot_product_attention(query.double(), keys.double(), values.double(), mask, enable_gqa=True)
    return mixed.transpose(1, 2)


@needs_onednn
@pytest.mark.parametrize(("rows", "length"), [(300, 300), (37, 500), (257, 258)])
def test_cpu_prefill_is_as_exact_as_its_bfloat16_result_allows(rows, length):
    query, keys, values = states(rows, length, width=64)
    expected = exact(query, keys, values, torch.ones(rows, length).tril(length - rows).bool())[0]
    mixed = cpu_attention.prefill(query[0], keys[0], values[0], 64**-0.5)
    torch.testing.assert_close(mixed.double(), expected, atol=0.008, rtol=0.012)


@needs_onednn
@pytest.mark.parametrize(("times", "falls_back"), [(10, False), (30_000, True)])
def test_the_cpu_prefill_survives_a_score_far_from_the_first(times, falls_back):
    query, keys, values = states(400, 400, width=64)
    keys[:, :, 5] *= times
    assert (cpu_attention.prefill(query[0], keys[0], values[0], 64**-0.5) is None) == falls_back
    mixed = kernels.causal(query, keys, values, 64**-0.5)
    torch.testing.assert_close(
        mixed.double(), exact(query, keys, values, torch.ones(400, 400).tril().bool()), atol=0.02, rtol=0.02
    )


@needs_onednn
@pytest.mark.parametrize("rows", [1, 5])
def test_a_cpu_decoding_step_ignores_slots_beyond_each_sequence(rows):
    query, keys, values = states(rows, 90, batch=3)
    visible = torch.arange(80) < torch.tensor([80, 9, 41]).view(3, 1, 1, 1) - torch.arange(rows)[:, None]
    mixed = cpu_attention.masked(query, keys, values, torch.where(visible, 0, -torch.inf).bfloat16(), 32**-0.5)
    expected = exact(query, keys[:, :, :80], values[:, :, :80], visible)
    torch.testing.assert_close(mixed.transpose(1, 2).double(), expected, atol=0.015, rtol=0.01)


@needs_onednn
def test_a_cpu_decoding_step_stays_exact_where_the_first_key_scores_far_below_the_rest():
    query, keys, values = states(4, 90)
    query, keys[:, :, 0] = query + 0.5, -60
    mixed = cpu_attention.masked(query, keys, values, torch.zeros(1, 1, 4, 90).bfloat16(), 32**-0.5)
    torch.testing.assert_close(mixed.transpose(1, 2).double(), exact(query, keys, values, None), atol=0.015, rtol=0.01)


def test_the_causal_rule_that_a_gpu_uses_on_a_cached_prefix_is_aligned_to_the_last_row():
    query, keys, values = (part.float() for part in states(7, 30))
    expected = exact(query, keys, values, torch.ones(7, 30).tril(23).bool())
    mixed = kernels._sdpa(query, keys, values, None, 32**-0.5).transpose(1, 2)
    torch.testing.assert_close(mixed.double(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2", "gpt2"])
@pytest.mark.parametrize("chunk", [5, 33])
def test_chunked_prefill_matches_eager_attention_and_cold_passes(family, chunk, monkeypatch):
    monkeypatch.setattr(engine, "_CPU_CHUNK_TOKENS", chunk)
    model = tiny_local(family, cache_bytes=0)
    ids, answer = model.render(prompt()).ids, model.tokenizer("It is 5821.").input_ids
    weights, logits = eager(model.model, ids + answer)
    for query in ("question", "answer"):
        (reading,) = model.read([prompt()], answer="It is 5821.", query=query, max_tokens=3)
        seen = reading.attention
        expected = weights[:, :, seen.rows, : seen.weights.shape[-1]].mean(2)
        np.testing.assert_allclose(seen.weights, expected, atol=1e-5, rtol=0)
        forced = logits[len(ids) - 1 : -1].log_softmax(-1)[range(len(answer)), answer].sum()
        assert reading.logprob == pytest.approx(forced.item(), abs=1e-3)
        assert reading.reply.text == model.tokenizer.decode(greedy(model.model, ids, 3))


def test_no_pass_may_use_the_attention_kernel_that_plans_each_new_shape():
    model, allowed = tiny_local("lfm2"), []
    model.model.register_forward_pre_hook(lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled()))
    model.read([prompt()], query="question", max_tokens=2)
    assert allowed == [False, False]
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_two_models_whose_passes_overlap_leave_the_choice_of_kernels_as_it_was():
    def read(model, began, may_end):
        with attend.borrowed(model, None):
            began.set()
            assert may_end.wait(60)
            return torch.backends.cuda.cudnn_sdp_enabled()

    first_began, second_began, first_ended = Event(), Event(), Event()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(read, tiny_model("llama"), first_began, second_began)
        assert first_began.wait(60)
        first.add_done_callback(lambda _: first_ended.set())
        second = pool.submit(read, tiny_model("gpt2"), second_began, first_ended)
    assert (first.result(), second.result(), torch.backends.cuda.cudnn_sdp_enabled()) == (False, False, True)


def test_with_a_gpus_memory_a_layer_with_sinks_takes_a_long_prompt_in_few_tiles():
    tokens, branch = 32_000, Branch.alone(32_000, torch.device("meta"))
    query, key = torch.empty(64, tokens, 64, device="meta"), torch.empty(8, tokens, 64, device="meta")
    scoring, tiles = kernels.Scoring(0.125, None, torch.empty(64, device="meta")), []
    running = attend.Pass([attend.Rows(branch, range(tokens), [0] * tokens)], tile_scores=engine._GPU_TILE_SCORES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attend.Pass, "_bias", lambda *_: None)
        patch.setattr(kernels, "masked", lambda rows, *_, **__: tiles.append(rows.shape[2]) or rows)
        running.attend(0, query, key, key, kernels.Visibility(), scoring)
        assert (sum(tiles), len(tiles) < 250) == (tokens, True)
        tiles.clear()
        running.attend(1, query, key, key, kernels.Visibility(reach=128, rule=None), scoring)
        assert (sum(tiles), len(tiles) <= 32) == (tokens, True)


def test_a_hook_on_the_last_layer_sees_every_row():
    model, seen = tiny_local(), []
    model.model.model.layers[-1].register_forward_hook(lambda module, given, output: seen.append(output.clone()))
    model.logprob(prompt(), "x")
    with torch.no_grad():
        model.model(torch.tensor([model.render(prompt()).ids]))
    torch.testing.assert_close(seen[0], seen[1], atol=1e-3, rtol=0)


def test_each_prompt_of_a_batch_can_have_its_own_answer():
    model, prompts = tiny_local(), [prompt(), prompt("Another note.")]
    together = [reading.logprob for reading in model.read(prompts, answer=["one", "other"], max_tokens=2)]
    assert together == pytest.approx([model.logprob(prompts[0], "one"), model.logprob(prompts[1], "other")], abs=1e-3)
    with pytest.raises(InputError, match="1 answers for 2 prompts"):
        model.read(prompts, answer=["one"])


def test_running_out_of_memory_shrinks_the_batch_and_then_the_chunk(monkeypatch):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
    prompts = [cl.Prompt(prompt(f"{n} sheds. " * 70).blocks, schema=schema) for n in range(5)]
    expected = [reading.reply.text for reading in tiny_local().read(prompts, max_tokens=8)]
    model, plain, room = tiny_local(cache_bytes=0), engine.forward, {"sequences": 2, "rows": 9999}

    def cramped(weights, running):
        if len(running.parts) > room["sequences"] or running.size > room["rows"]:
            raise torch.OutOfMemoryError
        return plain(weights, running)

    monkeypatch.setattr(engine, "forward", cramped)
    for room["rows"] in (9999, 300):
        assert [reading.reply.text for reading in model.read(prompts, max_tokens=8)] == expected
    room["rows"] = 10
    with pytest.raises(NotEnoughMemory, match=r"ran out of memory at \d+ tokens"):
        model.read(prompts, max_tokens=8)


def test_a_model_spread_by_a_device_map_reads_as_a_whole_one_does(tmp_path):
    pytest.importorskip("accelerate")
    tiny_model().save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    on_disk = dict.fromkeys(["model.embed_tokens", "model.layers.1"], "disk")
    places = dict.fromkeys(["model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu") | on_disk
    spread, whole = (
        cl.LocalModel(tmp_path, dtype="float32", **where).read([prompt()], query="question", max_tokens=4)[0]
        for where in ({"device_map": places}, {"device": "cpu"})
    )
    assert spread.reply.text == whole.reply.text
    np.testing.assert_allclose(spread.attention.weights, whole.attention.weights, atol=1e-5)


def test_a_retry_after_running_out_of_memory_reports_no_hit_on_its_own_first_try(monkeypatch):
    prompts, plain = [prompt(f"{n} sheds. " * 20) for n in range(4)], engine.forward
    expected = [reading.reply.usage for reading in tiny_local().read(prompts, max_tokens=3)]

    def cramped(weights, running):
        if len(running.parts) > 2:
            raise torch.OutOfMemoryError
        return plain(weights, running)

    monkeypatch.setattr(engine, "forward", cramped)
    assert [reading.reply.usage for reading in tiny_local().read(prompts, max_tokens=3)] == expected


def test_the_rule_for_a_cached_prefix_on_a_gpu_is_the_causal_mask_and_reserves_nothing():
    query, key, value = torch.randn(1, 4, 5, 8), torch.randn(1, 2, 12, 8), torch.randn(1, 2, 12, 8)
    bias = torch.full((5, 12), -torch.inf).triu(8)[None, None]
    torch.testing.assert_close(kernels._sdpa(query, key, value, None, 0.3), kernels._sdpa(query, key, value, bias, 0.3))
    assert kernels._lower_right(640_000, 1_280_000).seq_len_kv == 1_280_000


def test_a_steered_model_is_not_described_as_the_plain_one():
    plain = (model := tiny_local()).describe()
    hook = model.model.model.layers[0].register_forward_hook(lambda *_: None)
    assert model.describe() == {**plain, "hooks": ["model.layers.0"]}
    hook.remove()
    assert model.describe() == plain
