"""A small data set whose right answers a test can work out."""

import re

from ctxlab import Dataset, Document, Question


def sheds(count=12):
    documents = [Document(f"d{n}", f"The code of shed s{n}x is {7000 + n}.", f"Shed s{n}x") for n in range(count)]
    questions = [
        Question(f"q{n}", f"What is the code of shed s{n}x?", (str(7000 + n),), (f"d{n}",)) for n in range(count)
    ]
    return Dataset("sheds", tuple(questions), tuple(documents))


def read_code(text):
    """What a perfect reader would reply."""
    shed = re.findall(r"What is the code of shed (\w+)", text)[-1]
    found = re.search(rf"shed {shed} is (\d+)", text)
    return found[1] if found else "I don't know."


def perfect(prompt):
    return read_code("\n".join(block.text for block in prompt))
