from vecexplore.ir.parser import parse
from vecexplore.ir.printer import to_text
from vecexplore.ir.verifier import verify
from vecexplore.rewrite.driver import Rewriter


def apply(text, *passes):
    """The IR after `passes`, and the reasons that the last one gave for declining."""
    module = parse(text)
    for each in passes:
        rewriter = Rewriter(module)
        each.run(rewriter)
        verify(module)
    return to_text(module), [refusal.reason for refusal in rewriter.refusals]
