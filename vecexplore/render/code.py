"""Generated code, under what it costs on a GPU."""

from html import escape

from vecexplore.backends import Resources
from vecexplore.render.syntax import listing_html


def resources_html(kernel: Resources, arch: str) -> str:
    spilled = kernel.spill_store_bytes
    spills = f'<span class="vx-bad">{spilled:,} bytes spilled</span>' if spilled else "no spills"
    return (
        f'<p class="vx-note"><code>{escape(kernel.kernel)}</code> on {escape(arch)}:'
        f" <b>{kernel.registers} registers</b> a thread, {spills},"
        f" {kernel.stack_bytes:,} bytes of stack, and"
        f" {kernel.shared_bytes:,} bytes of shared memory a block.</p>"
    )


def code_html(text: str, language: str) -> str:
    return f'<div class="vx-scroll vx-framed">{listing_html(text, language)}</div>'
