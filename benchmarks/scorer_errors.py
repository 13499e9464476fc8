"""How often the default scorer disagrees with labels of real replies.

Run: python -m benchmarks.scorer_errors [--sample 2]    (needs $CTXLAB_DATA_DIR)

Two small models answer 100 questions each. Their replies are saved under out/, without the scorer's verdicts, so that
they can be labelled blind. A label is kept by question id and a hash of the reply, since replies quote public data.
The labels are a model's. Samples 0 and 1 were used to develop the scorer, 2 is the published one, and 3 has no labels.
"""

import argparse
import hashlib
import json
import os
import random
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

import ctxlab as cl
from ctxlab.stats import mean
from ctxlab.strategies.blocks import document_blocks, rules_block
from ctxlab.tasks.retrieval import bm25
from ctxlab.tasks.sampling import shuffled
from ctxlab.tasks.scoring import SCORERS, is_scorable

MODELS = ("ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-360M-Instruct")
FILES = {
    "xquad": "xquad/xquad.en.json",
    "nq": "lost-in-the-middle/nq-open-oracle.jsonl.gz",
    "hotpotqa": "hotpotqa/hotpotqa_validate.jsonl",
}
RULES = "Answer the question from the documents. Reply with the answer alone, in a few words."
DISTRACTORS = (0, 1, 0, 2, None)  # taken in turn; None is closed-book
QUESTIONS = 25  # for each model and data set
MAX_TOKENS = 48
LABELS = Path(__file__).with_suffix(".csv")


def prompts(dataset: cl.Dataset, part: int) -> Iterator[tuple[cl.Question, cl.Prompt]]:
    """No two parts share a question."""
    by_id, search = {document.id: document for document in dataset.documents}, bm25(dataset.documents)
    questions = [question for question in shuffled(dataset, None, seed=0) if is_scorable(question)]
    for number, question in enumerate(questions[part * QUESTIONS : (part + 1) * QUESTIONS]):
        shown = []
        if (count := DISTRACTORS[number % len(DISTRACTORS)]) is not None:
            others = [document for document in search(question.text, 10) if document.id not in question.gold]
            shown = [by_id[name] for name in question.gold] + others[: count if question.gold else 1]
            random.Random(question.id).shuffle(shown)
        yield question, cl.Prompt([rules_block(RULES), *document_blocks(shown), cl.Block("question", question.text)])


def generate(sample: int) -> Iterator[dict]:
    datasets = {name: cl.load(Path(os.environ["CTXLAB_DATA_DIR"], file)) for name, file in FILES.items()}
    datasets["built-in"] = cl.knowledge_base(80, seed=1)
    for number, name in enumerate(MODELS):
        model = cl.LocalModel(name)
        for data, dataset in datasets.items():
            for question, prompt in prompts(dataset, sample * len(MODELS) + number):
                reply = model.generate(prompt, MAX_TOKENS).text
                key = {"model": name, "data": data, "id": question.id}
                digest = hashlib.sha256(reply.encode()).hexdigest()[:8]
                yield {**key, "hash": digest, "question": asdict(question), "reply": reply}


def percent(errors: pd.Series) -> str:
    share = mean(errors)
    return f"{errors.sum()} of {share.n}, {share.value:.1%} ({share.low:.1%} to {share.high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", type=int, default=2, choices=range(4), help="samples share no question")
    sample = parser.parse_args().sample
    saved = Path("out", f"scorer-replies-{sample}.json")
    if not saved.exists():
        if "CTXLAB_DATA_DIR" not in os.environ:
            parser.error(f"Set CTXLAB_DATA_DIR to a folder that holds {', '.join(FILES.values())}.")
        saved.parent.mkdir(exist_ok=True)
        saved.write_text(json.dumps(list(generate(sample)), indent=1))
    replies = pd.DataFrame(json.loads(saved.read_text()))
    rows = replies.merge(pd.read_csv(LABELS, dtype=str), on=["model", "data", "id", "hash"])
    print(f"{len(rows)} of the {len(replies)} replies in {saved} have a label in {LABELS.name}.")
    if rows.empty:
        return
    right = rows["label"] == "right"
    for name, scorer in SCORERS.items():
        passed = pd.Series(
            [scorer(row.reply, cl.Question.from_dict(row.question)) is True for row in rows.itertuples()]
        )
        print(f"{name}: passes {passed.sum()}, and {right.sum()} are labelled right")
        print(f"  false rights, among wrong replies: {percent(passed[~right])}")
        print(f"  false wrongs, among right replies: {percent(~passed[right])}")


if __name__ == "__main__":
    main()
