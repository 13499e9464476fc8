import json
import random
from dataclasses import replace

import pandas as pd
import pytest
import torch

import ctxlab as cl
from ctxlab.core import InputError
from ctxlab.experiments.position.design import plan
from ctxlab.tasks.scoring import mentions
from tests.support.sheds import perfect, sheds
from tests.support.stand_in import StandIn
from tests.support.tiny import eager, tiny_local


def sweep(model, data=None, **settings):
    return cl.position(model, data or sheds(), **{"docs": 5, "positions": [0, 2, 4], "progress": False, **settings})


def assert_only_the_gold_moves(dataset, groups):
    by_id = {document.id: document for document in dataset.documents}
    for group in groups:
        question, others = group[0].question, set()
        for variant in group:
            shown = [block.documents[0] for block in variant.prompt if block.documents]
            assert shown.pop(variant.position) == question.gold[0]
            others.add(tuple(shown))
        assert len(others) == 1
        assert not any(mentions(by_id[name].text, answer) for name in others.pop() for answer in question.answers)


def test_distractors_are_the_same_at_every_position_lack_the_answer_and_are_hard():
    dataset = cl.knowledge_base(100)
    groups, _ = plan(dataset, 10, [0, 5, 9], 20, False, seed=0)
    assert_only_the_gold_moves(dataset, groups)
    search = cl.bm25(dataset.documents)
    best = [{document.id for document in search(group[0].question.text, 15)} for group in groups]
    shown = [{block.documents[0] for block in group[0].prompt if block.documents} for group in groups]
    assert sum(len(a & b) for a, b in zip(best, shown, strict=True)) > 0.7 * 10 * 20


@pytest.mark.parametrize("name", ["nq-open-oracle.jsonl.gz", "kv-retrieval-75_keys.jsonl.gz"])
def test_the_lost_in_the_middle_files_make_a_sweep(data_dir, name):
    dataset = cl.load(data_dir / "lost-in-the-middle" / name)
    groups, _ = plan(dataset, 10, [0, 5, 9], 5, False, seed=0)
    assert len(groups) == 5
    assert_only_the_gold_moves(dataset, groups)
    if dataset.key_value:
        pairs = json.loads("".join(block.text for block in groups[0][1].prompt if block.documents))
        assert list(pairs.items())[5] == (groups[0][1].question.text, groups[0][1].question.answers[0])


def test_saved_measures_match_eager_attention_and_the_report_stands_alone(tmp_path):
    model = tiny_local()
    result = sweep(model, questions=3, max_tokens=3, out=tmp_path)
    trials = pd.read_csv(tmp_path / "trials.csv")
    assert list(trials)[:6] == ["question_id", "position", "correct", "logprob", "gold_attention", "prompt_tokens"]
    row, rendered = trials.iloc[1], model.render(result.traces[1].calls[0].prompt)
    answer = model.tokenizer.encode(str(row["answer"]))
    full, logits = eager(model.model, rendered.ids + answer)
    gold = full[:, :, rendered.spans["question"]][..., rendered.spans["slot 2"]].sum(-1).mean()
    logprob = logits[len(rendered.ids) - 1 : -1].log_softmax(-1)[torch.arange(4), answer].sum()
    assert (row["position"], row["prompt_tokens"]) == (2, len(rendered.ids))
    assert (row["gold_attention"], row["logprob"]) == pytest.approx((gold.item(), logprob.item()), abs=1e-4)
    assert list(result.attention.groupby(["question_id", "position"])["mass"].sum()) == pytest.approx([1] * 9, abs=1e-4)
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/png") == 6
    assert "http:" not in page and "https:" not in page
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert (manifest["model"]["dtype"], manifest["settings"]["seed"]) == ("float32", 0)
    assert torch.__version__.startswith(manifest["versions"]["torch"])
    assert cl.load_run(tmp_path).summary.equals(result.summary)


def test_a_reader_that_ignores_position_has_no_detectable_effect_and_is_labelled_simulated():
    rng = random.Random(0)
    result = sweep(StandIn(lambda prompt: perfect(prompt) if rng.random() < 0.5 else "no"), sheds(40))
    assert "Accuracy: no detectable effect" in repr(result)
    labels = [text.get_text() for text in result.figures()["accuracy"].axes[0].texts]
    assert "stand-in · simulated" in labels


def test_a_planted_effect_is_found_and_a_perfect_grid_is_too_easy():
    blind = StandIn(lambda prompt: perfect(prompt.with_blocks(b for b in prompt if b.name != "slot 2")))
    assert "+100.0 points at position 0" in repr(sweep(blind))
    easy = repr(sweep(StandIn(perfect)))
    assert "too easy" in easy
    assert "0% closed-book, 100% with the gold passage alone" in easy


def test_a_rerun_does_only_what_is_missing_or_changed(tmp_path):
    def dies(prompt):
        if len(model.prompts) == 8:
            raise KeyboardInterrupt
        return perfect(prompt)

    model = StandIn(dies)
    with pytest.raises(KeyboardInterrupt):
        sweep(model, questions=4, out=tmp_path)
    saved = sorted((tmp_path / "trials").iterdir())
    assert len(saved) == 7
    assert "unfinished: 7 of its 20" in repr(cl.load_run(tmp_path))
    saved[0].write_text(saved[0].read_text()[:50])

    again = StandIn(perfect)
    assert sweep(again, questions=4, out=tmp_path).trials["replayed"].sum() == 6
    assert len(again.prompts) == 14
    assert not sweep(StandIn(perfect, "other"), questions=4, out=tmp_path).trials["replayed"].any()


def test_prompts_beyond_the_window_are_marked_or_refused_and_never_cut():
    data = sheds()
    long = replace(data.questions[0], text="Please. " * 40 + data.questions[0].text)
    result = sweep(tiny_local(window=500), replace(data, questions=(long, *data.questions[1:3])), max_tokens=2)
    assert list(result.trials.query("question_id == 'q0' and condition == 'sweep'")["outcome"]) == ["does_not_fit"] * 3
    assert set(result.summary["n"]) == {2}
    with pytest.raises(cl.DoesNotFit, match=r"fewer documents.*window of LlamaForCausalLM is 100"):
        sweep(tiny_local(window=100))


def test_rescoring_calls_no_model():
    model = StandIn(lambda prompt: perfect(prompt) + "0")
    result = sweep(model, controls=False)
    assert (result.trials["correct"].sum(), result.rescore("substring").trials["correct"].sum()) == (0, 36)
    assert len(model.prompts) == 36


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"positions": [0, 5]}, "choose from 0 to 4"),
        ({"docs": 30}, "has 12 documents"),
        ({"questions": 0}, "at least 1"),
        ({"scorer": "fuzzy"}, "Unknown scorer"),
    ],
)
def test_bad_settings_name_the_remedy(settings, message):
    with pytest.raises(InputError, match=message):
        sweep(StandIn(perfect), **settings)


def test_a_folder_of_someone_elses_is_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        sweep(StandIn(perfect), out=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
