"""Two points from each of the sweeps: dilution and rot."""

from itertools import islice

from ctxlab.experiments.claims.cases import Ask, Design, Setup, control_size, on_shared, sent
from ctxlab.experiments.claims.designs.placement import QUESTIONS_PER_CONTEXT, gold_only_of, question_sets
from ctxlab.experiments.claims.rows import GOLD_ONLY
from ctxlab.experiments.rot.design import NEEDLE_ONLY, Grid, plan
from ctxlab.experiments.sweep import SWEEP, Sweep
from ctxlab.tasks.filler import Filler
from ctxlab.tasks.needles import item_sets

_FEW, _MANY = 8, 50
_SHORT_TOKENS = 256
_DEPTHS = (0.1, 0.26, 0.42, 0.58, 0.74, 0.9)


def dilution(setup: Setup, questions: int) -> Design:
    """The questions about two documents share one search. Both arms hold the evidence, so only the noise differs."""
    many = setup.documents_that_fit(_MANY, least=_FEW + 1)
    sets, cases = question_sets(setup, 2, 3, questions), []
    for each in sets:
        gold = {name: setup.corpus.by_id[name] for question in each.questions for name in question.gold}
        matches = setup.corpus.search(" ".join(question.text for question in each.questions), many)
        spare = setup.rng("dilution", each.seed).sample(setup.dataset.documents, many)
        ranking = list({document.id: document for document in [*matches, *gold.values(), *spare]}.values())
        few = {*gold, *islice((document.id for document in ranking if document.id not in gold), _FEW - len(gold))}
        found = sorted(ranking, key=lambda document: document.id not in few)
        for arm, size in (("few", _FEW), ("many", many)):
            cases += on_shared(arm, each.questions, found[:size], each.seed)
    return Design(
        f"The evidence among BM25's best {_FEW} passages, or its best {many}.", [*gold_only_of(setup, sets), *cases]
    )


def rot(setup: Setup, questions: int) -> Design:
    """An item is one needle, asked for in its own words and in others, in a short and a long haystack."""
    long = max(setup.long_tokens // 2, 2 * _SHORT_TOKENS)
    grid = Grid.checked([_SHORT_TOKENS, long], _DEPTHS, False, "coherent")
    sizer, filler = Sweep(setup.model.model, None, setup.model.budget, None, dry_run=True), Filler(setup.dataset)
    controls: list[Ask] = []
    cases: list[Ask] = []
    sets = item_sets(("literal", "paraphrased"), questions, QUESTIONS_PER_CONTEXT, filler.words, setup.seed)
    for number, items in enumerate(sets):
        # The plan would go on to rotate the depths. Its first four groups are the two lengths and the two controls.
        groups = plan(sizer, [items], filler, grid, True, setup.rng("rot", number).getrandbits(32))
        for probe in (probe for group in islice(groups, 4) for probe in group):
            kind, labels = probe.question.kind, probe.labels
            if labels["condition"] == SWEEP:
                arm = f"{kind}, {'long' if labels['length'] == long else 'short'}"
                cases.append(sent(arm, probe.question, probe.prompt, context=f"haystack {number}"))
            elif labels["condition"] == NEEDLE_ONLY:
                controls.append(sent(f"{GOLD_ONLY}, {kind}", probe.question, probe.prompt))
    setting = f"Needles in {_SHORT_TOKENS} tokens of filler and in {long:,}."
    return Design(setting, [*controls[: 2 * control_size(questions)], *cases])
