"""Graph: how values flow between the stage's ops."""

from vecexplore.analysis.dataflow import dataflow
from vecexplore.render.graph import graph_html
from vecexplore.widgets.facts import Request


def draw(request: Request) -> str:
    stage = request.facts.stage
    return graph_html(dataflow(stage.module, request.facts.keys, stage.created))
