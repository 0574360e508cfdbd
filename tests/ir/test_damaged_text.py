"""Whatever is done to a file, it loads as valid IR or gives one of our own errors."""

import re
from pathlib import Path
from random import Random

from hypothesis import given
from hypothesis import strategies as st

import vecexplore as vx
from vecexplore.ir.parser import parse
from vecexplore.ir.printer import to_text

SAMPLES = [
    path.read_text()
    for path in sorted((Path(__file__).parents[1] / "dialects/samples").glob("*.mlir"))
]
TOKEN = re.compile(r"\s*(?:[%#@^!]?[A-Za-z_][\w.]*|%?\d+|\S)")


def damaged(random):
    tokens = TOKEN.findall(random.choice(SAMPLES))
    at = random.randrange(len(tokens))
    alike = [token for token in tokens if token.strip()[0] == tokens[at].strip()[0]]
    tokens[at : at + 1] = random.choice(
        [[], [random.choice(tokens)], [random.choice(alike)], [tokens[at]] * 2, ["0"], ["99"]]
    )
    return "".join(tokens)


@given(st.integers())
def test_one_token_changed(seed):
    random = Random(seed)
    for _ in range(8):
        try:
            text = to_text(parse(damaged(random)))
        except vx.InputError as error:
            assert error.line is not None
        else:
            assert to_text(parse(text)) == text
