"""Random programs on large vectors, whose buffers are shared, overwritten and used again."""

import random
from itertools import count

import pytest

from tests.lowering.support import agree, function, launch

V, FLAT, ROW = "vector<3x6xi32>", "vector<18xi32>", "vector<6xi32>"
TWO = f"{V}, {V}"
CALLEE = f"""func.func private @mix(%x: {V}, %y: {V}) -> ({TWO}) {{
  %z = arith.subi %x, %y : {V}
  return %z, %x : {TWO}
}}
"""


class Program:
    def __init__(self, seed, launches):
        self.random, self.numbers, self.launches = random.Random(seed), count(), launches

    def pick(self, values):
        """Mostly a recent value, so that many uses are last uses."""
        return self.random.choice(values[-3:] if self.random.random() < 0.8 else values)

    def block(self, values, depth):
        """Some ops, and two of the values that they leave."""
        values, lines = list(values), []
        for _ in range(self.random.randint(1, 4)):
            text, made = self.op(values, depth)
            lines.append(text)
            values += made
        return "\n".join(lines), f"{self.pick(values)}, {self.pick(values)}"

    def op(self, values, depth):
        n, x, y = f"%v{next(self.numbers)}", self.pick(values), self.pick(values)
        pair, inner = [f"{n}#0", f"{n}#1"], [*values, f"{n}a", f"{n}b"]
        kind = self.random.randrange(9 if depth else 6)
        if kind == 0:
            return f"{n} = arith.subi {x}, {y} : {V}", [n]
        if kind == 1:
            row = f"{n}r = vector.extract {x}[2] : {ROW} from {V}"
            return f"{row}\n{n} = vector.insert {n}r, {y}[0] : {ROW} into {V}", [n]
        if kind == 2:
            flat = f"{n}f = vector.shape_cast {x} : {V} to {FLAT}"
            return f"{flat}\n{n} = vector.shape_cast {n}f : {FLAT} to {V}", [n]
        if kind == 3:
            return f"{n} = vector.shuffle {x}, {y} [4, 0, 1] : {TWO}", [n]
        if kind == 4:
            return f"{n}:2 = func.call @mix({x}, {y}) : ({TWO}) -> ({TWO})", pair
        if kind == 5:
            store = f"vector.store {x}, %m[%c0, %c0] : memref<3x6xi32>, {V}"
            load = f"{n} = vector.load %m[%c0, %c0] : memref<3x6xi32>, {V}"
            return f"{launch(store) if self.launches else store}\n{load}", [n]
        body, yielded = self.block(values if kind == 6 else inner, depth - 1)
        if kind == 6:
            other, instead = self.block(values, depth - 1)
            flag = self.random.choice(["%yes", "%no"])
            return (
                f"{n}:2 = scf.if {flag} -> ({TWO}) {{ {body}\nscf.yield {yielded} : {TWO} }}"
                f" else {{ {other}\nscf.yield {instead} : {TWO} }}"
            ), pair
        if kind == 7:
            head = f"scf.for {n}i = %c0 to %c3 step %c1 iter_args({n}a = {x}, {n}b = {y})"
            return f"{n}:2 = {head} -> ({TWO}) {{ {body}\nscf.yield {yielded} : {TWO} }}", pair
        after, again = self.block(inner, 0)
        return (
            f"""{n}:3 = scf.while ({n}a = {x}, {n}b = {y}, {n}i = %c0) : ({TWO}, index) -> ({TWO}, index) {{
              {body}
              {n}go = arith.cmpi ult, {n}i, %c2 : index
              scf.condition({n}go) {yielded}, {n}i : {TWO}, index
            }} do {{ ^bb0({n}a: {V}, {n}b: {V}, {n}j: index):
              {after}
              {n}k = arith.addi {n}j, %c1 : index
              scf.yield {again}, {n}k : {TWO}, index }}""",
            pair,
        )


@pytest.mark.parametrize("seed", range(30))
def test_random_program_keeps_its_results(seed):
    body, results = Program(seed, launches=seed % 3 == 0).block(["%a", "%b"], depth=2)
    body += f"\n%r:2 = func.call @mix({results}) : ({TWO}) -> ({TWO})"
    arguments = f"%yes: i1, %no: i1, %a: {V}, %b: {V}, %m: memref<3x6xi32>"
    result = agree(CALLEE + function(arguments, body, TWO), True, False)
    assert result.one_thread == ("gpu.launch" not in body)
