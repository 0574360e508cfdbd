"""Writes passes.md, beside this file, from the passes themselves."""

import inspect
import textwrap
from pathlib import Path

import vecexplore as vx
from vecexplore.passes.options import options_of
from vecexplore.passes.registry import GROUPS
from vecexplore.rewrite.passes import Pass, option_text

HEAD = """# Passes

<!-- Written by make_passes.py from the code. Edit the passes, not this page. -->

Every pass keeps the kernel's results, up to the order of float sums and fused multiply-adds,
unless you ask for tf32. Where it cannot, it leaves the op alone and says why in `stage.declined`.
A pass with an MLIR name also answers to that name, with MLIR's options and fixed shapes, so that a
`RUN:` line can be pasted.
"""


def _body(stage: vx.Stage) -> str:
    """The text without its `module`."""
    return textwrap.dedent("\n".join(stage.text.splitlines()[1:-1]))


def _flags(kind: type[Pass]) -> str:
    return ", ".join(f"`{option.name.replace('_', '-')}`" for option in options_of(kind))


def _section(kind: type[Pass], twins: list[type[Pass]]) -> list[str]:
    parts = [f"### `{kind.NAME}`", inspect.getdoc(kind) or ""]
    parts += [
        f"MLIR's name: `{twin.NAME}`" + (f", with {_flags(twin)}." if _flags(twin) else ".")
        for twin in twins
    ]
    rows = ["| Option | Default | Means |", "|---|---|---|"]
    for option in options_of(kind):
        choices = ", ".join(f"`{choice}`" for choice in option.metadata["choices"])
        means = option.metadata["help"] + (f": {choices}" if choices else "")
        rows.append(
            f"| `{option.name.replace('_', '-')}` | {option_text(option.default)} | {means} |"
        )
    before, after = vx.trace(kind.EXAMPLE, [kind()])
    example = f"```mlir\n{_body(before)}\n// becomes\n{_body(after)}\n```"
    return [*parts, *["\n".join(rows)] * (len(rows) > 2), example]


def page() -> str:
    parts = [HEAD.rstrip()]
    for title, families in GROUPS.items():
        parts.append(f"## {title}")
        for ours, *twins in families:
            parts += _section(ours, twins)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("passes.md").write_text(page(), encoding="utf-8")
