"""Memory: what each load and store asks of the memory system."""

from vecexplore.errors import Error
from vecexplore.render.memory import memory_html
from vecexplore.tracing.stage import Stage
from vecexplore.widgets.facts import ONE_THREAD, Request


def _lowering_notes(stage: Stage) -> list[str]:
    try:
        notes = stage.lowered().notes
    except Error as error:
        return [f"This stage cannot be compiled: {error}"]
    return list(dict.fromkeys(f"{place}: {text}" if place else text for place, text in notes))


def draw(request: Request) -> str:
    facts = request.facts
    remarks = [ONE_THREAD] * facts.stage.one_thread + _lowering_notes(facts.stage)
    return memory_html(facts.watch()[1], facts.keys, remarks)
