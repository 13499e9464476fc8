"""Leave-one-out ablation against a cold pass for each variant: python -m benchmarks.ablation"""

import torch

import ctxlab as cl
from benchmarks.harness import MODEL, seconds, setting
from ctxlab.attention.ablation import without

PASSAGES = 10


def main() -> None:
    model, data = cl.LocalModel(MODEL), cl.load()
    question = data.questions[0]
    pages = cl.document_blocks(cl.bm25(data.documents)(question.text, PASSAGES))
    prompt = cl.Prompt([cl.rules_block(), *pages, cl.Block("question", question.text)])
    answer = model.tokenizer.encode(question.answers[0], add_special_tokens=False)
    variants = [model.render(each).ids for each in (prompt, *(without(prompt, page.name) for page in pages))]

    def cold(ids: list[int]) -> float:
        fed = torch.tensor([ids + answer[:-1]], device=model.device)
        logits = model.model(fed, logits_to_keep=len(answer), use_cache=False).logits[0].float()
        return float(logits.log_softmax(-1)[range(len(answer)), answer].sum())

    seconds(lambda: (cold(variants[0][:200]), model.logprob(cl.Prompt(pages[:1]), "warm")))
    model.cache.clear()
    found, logprobs = [], []
    ours = seconds(lambda: found.append(cl.attribute(model, prompt, "ablation", answer=question.answers[0])))
    plain = seconds(lambda: logprobs.extend(map(cold, variants)))
    gap = (found[0].scores - [logprobs[0] - each for each in logprobs[1:]]).abs().max()
    print(f"{setting(model)}; {len(pages)} passages, {len(variants[0]):,} tokens")
    print(f"cold passes in stock transformers {plain:.1f} s, ctxlab {ours:.1f} s: {plain / ours:.2f} times as fast")
    print(f"the scores differ by at most {gap:.1e} nats")


if __name__ == "__main__":
    main()
