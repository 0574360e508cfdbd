import pytest

import vecexplore as vx
from vecexplore.passes.pipeline import to_passes
from vecexplore.passes.registry import PASSES


@pytest.mark.parametrize(
    "text",
    [
        "cse,unroll-to-native{width=2 budget=8}",
        " cse , unroll-to-native { width = 2  budget=8 } ",
        "builtin.module(func.func(cse), func.func(unroll-to-native{budget=8 width=2}))",
        ["cse", PASSES["unroll-to-native"](width=2, budget=8)],
    ],
)
def test_spellings_of_one_pipeline(text):
    assert list(map(str, to_passes(text))) == ["cse", "unroll-to-native{width=2 budget=8}"]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("cse,canonicalise", 5, "Did you mean 'canonicalize'"),
        ("unroll-to-native{widht=4}", 18, "Did you mean 'width'"),
        ("unroll-to-native{width=four}", 18, "a whole number"),
        ("unroll-to-native{width}", 18, "needs a value"),
        ("unroll-to-native{width=-1}", 1, "at least 1"),
        ("tile-to-gpu{block=2048}", 1, "at most 1024"),
        ("unroll-to-native{width=4", 25, "expected an option"),
        ("func.func(cse", 14, r"expected '\)'"),
        ("cse cse", 5, "expected a comma"),
        ("cse)", 4, "expected a comma"),
    ],
)
def test_bad_pipelines_name_the_place(text, column, message):
    with pytest.raises(vx.InputError, match=message) as caught:
        to_passes(text)
    assert caught.value.column == column


@pytest.mark.parametrize("name", PASSES)
def test_each_pass_and_pattern_explains_itself(name):
    step = PASSES[name]()
    assert step.about.endswith(".")
    assert all("=>" in pattern.doc for pattern in step.patterns())
