"""A stage's loads and stores as a table."""

from collections.abc import Sequence
from html import escape

from vecexplore.analysis.keys import Keys
from vecexplore.analysis.memory import Access
from vecexplore.render.markup import cell, note, table

MAX_ROWS = 300

_NUMERIC = ("line", "bytes per lane", "sectors", "fewest")
_HEADINGS = ("line", "op", "buffer", "kind", "space", *_NUMERIC[1:], "bank conflicts")


def _cells(access: Access, keys: Keys) -> str:
    """All but the line and the op."""
    sectors = [cell("", "vx-number")] * 2
    if access.space == "global":
        style = "vx-bad" if access.sectors_per_request > access.fewest_sectors else "vx-good"
        sectors = [
            cell(f"{access.sectors_per_request:.3g}", f"vx-number {style}"),
            cell(f"{access.fewest_sectors:.3g}", "vx-number"),
        ]
    banks = cell("")
    if access.space == "shared":
        ways = access.bank_conflict_ways
        banks = cell(f"{ways}-way", "vx-bad") if ways > 1 else cell("none", "vx-good")
    words = [cell(keys.name(access.buffer), "vx-mono"), cell(access.kind), cell(access.space)]
    return "".join([*words, cell(f"{access.bytes_per_lane:,}", "vx-number"), *sectors, banks])


def _row(copies: Sequence[Access], cells: str, keys: Keys, drawn: Access | None) -> str:
    first, *others = map(keys.of_access, copies)
    op = copies[0].op + f" ×{len(copies)}" * (len(copies) > 1)
    shown = any(each is drawn for each in copies)
    head = cell("▸ " * shown + str(keys.line(copies[0].operation)), "vx-number")
    head += cell(op, "vx-mono")
    links = f'data-v="{escape(first)}" data-also="{escape("|".join(others))}"'
    return f'<tr {links}{" data-reveal" * shown} tabindex="0">{head}{cells}</tr>'


def memory_html(
    accesses: Sequence[Access], keys: Keys, remarks: Sequence[str] = (), drawn: Access | None = None
) -> str:
    """Neighbouring accesses that cost the same are one row with a count."""
    runs: list[tuple[list[Access], str]] = []
    for access in accesses:
        cells = _cells(access, keys)
        if runs and runs[-1][1] == cells and runs[-1][0][0].op == access.op:
            runs[-1][0].append(access)
        else:
            runs.append(([access], cells))
    html = "".join(map(note, remarks))
    if not runs:
        return html + note("This stage neither loads nor stores.")
    html += table(_HEADINGS, (_row(*run, keys, drawn) for run in runs[:MAX_ROWS]), _NUMERIC)
    if len(runs) > MAX_ROWS:
        html += note(f"These are the first {MAX_ROWS} of {len(runs):,} rows.")
    return f'<div class="vx-scroll vx-accesses" data-keep="accesses">{html}</div>'
