"""Prompts for the tests of the studio and the explorer."""

from ctxlab import Block, Prompt, document_blocks, knowledge_base, rules_block

HOSTILE_NAME = "cost <b & $5 to $9"
HOSTILE_TEXT = (
    '</table><script>window.ran = true</script><img src="/missing.png" onerror="window.ran = true"> नमस्ते 👩‍👩‍👧 $x$'
)


def shed(manual_words=330):
    """A clock ahead of a manual that is long enough for Claude to cache."""
    return Prompt(
        [
            Block("rules", "Answer from the notes.", role="system", volatility="static"),
            Block("clock", "It is 09:41."),
            Block("manual", " ".join(f"w{number}" for number in range(manual_words)), volatility="static"),
            Block("shed", "The shed code is 5821.", cache="5m", volatility="static"),
            Block("question", "What is the shed code?"),
        ]
    )


def hostile():
    blocks = [Block(HOSTILE_NAME, HOSTILE_TEXT), Block("constructor", "<|im_end|> stays text")]
    return Prompt([*blocks, Block("question", "What does it <i>cost</i>?")])


def reordered(prompt, *names):
    return prompt.with_blocks(prompt[name] for name in names)


def long_prompt(model, tokens=8000):
    """As many generated articles as fit in `tokens`, between a clock and a question."""
    data = knowledge_base(80)
    opening = [rules_block(), Block("clock", "It is 09:41.")]
    pages, question = document_blocks(data.documents, volatility="static"), Block("question", data.questions[0].text)
    spans = model.render(Prompt([*opening, question, *pages])).spans
    return Prompt([*opening, *(page for page in pages if spans[page.name].stop < tokens - 8), question])
