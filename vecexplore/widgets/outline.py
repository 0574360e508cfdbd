"""A trace as the plain data from which the browser draws the strip and the controls."""

from collections import Counter
from typing import Any

from vecexplore.gallery.kernel import Parameter
from vecexplore.rewrite.passes import option_text
from vecexplore.tracing.stage import Stage
from vecexplore.tracing.trace import Trace

MAX_REASONS = 20


def _control(parameter: Parameter, value: Any) -> dict[str, Any]:
    choices = sorted({*parameter.choices, parameter.default, value}) if parameter.choices else []
    if isinstance(value, str):
        choices = list(parameter.choices)
    about = parameter.about
    if parameter.timing is not None:
        about += f". Run uses {parameter.timing:,}, unless you change a size"
    return {
        "name": parameter.name,
        "about": about,
        "value": option_text(value),
        "choices": [option_text(choice) for choice in choices],
        "number": type(value) is int,
    }


def _stage(stage: Stage) -> dict[str, Any]:
    counts = Counter((each.op, each.reason) for each in stage.declined)
    firsts = {(each.op, each.reason): each for each in reversed(stage.declined)}
    reasons = [
        f"{firsts[kind]!r}" + f" (and {count - 1} more like it)" * (count > 1)
        for kind, count in counts.items()
    ]
    return {
        "name": stage.name,
        "about": stage.about,
        "changed": stage.changed,
        "declined": reasons[:MAX_REASONS],
    }


def outline(trace: Trace) -> dict[str, Any]:
    values = trace.params
    return {
        "name": trace.name,
        "stages": [_stage(stage) for stage in trace],
        "controls": [_control(each, values[each.name]) for each in trace.recipe.parameters],
    }
