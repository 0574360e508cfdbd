"""Measured times, as a plot and a table. A row is `Measurement.row()`, or a run that failed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from io import StringIO
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vecexplore.render.markup import cell, note, standalone, table

Row = Mapping[str, Any]

CPU_CAVEAT = "Timed on a CPU: a gain from width here predicts nothing about a GPU."
_INK = "#212122"
"""In a page this exact colour becomes the theme's text colour."""
_COLOURS = ("#4c8fd6", "#e69f00", "#2aa889", "#b07cc6", "#56b4e9", "#a3a847", "#cc79a7", "#999999")
_WRONG = "#e5484d"
_VERDICTS = {True: "correct", False: "WRONG", None: "unchecked"}
_DRAWING = Lock()  # matplotlib's caches of fonts and text are shared among threads


class _Bar(NamedTuple):
    row: Row
    label: str
    colour: str


def varying(rows: Sequence[Row]) -> list[str]:
    """The parameters that tell the rows apart, and always the width. Sizes are named elsewhere."""
    names = dict.fromkeys(name for row in rows for name in row["params"])
    sizes = {word.partition("=")[0] for row in rows for word in row["size"].split()}
    failed = any(row["median_ms"] is None for row in rows)
    if failed:  # such a row has no size in words
        sizes = set()
    differ = {name for name in names if len({str(row["params"].get(name)) for row in rows}) > 1}
    return [name for name in names if name == "width" or name in differ - sizes]


def _ordered(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    def rank(value: Any) -> tuple[float, str]:
        return (value, "") if isinstance(value, int | float) else (0, str(value))

    return sorted(rows, key=lambda r: (r["stage_index"], [rank(r["params"].get(n)) for n in names]))


def _panels(rows: Sequence[Row]) -> dict[str, list[_Bar]]:
    """Only times at one size, on one device and with threads alike can share an axis."""
    names = varying(rows)
    panels: dict[str, list[_Bar]] = {}
    colours: dict[str, str] = {}
    repeats: Counter[tuple[str, str]] = Counter()
    for row in _ordered(rows, names):
        if row["median_ms"] is None:
            continue
        title = f"{row['size']}{', as one thread' * row['one_thread']}, on {row['device']}"
        variant = " ".join(f"{name}={row['params'].get(name)}" for name in names)
        label = f"{row['stage_index']} {row['stage']}   {variant}".strip()
        repeats[title, label] += 1
        if repeats[title, label] > 1:
            label += f" (run {repeats[title, label]})"
        colour = colours.setdefault(variant, _COLOURS[len(colours) % len(_COLOURS)])
        panels.setdefault(title, []).append(_Bar(row, label, colour))
    return panels


def _spread(row: Row) -> tuple[float, float]:
    low, high = np.percentile(row["samples_ms"] or [row["median_ms"]], [25, 75])
    return float(low), float(high)


def _draw(axes: Axes, title: str, bars: Sequence[_Bar]) -> None:
    for y, (row, _, colour) in enumerate(bars):
        low, high = _spread(row)
        wrong = row["correct"] is False
        look: dict[str, Any] = {"color": _WRONG, "hatch": "//"} if wrong else {"color": colour}
        axes.barh(y, row["median_ms"], height=0.66, **look)
        axes.plot([low, high], [y, y], color=_INK, marker="|", linewidth=1.2)
        words = f"{row['median_ms']:.3g} ms, {row['gb_per_s']:.3g} GB/s"
        words += "" if row["correct"] else f", {_VERDICTS[row['correct']]}"
        place: dict[str, Any] = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(words, (high, y), color=_INK, fontsize=9, **place)
    axes.set_yticks(range(len(bars)), [bar.label for bar in bars], parse_math=False)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xlim(0, 1.4 * max(_spread(bar.row)[1] for bar in bars) or 1)
    axes.set_title(title, loc="left", fontsize=10, color=_INK, parse_math=False)
    label = "Median time in ms; shorter is faster. The line spans the middle half of the runs."
    on_cpu = any(bar.row["backend"] == "cpu" for bar in bars)
    axes.set_xlabel(label + f"\n{CPU_CAVEAT}" * on_cpu, fontsize=8.5, color=_INK)
    axes.tick_params(colors=_INK, labelsize=9)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_INK)


def timings_figure(rows: Sequence[Row]) -> Figure:
    """A bar for each run, by stage and then by the parameters that vary."""
    panels = _panels(rows)
    heights = [0.3 * len(bars) + 0.1 for bars in panels.values()]
    figure = Figure((9, sum(heights) + max(1, len(panels))), layout="constrained")
    if not panels:
        figure.text(0.5, 0.5, "No run gave a time.", ha="center", color=_INK)
        return figure
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, bars) in zip(column, panels.items()):
        _draw(axes, title, bars)
    return figure


def _plot(rows: Sequence[Row]) -> str:
    stream = StringIO()
    with _DRAWING:
        timings_figure(rows).savefig(stream, format="svg", transparent=True)
    svg = stream.getvalue()
    # The style sheet would apply to the whole page, and the comments repeat the user's text.
    svg = re.sub(
        r"<(style|metadata)\b.*?</\1>|<!--.*?-->", "", svg[svg.index("<svg") :], flags=re.S
    )
    svg = svg.replace(_INK, "currentColor")
    return f'<div class="vx-plot" role="img" aria-label="Plot of the times below">{svg}</div>'


def _table_row(row: Row, names: Sequence[str]) -> str:
    timed = row["median_ms"] is not None
    numbers = ["", "", ""]
    if timed:
        spread = "{:.3g} to {:.3g}".format(*_spread(row))
        numbers = [f"{row['median_ms']:.4g}", spread, f"{row['gb_per_s']:.3g}"]
    verdict = _VERDICTS[row["correct"]] if timed else "failed"
    style = "vx-good" if row["correct"] else "vx-bad"
    cells = [
        cell(f"{row['stage_index']} {row['stage']}"),
        *(cell(str(row["params"].get(name, ""))) for name in names),
        *(cell(number, "vx-number") for number in numbers),
        cell(": ".join(filter(None, [verdict, row["problem"]])), style),
        cell(row["size"] + ", as one thread" * (timed and row["one_thread"])),
        cell(row["device"] or row["backend"]),
    ]
    return f"<tr>{''.join(cells)}</tr>"


def timings_body(rows: Sequence[Row]) -> str:
    """The plot and the table, for a page that already has our styles."""
    names, numeric = varying(rows), ("median ms", "middle half", "GB/s")
    headings = ["stage", *names, *numeric, "output", "size", "device"]
    timed = [row for row in rows if row["median_ms"] is not None]
    html = _plot(rows) if timed else note("No run gave a time.")
    html += table(headings, (_table_row(row, names) for row in _ordered(rows, names)), numeric)
    return html + note(CPU_CAVEAT) * any(row["backend"] == "cpu" for row in timed)


def timings_html(rows: Sequence[Row]) -> str:
    return standalone(timings_body(rows))
