"""`bufferize`: tensors to memrefs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.func import CallOp, FuncOp

from vecexplore.passes.gpu.tensor_rules import Converter, has_tensors, touches_tensors
from vecexplore.rewrite.driver import Rewriter
from vecexplore.rewrite.passes import Pass
from vecexplore.rewrite.patterns import Pattern, pattern


@dataclass(frozen=True)
class Bufferize(Pass):
    """Gives each tensor a place in memory. An op updates its operand's buffer in place where
    nothing reads the old values afterwards, and works on a copy where something does.

    A function's tensor arguments belong to its caller, so they are copied before any write.
    """

    NAME = "bufferize"
    EXAMPLE: ClassVar[str] = """
func.func @f(%t: tensor<8xf32>, %x: f32, %i: index) -> tensor<8xf32> {
  %a = tensor.insert %x into %t[%i] : tensor<8xf32>
  %b = linalg.exp ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  return %b : tensor<8xf32>
}"""

    def patterns(self) -> Sequence[Pattern]:
        return [bufferize_function]


@pattern
def bufferize_function(function: FuncOp, rewriter: Rewriter) -> None:
    """Replace a function's tensors with memrefs.

    %s = tensor.extract_slice %t[%i] [4] [1]          %s = memref.subview %t[%i] [4] [1]
    %r = vector.transfer_write %v, %s[%c0]       =>   vector.transfer_write %v, %s[%c0]
    %u = tensor.insert_slice %r into %t[%i] [4] [1]
    """
    if not has_tensors(function):
        return
    functions = [function]
    if any(isinstance(op, CallOp) and touches_tensors(op) for op in rewriter.module.walk()):
        # Callers and callees must change together.
        every = (op for op in rewriter.module.walk() if isinstance(op, FuncOp))
        functions = [op for op in every if has_tensors(op)]
    for old in functions:
        rewriter.move_before(old)
        Converter(old, rewriter).function(old)
    for old in functions:
        rewriter.erase(old)
