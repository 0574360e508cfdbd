"""Programs that print, run by the interpreter and by MLIR's own compiler."""

import itertools
import re

import numpy as np
import pytest

from tests.reference.support import function, numbers, run
from tests.support import mlir_runner


def agree(body, before=""):
    text = before + function("", body)
    ours, theirs = (
        re.sub(r"0x\w+", "", t).replace("-nan", "nan")
        for t in (run(text).printed, mlir_runner(text))
    )
    assert ours
    assert ours.split("\n") == theirs.split("\n")


class Program:
    """Lines of IR, in which the result of each `show` is printed."""

    def __init__(self):
        self.lines = []

    def let(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def data(self, array, element="f32"):
        array = np.asarray(array)
        type = vector(array.shape, element)
        items = array.astype(float if "f" in element else int).tolist()
        return self.let(f"arith.constant dense<{items}> : {type}")

    def show(self, text, type):
        name = text if re.fullmatch(r"%[\w#]+", text) else self.let(text)
        self.lines.append(f"vector.print {name} : {type}")
        return name

    def check(self):
        agree("\n".join(self.lines))


def vector(shape, element="f32"):
    return f"vector<{''.join(f'{n}x' for n in shape)}{element}>"


@pytest.mark.parametrize("bits", [5, 8, 32, 37, 64])
def test_integer_ops(bits):
    p, top, e = Program(), 2 ** (bits - 1) - 1, f"i{bits}"
    t, flags = vector([8], e), vector([8], "i1")
    a, b = p.data([top, -top, -7, 7, -1, 0, 13, -12], e), p.data([2, 3, 2, -2, top, -5, 13, -4], e)
    shifts = p.data([0, 1, 2, 3, 4, 1, 2, bits - 1], e)
    for name in (
        "addi",
        "subi",
        "muli",
        "divsi",
        "divui",
        "remsi",
        "remui",
        "floordivsi",
        "ceildivsi",
        "ceildivui",
        "andi",
        "ori",
        "xori",
        "minsi",
        "minui",
        "maxsi",
        "maxui",
    ):
        p.show(f"arith.{name} {a}, {b} : {t}", t)
    for name in ("shli", "shrsi", "shrui"):
        p.show(f"arith.{name} {a}, {shifts} : {t}", t)
    for name in ("absi", "ctlz", "cttz", "ctpop"):
        p.show(f"math.{name} {a} : {t}", t)
    for name in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        p.show(f"arith.cmpi {name}, {a}, {b} : {t}", flags)
    for name, to in [
        ("trunci", "i3"),
        ("trunci", "i1"),
        ("sitofp", "f32"),
        ("uitofp", "f64"),
        ("index_cast", "index"),
        ("index_castui", "index"),
    ]:
        p.show(f"arith.{name} {a} : {t} to {vector([8], to)}", vector([8], to))
    for name, second in [("mulsi", t), ("mului", t), ("addui", flags)]:
        types = f"{t}, {flags}" if name == "addui" else t
        p.lines.append(f"%{name}:2 = arith.{name}_extended {a}, {b} : {types}")
        p.show(f"%{name}#0", t)
        p.show(f"%{name}#1", second)
    p.check()


def test_one_bit_integers():
    p, t = Program(), "vector<4xi1>"
    a, b = p.data([0, 0, 1, 1], "i1"), p.data([0, 1, 0, 1], "i1")
    for name in ("addi", "subi", "muli", "xori", "minsi", "maxsi", "minui", "maxui"):
        p.show(f"arith.{name} {a}, {b} : {t}", t)
    for name in ("slt", "ult"):
        p.show(f"arith.cmpi {name}, {a}, {b} : {t}", t)
    for name, to in [("extsi", "i32"), ("extui", "i32"), ("sitofp", "f32"), ("uitofp", "f32")]:
        p.show(f"arith.{name} {a} : {t} to {vector([4], to)}", vector([4], to))
    p.check()


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_float_ops(element):
    p, t = Program(), vector([8], element)
    a = p.data([0.5, -2.5, 1.5, 0.1, 0.0, -0.0, 300.0, 0.0], element)
    b = p.data([3.0, 0.7, 1.5, -0.3, 0.0, 2.0, 0.007, 1.0], element)
    q = p.show(f"arith.divf {a}, {b} : {t}", t)  # holds a NaN
    for name in ("addf", "subf", "mulf", "minimumf", "maximumf", "minnumf", "maxnumf"):
        p.show(f"arith.{name} {q}, {b} : {t}", t)
    for name in ("oeq", "one", "olt", "oge", "ord", "ueq", "une", "ugt", "ule", "uno", "true"):
        p.show(f"arith.cmpf {name}, {q}, {b} : {t}", "vector<8xi1>")
    for name in ("absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt"):
        p.show(f"math.{name} {a} : {t}", t)
    p.show(f"arith.fptosi {a} : {t} to vector<8xi32>", "vector<8xi32>")
    p.show(f"math.copysign {b}, {a} : {t}", t)
    p.check()


def test_moving_elements():
    p = Program()
    m, v, w, z = p.data(numbers(2, 3, 4)), p.data(numbers(4)), p.data(numbers(2, 2)), p.data(5)
    tm, tv = "vector<2x3x4xf32>", "vector<4xf32>"
    for text, type in [
        (f"vector.transpose {m}, [2, 0, 1] : {tm} to", "vector<4x2x3xf32>"),
        (f"vector.shape_cast {m} : {tm} to", "vector<6x4xf32>"),
        (f"vector.broadcast {v} : {tv} to", tm),
        (f"vector.broadcast {z} : vector<f32> to", tv),
        (f"vector.bitcast {v} : {tv} to", "vector<8xi16>"),
        (f"vector.bitcast {p.data([33, -2, 120], 'i8')} : vector<3xi8> to", "vector<6xi4>"),
        (f"vector.bitcast {p.data([1, 0, 1, 1, 0, 0, 0, 1], 'i1')} : vector<8xi1> to", "vector<1xi8>"),
        (f"vector.extract_strided_slice {m} {{offsets = [1, 1], sizes = [1, 2], strides = [1, 1]}} : {tm} to", "vector<1x2x4xf32>"),
        (f"vector.insert_strided_slice {w}, {m} {{offsets = [1, 0, 2], strides = [1, 1]}} : vector<2x2xf32> into", tm),
        (f"vector.insert {v}, {m}[1, 2] : {tv} into", tm),
        (f"vector.interleave {w}, {w} : vector<2x2xf32> ->", "vector<2x4xf32>"),
        (f"llvm.intr.matrix.transpose {p.data(numbers(6))} {{rows = 2 : i32, columns = 3 : i32}} : vector<6xf32> into", "vector<6xf32>"),
        (f"llvm.intr.matrix.multiply {p.data(numbers(6))}, {p.data(numbers(12))} {{lhs_rows = 2 : i32, lhs_columns = 3 : i32, rhs_columns = 4 : i32}} : (vector<6xf32>, vector<12xf32>) ->", "vector<8xf32>"),
        ("vector.create_mask %c1, %c7 :", "vector<2x3xi1>"),
        ("vector.constant_mask [2, 1] :", "vector<3x2xi1>"),
        ("vector.step :", "vector<3xindex>"),
    ]:  # fmt: skip
        p.show(f"{text} {type}", type)
    s = p.show(f"vector.extract {m}[1, 0, %c2] : f32 from {tm}", "f32")
    p.show(f"vector.insert {s}, {v}[%c3] : f32 into {tv}", tv)
    p.show(
        f"vector.shuffle {v}, {p.data(numbers(3))} [6, 0, 4] : {tv}, vector<3xf32>", "vector<3xf32>"
    )
    p.lines.append(f"%d:2 = vector.deinterleave {v} : {tv} -> vector<2xf32>")
    p.lines.append(f"%e:4 = vector.to_elements {v} : {tv}")
    p.show("%d#1", "vector<2xf32>")
    p.show("vector.from_elements %e#3, %e#1 : vector<2xf32>", "vector<2xf32>")
    p.show(z, "vector<f32>")
    p.lines += [
        'vector.print str "text"',
        f"vector.print {s} : f32 punctuation <comma>",
        "vector.print punctuation <newline>",
    ]
    p.check()


@pytest.mark.parametrize(
    ("e", "kinds"),
    [("f32", "add mul minnumf maximumf"), ("i8", "add mul minui minsi maxui maxsi and or xor")],
)
def test_reductions(e, kinds):
    p = Program()
    m, v, w, k = (
        p.data(numbers(*shape, seed=1) + 0.0, e) for shape in [(3, 5), (5,), (3,), (5, 2)]
    )
    acc, mask = p.data(numbers(3, 2), e), p.data([1, 0, 1, 1, 0], "i1")
    tm, tv, tw, ta = (vector(shape, e) for shape in [(3, 5), (5,), (3,), (3, 2)])
    s = p.let(f"vector.extract {w}[1] : {e} from {tw}")
    maps = ", ".join(f"affine_map<(j, k, i) -> ({dims})>" for dims in ("i, k", "k, j", "i, j"))
    for kind in kinds.split():
        p.show(f"vector.reduction <{kind}>, {v}, {s} : {tv} into {e}", e)
        p.show(
            f"vector.mask {mask} {{ vector.reduction <{kind}>, {v} : {tv} into {e} }} : vector<5xi1> -> {e}",
            e,
        )
        p.show(f"vector.multi_reduction <{kind}>, {m}, {v} [0] : {tm} to {tv}", tv)
        p.show(f"vector.multi_reduction <{kind}>, {m}, {s} [0, 1] : {tm} to {e}", e)
        p.show(
            f"vector.outerproduct {w}, {v}, {m} {{kind = #vector.kind<{kind}>}} : {tw}, {tv}", tm
        )
        for inclusive in ("true", "false"):
            name = f"%{kind}_{inclusive}"
            p.lines.append(
                f"{name}:2 = vector.scan <{kind}>, {m}, {w} {{inclusive = {inclusive}, reduction_dim = 1 : i64}} : {tm}, {tw}"
            )
            p.show(f"{name}#0", tm)
            p.show(f"{name}#1", tw)
    p.show(
        f'vector.contract {{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction", "parallel"]}} {m}, {k}, {acc} : {tm}, {vector((5, 2), e)} into {ta}',
        ta,
    )
    p.check()


def table(name, *shape):
    data = np.arange(np.prod(shape), dtype=float).reshape(shape).tolist()
    return f'memref.global "private" @{name} : memref<{"x".join(map(str, shape))}xf32> = dense<{data}>\n'


def test_transfers():
    p, t = Program(), "memref<4x5x6xf32>"
    m, pad = p.let(f"memref.get_global @m : {t}"), p.let("arith.constant -1.0 : f32")
    for (a, b), masked in itertools.product(itertools.permutations(range(3), 2), (False, True)):
        if masked and (a, b) in [(0, 2), (1, 0), (2, 0)]:
            continue  # MLIR 22 fails to lower or run these, so NumPy judges them
        mask = f", {p.data(numbers(*((3, 4) if a < b else (4, 3))) > -3, 'i1')}" * masked
        map = f"{{permutation_map = affine_map<(d0, d1, d2) -> (d{a}, d{b})>}}"
        v = p.show(
            f"vector.transfer_read {m}[%c2, %c1, %c3], {pad}{mask} {map} : {t}, vector<3x4xf32>",
            "vector<3x4xf32>",
        )
        p.lines.append(
            f"vector.transfer_write {v}, {m}[%c1, %c3, %c0]{mask} {map} : vector<3x4xf32>, {t}"
        )
    map = "{in_bounds = [false, true], permutation_map = affine_map<(d0, d1, d2) -> (d1, 0)>}"
    p.show(
        f"vector.transfer_read {m}[%c0, %c3, %c1], {pad} {map} : {t}, vector<3x2xf32>",
        "vector<3x2xf32>",
    )
    p.show(
        f"vector.transfer_read {m}[%c0, %c0, %c0], {pad} : {t}, vector<4x5x6xf32>",
        "vector<4x5x6xf32>",
    )
    agree("\n".join(p.lines), table("m", 4, 5, 6))


def test_masked_and_indexed_accesses():
    p, t, tv = Program(), "memref<3x6xf32>", "vector<4xf32>"
    m, k, v = (
        p.let(f"memref.get_global @m : {t}"),
        p.data([1, 0, 1, 1], "i1"),
        p.data([-1, -2, -3, -4]),
    )
    at, masked = p.data([7, 99, -1, 2], "i32"), f"vector<4xi1>, {tv}"
    for load, store in [("maskedload", "maskedstore"), ("expandload", "compressstore")]:
        p.show(f"vector.{load} {m}[%c1, %c2], {k}, {v} : {t}, {masked} into {tv}", tv)
        p.lines.append(
            f"vector.{store} {m}[%c{len(load) % 2 + len(store) % 2}, %c1], {k}, {v} : {t}, {masked}"
        )
    p.show(
        f"vector.gather {m}[%c1, %c1] [{at}], {k}, {v} : {t}, vector<4xi32>, {masked} into {tv}", tv
    )
    p.lines.append(f"vector.scatter {m}[%c1, %c2] [{at}], {k}, {v} : {t}, vector<4xi32>, {masked}")
    whole = p.let(
        f"vector.transfer_read {m}[%c0, %c0], {p.let('ub.poison : f32')} : {t}, vector<3x6xf32>"
    )
    p.show(whole, "vector<3x6xf32>")
    agree("\n".join(p.lines), table("m", 3, 6))


def test_views_and_the_runners_printers():
    views = [
        ("memref.subview %m[1, 0, 1] [2, 2, 3] [1, 2, 1] : T to", "memref<2x2x3xf32, strided<[20, 10, 1], offset: 21>>"),
        ("memref.subview %m[2, 1, 3] [1, 3, 1] [1, 1, 1] : T to", "memref<3xf32, strided<[5], offset: 48>>"),
        ("memref.subview %m[2, 1, 3] [1, 1, 1] [1, 1, 1] : T to", "memref<f32, strided<[], offset: 48>>"),
        ("memref.transpose %m (i, j, k) -> (k, i, j) : T to", "memref<5x3x4xf32, strided<[1, 20, 5]>>"),
        ("memref.collapse_shape %m [[0, 1], [2]] : T into", "memref<12x5xf32>"),
        ("memref.expand_shape %m [[0], [1, 2], [3]] output_shape [3, 2, 2, 5] : T into", "memref<3x2x2x5xf32>"),
        ("memref.reinterpret_cast %m to offset: [%c3], sizes: [2, 3], strides: [7, 2] : T to", "memref<2x3xf32, strided<[7, 2], offset: ?>>"),
    ]  # fmt: skip
    body = "%m = memref.get_global @m : T\n"
    for at, (text, type) in enumerate(views):
        body += f"""%v{at} = {text} {type}
        %u{at} = memref.cast %v{at} : {type} to memref<*xf32>
        call @printMemrefF32(%u{at}) : (memref<*xf32>) -> ()\n"""
    body += """%x = arith.constant 1.25e-7 : f32
    %n = arith.constant -3 : i64
    call @printOpen() : () -> ()
    call @printF32(%x) : (f32) -> ()
    call @printComma() : () -> ()
    call @printI64(%n) : (i64) -> ()
    call @printU64(%n) : (i64) -> ()
    call @printNewline() : () -> ()"""
    printers = [
        "MemrefF32(memref<*xf32>)",
        "Open()",
        "Comma()",
        "Newline()",
        "F32(f32)",
        "I64(i64)",
        "U64(i64)",
    ]
    declared = "".join(f"func.func private @print{printer}\n" for printer in printers)
    agree(body.replace(" T", " memref<3x4x5xf32>"), declared + table("m", 3, 4, 5))


def test_tensors_and_loops():
    agree("""
    %t = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xindex>
    %p = tensor.pad %t low[1, 0] high[0, 2] {
    ^bb0(%a: index, %b: index):
      %n = affine.apply affine_map<(a, b) -> (a * 10 + b)>(%a, %b)
      tensor.yield %n : index
    } : tensor<2x3xindex> to tensor<3x5xindex>
    %s = tensor.extract_slice %p[0, 1] [2, 2] [2, 3] : tensor<3x5xindex> to tensor<2x2xindex>
    %flat = tensor.collapse_shape %s [[0, 1]] : tensor<2x2xindex> into tensor<4xindex>
    %q = tensor.insert_slice %flat into %p[1, 1] [1, 4] [1, 1] : tensor<4xindex> into tensor<3x5xindex>
    %r = tensor.insert %c77 into %q[%c2, %c0] : tensor<3x5xindex>
    %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%c3, %c5) step (%c1, %c2) init (%c100) -> index {
      %x = tensor.extract %r[%i, %j] : tensor<3x5xindex>
      scf.reduce(%x : index) {
      ^bb0(%l: index, %k: index):
        %both_sides = arith.addi %l, %k : index
        scf.reduce.return %both_sides : index
      }
    }
    vector.print %sum : index
    affine.for %i = 0 to 15 step 2 {
      %at:2 = affine.delinearize_index %i into (3, 5) : index, index
      %x = tensor.extract %r[%at#0, %at#1] : tensor<3x5xindex>
      %y = affine.linearize_index [%x, %at#0, %at#1] by (7, 11) : index
      %z = affine.min affine_map<(d)[s] -> ((d - 9) floordiv 4 + (d - 9) ceildiv 2 + (d - 9) mod 5 + 20, s)>(%i)[%y]
      %w = scf.index_switch %i -> index
      case 4 { scf.yield %y : index }
      default { scf.yield %z : index }
      vector.print %w : index
    }
    """)
