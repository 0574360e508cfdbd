"""Finding functions and globals by name, and choosing the function to run."""

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from vecexplore.dialects.memref import GetGlobalOp, GlobalOp
from vecexplore.errors import InputError, near_miss


def find_symbol(user: Operation, name: SymbolRefAttr) -> Operation | None:
    """The callee of a call or the kernel of a launch."""
    return SymbolTable.lookup_symbol(user, name)


def find_global(user: GetGlobalOp) -> GlobalOp | None:
    scope = user.parent_op()
    while scope is not None and not scope.has_trait(SymbolTable, value_if_unregistered=False):
        scope = scope.parent_op()
    for op in scope.regions[0].ops if scope else ():
        if isinstance(op, GlobalOp) and op.sym_name == user.symbol.root_reference:
            return op
    return None


def functions(module: ModuleOp) -> dict[str, FuncOp]:
    """The host functions that have bodies, by name, also those in nested modules."""
    found: dict[str, FuncOp] = {}
    for op in module.ops:
        if isinstance(op, ModuleOp):
            found |= functions(op)
        elif isinstance(op, FuncOp) and op.body.blocks:
            found[op.sym_name.data] = op
    return found


def called_names(module: Operation) -> set[str]:
    return {op.callee.string_value() for op in module.walk() if isinstance(op, CallOp)}


def find_entry(module: ModuleOp, name: str | None = None) -> FuncOp:
    """The function called `name`; else `main`; else the only one that no other calls."""
    known = functions(module)
    if name is not None:
        name = name.removeprefix("@")
        if name not in known:
            listed = ", ".join(known) or "none"
            raise InputError(
                f"no function is called '{name}'.{near_miss(name, known)} The functions: {listed}."
            )
        return known[name]
    if "main" in known:
        return known["main"]
    if not known:
        raise InputError("there is no function to run")
    called = called_names(module)
    roots = [name for name in known if name not in called] or list(known)
    if len(roots) > 1:
        raise InputError(
            f"several functions could be the entry: {', '.join(roots)}."
            " Choose one with entry= (or --entry)."
        )
    return known[roots[0]]
