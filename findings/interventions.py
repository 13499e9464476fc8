"""The published runs that change attention, with their tables and figures."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

import ctxlab as cl
from ctxlab.analysis import attention, wording
from ctxlab.designs.examples import sampled
from ctxlab.plots import interventions as plots
from ctxlab.plots.position import attention_by_token
from ctxlab.plots.style import new_figure
from ctxlab.stats.changes import changes, sample_of
from ctxlab.stats.intervals import ALPHA
from findings.page import markdown, shown
from findings.publish import export
from findings.runs import GRANITE, NATURAL_QUESTIONS, SEED, Plan, model

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROFILED, _STRETCHES = 40, 100  # questions, the same for both models; and places along each prompt
_SHORT: dict[str, Any] = {"docs": 4, "questions": 16, "max_tokens": 32, "concurrency": 64, "seed": SEED}


def _cure(data: Path, out: Path) -> Any:
    """The heads and the dose were chosen on the last 136 questions of this seed's order. These are its first."""
    return cl.cure(model(GRANITE), data / NATURAL_QUESTIONS, questions=400, max_tokens=100, seed=0, out=out)


def _smallest(data: Path, out: Path) -> Any:
    """The cure's first plain prompts, read by a second model for their attention alone."""
    examples = sampled(cl.load(data / NATURAL_QUESTIONS), 10, _PROFILED, 0)
    return cl.evaluate(model(SMALLEST), [each.case({"method": "plain"}) for each in examples], max_tokens=1, out=out)


def _short(experiment: Any, data: Path, out: Path, **settings: Any) -> Any:
    return experiment(model(GRANITE), cl.knowledge_base(200, seed=SEED), out=out, **_SHORT | settings)


RUNS: dict[str, Plan] = {
    "cure": _cure,
    "attention-smol": _smallest,
    "knockout": partial(_short, cl.knockout_map, bands=4, deletions=8, max_tokens=1),  # by log-probability alone
    "dose-evidence": partial(_short, cl.dose, doses=(1, 2, 4)),
    "dose-instruction": partial(_short, cl.dose, on="instruction", doses=(1, 2, 4)),
    "eviction": partial(_short, cl.eviction, kept=(0.5, 0.2), positions=(0, 3)),
}


class _Profile(cl.Result):
    """A run as the attention along its first plain prompts, with a row for each question and place."""

    @cached_property
    def trials(self) -> pd.DataFrame:
        plain = [each for each in self.finished if each.case.factors["method"] == "plain"][:_PROFILED]
        rows = attention.by_token(plain, [])
        stretch = (rows["place"] * _STRETCHES).astype(int).rename("stretch")
        means = dict.fromkeys(["place", "token", "vs_uniform"], "mean") | dict.fromkeys(self.clusters, "first")
        rows = rows.groupby(["question_id", stretch], sort=False).agg(means).reset_index()
        rows["token"] = rows.groupby("stretch")["token"].transform("mean")
        return rows.drop(columns="stretch").round({"place": 3, "token": 1, "vs_uniform": 4})


class _ByLogprob(cl.Result):
    """A run whose replies were one token long, without the columns that would pass for an accuracy."""

    @cached_property
    def trials(self) -> pd.DataFrame:
        kept = ["question_id", *self.clusters, *self.factors, "condition", "position", "slot", "logprob"]
        return self.standard_table[kept]


def publish(name: str, result: cl.Result) -> None:
    if name in ("cure", "attention-smol"):
        result.manifest["data"] = Path(NATURAL_QUESTIONS).name
        export(name.replace("cure", "attention-granite"), _Profile(result.run))
    if name != "attention-smol":
        export(name, _ByLogprob(result.run) if name == "knockout" else result)


def _trials(name: str) -> pd.DataFrame:
    run = cl.published(name)
    return run.trials.assign(**run.labels)


def _profile(name: str) -> pd.DataFrame:
    run = cl.published(name)
    return run.sample.estimate("vs_uniform", ["place", "token"]).assign(**run.labels)


def _cure_table(trials: pd.DataFrame) -> str:
    table = changes(trials, "correct", ["method"], {"method": "plain"}, widened=False).to_dict("records")
    plain, lengths = trials[trials["method"] == "plain"], trials.groupby("method")["output_tokens"].mean()
    chosen = {
        method: wording.interval(sample_of(plain.assign(first=plain[rank].eq(1) * 1)).mean("first").columns(), unit="%")
        for method, rank in (
            ("focus", "heads_rank"),
            ("pruned by heads", "heads_rank"),
            ("pruned by BM25", "bm25_rank"),
        )
    }
    planned = cl.published("cure").about["settings"]["questions"]
    asked = f"{planned}" if (n := table[0]["n"]) == planned else f"the first {n} of {planned} planned"
    rows = [
        {
            f"Granite, {asked} Natural Questions": row["method"],
            "Chose the gold passage": chosen.get(row["method"], "–"),
            "Accuracy": wording.interval(row, unit="%"),
            "Change, in points": wording.interval(row, "change", "change_", "+.1f"),
            "Tokens in a reply": f"{lengths[row['method']]:.0f}",
        }
        for row in table
    ]
    return markdown(pd.DataFrame(rows))


def _short_table() -> str:
    """A few planned cells of each short run, with their controls. The figures have the rest."""
    cells: list[tuple[Any, ...]] = [
        ("knockout", "logprob", {"block": "nothing", "within": "all"}, name, {"block": block, "within": within})
        for name, block, within in (
            ("Knock out the gold passage", "gold", "all"),
            ("Knock out a distractor", "a distractor", "all"),
            ("Knock out the gold passage in the retrieval heads", "gold", "retrieval heads"),
            ("The same in random heads", "gold", "random heads"),
        )
    ]
    cells += [
        (run, measure, {"boosted": "nothing", "by": 0}, f"Boost {name} by {by}", {"boosted": arm, "by": by})
        for run, measure, name, arm, doses in (
            ("dose-evidence", "correct", "the gold passage", "gold", (1, 4)),
            ("dose-evidence", "correct", "a distractor", "wrong block", (1,)),
            ("dose-instruction", "followed", "a buried instruction", "instruction", (1, 2)),
            ("dose-instruction", "correct", "a buried instruction", "instruction", (1, 2)),
        )
        for by in doses
    ]
    cells += [
        (
            "eviction",
            "correct",
            {"policy": "none", "kept": 1, "position": slot},
            f"{policy} keeps 20%, evidence {place}",
            {"policy": policy, "kept": 0.2, "position": slot},
        )
        for policy in ("StreamingLLM", "SnapKV")
        for slot, place in ((0, "first"), (3, "last"))
    ]
    rows = []
    for run, measure, baseline, name, levels in cells:
        sample = cl.published(run).sample
        change = sample.combination(measure, [(1, levels), (-1, baseline)], ALPHA)
        scale, style, unit = (1, "+.1f", " nats") if measure == "logprob" else (100, "+.0f", " points")
        rows.append(
            {
                f"Granite, {change.n} built-in questions, {_SHORT['docs']} passages": name,
                "Measure": {"followed": "Instruction followed", **wording.MEASURES}[measure],
                "Change": wording.interval(change.columns(), style=style, scale=scale, unit=unit),
            }
        )
    return markdown(pd.DataFrame(rows))


def cure_section() -> str:
    cure, figure = _trials("cure"), new_figure(16.5, 4.6)
    along, by_position, arms = figure.subplots(1, 3)
    attention_by_token([_profile("attention-granite"), _profile("attention-smol")], along)
    plots.cure_by_position(cure, by_position)
    plots.cure_arms(cure, arms)
    caption = "Attention along the prompt, and accuracy with and without the boost"
    return f"{_cure_table(cure)}\n\n{shown(figure, 'cure', caption)}"


def short_section() -> str:
    figure, evicted = new_figure(17, 8.6), _trials("eviction")
    top, bottom = figure.subfigures(2, squeeze=False).flat
    axes = top.subplot_mosaic("ab", width_ratios=(5, 2)) | bottom.subplot_mosaic("cdef")
    plots.knockout_map(_trials("knockout"), axes["a"])
    plots.dose_curve(_trials("dose-evidence"), axes["b"])
    plots.dose_curve(_trials("dose-instruction"), axes["c"], measure="followed")
    plots.dose_curve(_trials("dose-instruction"), axes["d"]).set_ylabel("Accuracy as the instruction is boosted")
    for name, (_, own) in zip("ef", evicted.groupby("position"), strict=True):
        plots.eviction_curve(own, axes[name])
    caption = "The knockout map, the dose curves and KV eviction"
    return f"{_short_table()}\n\n{shown(figure, 'interventions', caption)}"
