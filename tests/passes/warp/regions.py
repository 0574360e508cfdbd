"""Programs with a warp region: a frame to write one in, and random ones."""

from hypothesis import strategies as st

WARP = "gpu.warp_execute_on_lane_0"
KINDS = ("add", "mul", "minsi", "maxsi", "minui", "maxui", "and", "or", "xor")
LENGTH = 320


def kernel(body, size=32, warps=1, element="i32", buffers=""):
    """`body` runs in each thread. Warp %w has row %w of %a, %b and %c to itself."""
    rows = f"memref<{warps}x{LENGTH}x{element}>"
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(8))
    return f"""
!rows = {rows}
func.func @kernel(%a: !rows, %b: !rows, %c: !rows, %n: index) {{
  {constants}
  %size = arith.constant {size} : index
  %threads = arith.constant {size * warps} : index
  %pad = arith.constant {"0.0" if element[0] == "f" else 0} : {element}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {buffers} {{
    %lane = arith.remui %tx, %size : index
    %w = arith.divui %tx, %size : index
    {body}
    gpu.terminator
  }}
  return
}}"""


def region(body, size=32, **frame):
    return kernel(f"{WARP}(%lane)[{size}] {{\n{body}\n}}", size, **frame)


class _Writer:
    """Draws ops on vectors of one type, and on scalars."""

    def __init__(self, draw, size, stuck):
        self.draw, self.size, self.stuck = draw, size, stuck
        self.run = self.pick([1, 2, 4])
        self.length = size * self.run
        self.type = f"vector<{self.length}xi32>"
        self.lines, self.count = [], 0
        self.vectors, self.scalars, self.indices = [], ["%pad"], ["%c0", "%c1", "%c4", "%n"]

    def pick(self, options):
        return self.draw(st.sampled_from(list(options)))

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def let(self, text, pool=None):
        self.lines.append(f"{(name := self.name())} = {text}")
        if pool is not None:
            pool.append(name)
        return name

    def vector(self):
        return self.pick(self.vectors[::-1])

    def scalar(self):
        return self.pick(self.scalars[::-1])

    def place(self):
        return f"{self.pick(['%a', '%b'])}[%w, {self.pick(self.indices[::-1])}]"

    def mask(self):
        if not self.draw(st.booleans()):
            return ""
        bound = self.pick(self.indices)
        return ", " + self.let(f"vector.create_mask {bound} : vector<{self.length}xi1>")

    def position(self):
        if self.draw(st.booleans()):
            return self.pick(range(self.length))
        length = self.let(f"arith.constant {self.length} : index")
        return self.let(f"arith.remui {self.pick(self.indices[::-1])}, {length} : index")

    def read(self):
        operands = f"{self.place()}, %pad{self.mask()}"
        self.let(f"vector.transfer_read {operands} : !rows, {self.type}", self.vectors)

    def write(self):
        operands = f"{self.vector()}, {self.place()}{self.mask()}"
        self.lines.append(f"vector.transfer_write {operands} : {self.type}, !rows")

    def load(self):
        self.let(f"memref.load {self.place()} : !rows", self.scalars)

    def store(self):
        self.lines.append(f"memref.store {self.scalar()}, {self.place()} : !rows")

    def arithmetic(self):
        op = self.pick(["addi", "subi", "muli", "xori"])
        self.let(f"arith.{op} {self.vector()}, {self.vector()} : {self.type}", self.vectors)

    def constant(self):
        data = self.pick([3, list(range(self.length))])
        self.let(f"arith.constant dense<{data}> : {self.type}", self.vectors)

    def broadcast(self):
        self.let(f"vector.broadcast {self.scalar()} : i32 to {self.type}", self.vectors)

    def step(self):
        steps = f"vector<{self.length}xindex>"
        counted = self.let(f"vector.step : {steps}")
        self.let(f"arith.index_cast {counted} : {steps} to {self.type}", self.vectors)

    def reduce(self):
        operands = self.vector() + self.pick([f", {self.scalar()}", ""])
        text = f"vector.reduction <{self.pick(KINDS)}>, {operands} : {self.type} into i32"
        self.let(text, self.scalars)

    def extract(self):
        text = f"vector.extract {self.vector()}[{self.position()}] : i32 from {self.type}"
        self.let(text, self.scalars)

    def insert(self):
        operands = f"{self.scalar()}, {self.vector()}[{self.position()}]"
        self.let(f"vector.insert {operands} : i32 into {self.type}", self.vectors)

    def rows(self):
        two = f"vector<2x{self.length}xi32>"
        both = self.let(f"vector.broadcast {self.vector()} : {self.type} to {two}")
        both = self.let(f"vector.insert {self.vector()}, {both}[1] : {self.type} into {two}")
        head = f"vector.multi_reduction <{self.pick(KINDS)}>, {both}"
        self.let(f"{head}, {self.vector()} [0] : {two} to {self.type}", self.vectors)
        self.let(f"{head}, {self.scalar()} [0, 1] : {two} to i32", self.scalars)
        self.let(f"vector.extract {both}[1] : {self.type} from {two}", self.vectors)

    def reverse(self):
        order = list(range(self.length))[::-1]
        v = self.vector()
        self.let(f"vector.shuffle {v}, {v} {order} : {self.type}, {self.type}", self.vectors)

    def own_lane(self):
        self.let("arith.index_cast %tx : index to i32", self.scalars)

    def _body(self, depth, kinds, *known):
        saved = self.vectors, self.scalars, self.indices
        self.vectors, self.scalars, self.indices = map(list, saved)
        for name, type in known:
            {"i32": self.scalars, "index": self.indices}.get(type, self.vectors).append(name)
        self.ops(depth + 1)
        if kinds:
            values = [self.scalar() if kind == "i32" else self.vector() for kind in kinds]
            self.lines.append(f"scf.yield {', '.join(values)} : {', '.join(kinds)}")
        self.vectors, self.scalars, self.indices = saved

    def control(self, depth):
        kinds = self.draw(st.lists(st.sampled_from([self.type, "i32"]), max_size=3))
        results, types = [self.name() for _ in kinds], f"-> ({', '.join(kinds)})" * bool(kinds)
        head = f"{', '.join(results)} = " * bool(kinds)
        if self.pick(["loop", "loop", "branch"]) == "loop":
            counter, carried = self.name(), [(self.name(), kind) for kind in kinds]
            inits = [f"{x} = {self.scalar() if k == 'i32' else self.vector()}" for x, k in carried]
            bounds = f"{counter} = %c0 to {self.pick(['%c3', '%n', '%c0'])} step %c1"
            carries = f"iter_args({', '.join(inits)})" * bool(kinds)
            self.lines.append(f"{head}scf.for {bounds} {carries} {types} {{")
            self._body(depth, kinds, (counter, "index"), *carried)
        else:
            test = self.let(f"arith.cmpi sle, {self.scalar()}, %pad : i32")
            self.lines.append(f"{head}scf.if {test} {types} {{")
            self._body(depth, kinds)
            self.lines.append("} else {")
            self._body(depth, kinds)
        self.lines.append("}")
        for result, kind in zip(results, kinds):
            (self.scalars if kind == "i32" else self.vectors).append(result)

    def ops(self, depth=0):
        steps = [self.arithmetic, self.reduce, self.broadcast, self.read, self.write, self.extract]
        steps += [self.insert, self.constant, self.load, self.store, self.step, self.rows]
        steps += [lambda: self.control(depth)] * (3 if depth < 2 else 0)
        steps += [self.reverse, self.own_lane] * self.stuck
        for _ in range(self.draw(st.integers(1 if depth else 3, 3 if depth else 7))):
            self.pick(steps)()


@st.composite
def regions(draw, sizes=(32, 2, 4, 8, 16, 64, 1), warps=(1, 2, 3), stuck=False):
    """With `stuck`, some ops cannot leave. The region takes an argument and yields several values."""
    size, count = draw(st.sampled_from(sizes)), draw(st.sampled_from(warps))
    w = _Writer(draw, size, stuck)
    w.vectors.append("%given")
    w.read()
    w.ops()
    piece = f"vector<{w.run}xi32>"
    yielded = [w.vector(), w.vector(), w.scalar(), w.vector()]
    body = "\n".join(w.lines)
    return kernel(
        f"""
    %run = arith.constant {w.run} : index
    %at = arith.muli %lane, %run : index
    %mine = vector.load %c[%w, %at] : !rows, {piece}
    %r:4 = {WARP}(%lane)[{size}] args(%mine : {piece}) -> ({piece}, {piece}, i32, {piece}) {{
    ^bb0(%given: {w.type}):
      {body}
      gpu.yield {", ".join(yielded)} : {w.type}, {w.type}, i32, {w.type}
    }}
    %all = vector.broadcast %r#2 : i32 to {piece}
    %twice = arith.addi %r#0, %r#0 : {piece}
    %sum = arith.addi %twice, %r#1 : {piece}
    %out = arith.xori %sum, %all : {piece}
    vector.store %out, %c[%w, %at] : !rows, {piece}""",
        size,
        count,
    )
