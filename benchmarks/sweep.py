"""The position sweep against a plain generate loop on the same prompts: python -m benchmarks.sweep --data FILE

ctxlab's time is the whole of `position`: choosing distractors, rendering, and all three measures, in batches that span
questions. The loop gets its token ids ready made and gives only the answers. Neither includes loading the model or the
data, or the controls.
"""

import argparse

import ctxlab as cl
from benchmarks.harness import MODEL, plain_generate, seconds, setting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the Lost in the Middle NQ file; default: the built-in data")
    parser.add_argument("--questions", type=int, default=6, help="on a CPU, three make a batch")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--dtype", help="default: what suits the device")
    options = parser.parse_args()
    model, dataset, runs = cl.LocalModel(options.model, dtype=options.dtype), cl.load(options.data), []

    def sweep(**settings: int) -> None:
        model.cache.clear()
        runs.append(cl.position(model, dataset, controls=False, progress=False, **settings))

    sweep(questions=1, docs=2, max_tokens=3, seed=1)  # both warm up on another question
    plain_generate(model, [model.render(runs[0].traces[0].calls[0].prompt).ids], 3)
    ours = seconds(lambda: sweep(questions=options.questions, max_tokens=20))
    calls = [trace.calls[0] for trace in runs[-1].traces]
    prompts, answers = [model.render(call.prompt).ids for call in calls], []
    limits = [call.reply.usage.output for call in calls]  # or the loop would write on after a short answer has ended
    paired = zip(prompts, limits, strict=True)
    plain = seconds(lambda: answers.extend(plain_generate(model, [ids], limit)[0] for ids, limit in paired))

    texts = model.tokenizer.batch_decode(answers, skip_special_tokens=True)
    same = sum(text.strip() == call.reply.text.strip() for text, call in zip(texts, calls, strict=True))
    tokens = sum(map(len, prompts))
    print(f"{setting(model)}; {len(prompts)} prompts of {tokens / len(prompts):,.0f} tokens")
    print(f"generate loop {plain:.1f} s for {sum(map(len, answers))} new tokens")
    print(f"ctxlab        {ours:.1f} s for {sum(call.reply.usage.output for call in calls)} new tokens")
    print(f"{plain / ours:.2f} times as fast; {same} of {len(prompts)} replies are identical in {model.dtype}")


if __name__ == "__main__":
    main()
