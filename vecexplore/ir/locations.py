"""Where in the user's text an op came from."""

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr, UnregisteredOp
from xdsl.ir import Operation

from vecexplore.errors import Place


def location_at(place: Place) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))


def place_of(op: Operation | None) -> Place | None:
    """The op's place in the input, or that of the nearest op around it that has one."""
    while op is not None:
        if isinstance(where := op.location, FileLineColLoc):
            return Place(where.filename.data, where.line.data, where.column.data)
        op = op.parent_op()
    return None


def op_name(op: Operation) -> str:
    """The name as written, also of an op that we do not know."""
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name
