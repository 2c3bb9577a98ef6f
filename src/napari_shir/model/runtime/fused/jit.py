"""Vector loops written in Python and compiled by LLVM in memory, so no compiler is needed."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import binding, ir

_INDEX, _FLOAT, _POINTER = ir.IntType(64), ir.FloatType(), ir.PointerType()
_FLOAT_BYTES = 4
_COMPILING = threading.Lock()


@dataclass(frozen=True)
class Processor:
    """An instruction set that the kernels can be compiled for."""

    name: str
    features: tuple[str, ...]  # by LLVM's names
    lanes: int  # floats in a vector register
    block_rows: int  # of three vectors each: as many sums as the registers hold


_LEVEL_3 = ("avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe")
_LEVEL_4 = (*_LEVEL_3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_PROCESSORS = (
    Processor("AVX-512 with VNNI", (*_LEVEL_4, "avx512vnni"), 16, 7),
    Processor("AVX-512", _LEVEL_4, 16, 7),
    Processor("AVX2 with VNNI", (*_LEVEL_3, "avxvnni"), 8, 4),
    Processor("AVX2", _LEVEL_3, 8, 3),
)
_PAIR_PRODUCTS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}  # by lanes
_TUNING = ("fast-dpwssd",)  # or LLVM splits VNNI's instruction in two


def usable_processors() -> list[Processor]:
    """List the instruction sets that this machine runs, fastest first."""
    if not binding.get_process_triple().startswith("x86_64"):
        return []
    present = binding.get_host_cpu_features()
    return [known for known in _PROCESSORS if all(map(present.get, known.features))]


def has_byte_products() -> bool:
    """Say whether the processor has VNNI. Without it, sums of 8-bit products overflow."""
    return any("VNNI" in processor.name for processor in usable_processors())


@dataclass(frozen=True)
class Value:
    """An index, a pointer to floats or a vector of floats. Arithmetic on it emits instructions."""

    code: "Code"
    raw: Any

    def __add__(self, other: "Operand") -> "Value":
        if self.raw.type == _POINTER:
            offset = self.code.raw(other, _INDEX)
            return Value(self.code, self.code.builder.gep(self.raw, [offset], source_etype=_FLOAT))
        return self._apply("add", "fadd", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self._apply("sub", "fsub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self._apply("mul", "fmul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._apply("udiv", "fdiv", other)

    def __mod__(self, other: "Operand") -> "Value":
        return self._apply("urem", "frem", other)

    def _apply(self, on_indices: str, on_vectors: str, other: "Operand") -> "Value":
        emit = getattr(self.code.builder, on_indices if self.raw.type == _INDEX else on_vectors)
        return Value(self.code, emit(self.raw, self.code.raw(other, self.raw.type)))


Operand = Value | float


class Code:
    """Builds one LLVM function, whose arguments are pointers and then indices.

    Its methods compute nothing. Each emits instructions that run when the program is called.
    """

    def __init__(
        self, module: Any, processor: Processor, name: str, pointers: int, indices: int = 0
    ) -> None:
        self.module, self.processor, self.lanes = module, processor, processor.lanes
        kind = ir.FunctionType(ir.VoidType(), [_POINTER] * pointers + [_INDEX] * indices)
        self._function = ir.Function(module, kind, name)
        self._function.attributes.add("nounwind")
        self._vector = ir.VectorType(_FLOAT, self.lanes)
        self._integers = ir.VectorType(ir.IntType(32), self.lanes)
        self.builder = ir.IRBuilder(self._function.append_basic_block())
        self.arguments = [Value(self, argument) for argument in self._function.args]

    @classmethod
    def program(cls, processor: Processor, pointers: int) -> "Code":
        """Start the function that Python will call, with this many addresses as its arguments."""
        return cls(ir.Module(), processor, "program", pointers)

    def raw(self, operand: Operand, kind: Any) -> Any:
        """Return an operand's LLVM value. A Python number becomes a constant of this kind."""
        if isinstance(operand, Value):
            return operand.raw
        if isinstance(kind, ir.VectorType):
            return kind([kind.element(operand)] * self.lanes)
        return kind(operand)

    def constant(self, number: float) -> Value:
        """Make a vector with this number in every lane."""
        return Value(self, self.raw(number, self._vector))

    def load(self, pointer: Value) -> Value:
        """Load a vector of floats, which need not be aligned."""
        return Value(self, self.builder.load(pointer.raw, typ=self._vector, align=_FLOAT_BYTES))

    def broadcast(self, pointer: Value) -> Value:
        """Load the one float at `pointer` into every lane."""
        number, unset = self.builder.load(pointer.raw, typ=_FLOAT), self._vector(ir.Undefined)
        first = self.builder.insert_element(unset, number, _INDEX(0))
        return Value(self, self.builder.shuffle_vector(first, unset, self._integers(None)))

    def store(self, pointer: Value, vector: Value) -> None:
        """Store a vector of floats, which need not be aligned."""
        self.builder.store(vector.raw, pointer.raw, align=_FLOAT_BYTES)

    def fma(self, left: Operand, right: Operand, added: Operand) -> Value:
        """Compute `left * right + added` with a single rounding."""
        return self._intrinsic("fma", left, right, added)

    def add_pair_products(self, left: Value, right: Value, sums: Value) -> Value:
        """Take each lane as two 16-bit integers, and add both products to a 32-bit integer."""
        halves = ir.VectorType(ir.IntType(16), 2 * self.lanes)
        factors = [self.builder.bitcast(own.raw, halves) for own in (left, right)]
        products = self._call_llvm(_PAIR_PRODUCTS[self.lanes], self._integers, factors)
        added = self.builder.add(self.builder.bitcast(sums.raw, self._integers), products)
        return Value(self, self.builder.bitcast(added, self._vector))

    def from_integers(self, sums: Value) -> Value:
        """Convert what `add_pair_products` gives to floats."""
        integers = self.builder.bitcast(sums.raw, self._integers)
        return Value(self, self.builder.sitofp(integers, self._vector))

    def store_low_halves(self, pointer: Value, vector: Value) -> None:
        """Store the last 16 bits of each lane, in half the room of a vector."""
        bits = self.builder.bitcast(vector.raw, self._integers)
        halves = self.builder.trunc(bits, ir.VectorType(ir.IntType(16), self.lanes))
        self.builder.store(halves, pointer.raw, align=_FLOAT_BYTES)

    def sum_of_lanes(self, vector: Value) -> Value:
        """Put the sum of all the lanes in each."""
        for bit in range(self.lanes.bit_length() - 1):
            partners = self._integers([lane ^ 2**bit for lane in range(self.lanes)])
            vector += Value(self, self.builder.shuffle_vector(vector.raw, vector.raw, partners))
        return vector

    def sqrt(self, vector: Value) -> Value:
        """Take each lane's square root."""
        return self._intrinsic("sqrt", vector)

    def limit(self, vector: Value, sign: str, bound: float) -> Value:
        """Keep the lanes on that side ("<" or ">") of the bound, and set the rest to it."""
        edge = self.raw(bound, self._vector)
        is_within = self.builder.fcmp_ordered(sign, vector.raw, edge)
        return Value(self, self.builder.select(is_within, vector.raw, edge))

    def add_to_exponent(self, vector: Value, low_bits: Value) -> Value:
        """Multiply `vector` by 2ⁿ, where n is the integer in the last nine bits of `low_bits`."""
        bits, power = (self.builder.bitcast(v.raw, self._integers) for v in (vector, low_bits))
        shifted = self.builder.shl(power, self.raw(23, self._integers))
        return Value(self, self.builder.bitcast(self.builder.add(bits, shifted), self._vector))

    def choose(self, index: Value, count: int, inside: Value, outside: Value) -> Value:
        """Select `inside` if 0 ≤ index < count, and otherwise `outside`."""
        is_inside = self.builder.icmp_unsigned("<", index.raw, _INDEX(count))
        return Value(self, self.builder.select(is_inside, inside.raw, outside.raw))

    def when_within(self, index: Value, count: int) -> Any:
        """Open a `with` block whose instructions run only if 0 ≤ index < count."""
        return self.builder.if_then(self.builder.icmp_unsigned("<", index.raw, _INDEX(count)))

    def fold(
        self,
        count: Operand,
        start: Sequence[Value],
        step: Callable[[Value, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Emit a loop that carries values in registers from turn to turn. It runs at least once."""
        builder = self.builder
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        first = [Value(self, _INDEX(0)), *start]
        turn, *carried = current = [Value(self, builder.phi(value.raw.type)) for value in first]
        following = [turn + 1, *step(turn, carried)]
        for value, initial, then in zip(current, first, following, strict=True):
            value.raw.add_incoming(initial.raw, before)
            value.raw.add_incoming(then.raw, builder.block)
        after = builder.append_basic_block()
        goes_on = builder.icmp_unsigned("<", following[0].raw, self.raw(count, _INDEX))
        builder.cbranch(goes_on, body, after)
        builder.position_at_end(after)
        return following[1:]

    def repeat(self, count: Operand, body: Callable[[Value], None]) -> None:
        """Emit a loop that runs `body` with each index below `count`. It runs at least once."""

        def step(turn: Value, _carried: list[Value]) -> list[Value]:
            body(turn)
            return []

        self.fold(count, [], step)

    def call(
        self,
        kernel: Callable[..., None],
        variant: tuple[Any, ...],
        pointers: Sequence[Value],
        indices: Sequence[Operand] = (),
        lanes: int | None = None,
    ) -> None:
        """Call the function that `kernel(code, *variant)` writes; each variant is written once."""
        name = "_".join(map(str, (kernel.__name__, *variant)))
        if name not in self.module.globals:
            processor = replace(self.processor, lanes=lanes or self.lanes)
            code = Code(self.module, processor, name, len(pointers), len(indices))
            kernel(code, *variant)
            code.builder.ret_void()
        arguments = [self.raw(argument, _INDEX) for argument in (*pointers, *indices)]
        self.builder.call(self.module.get_global(name), arguments)

    def _intrinsic(self, operation: str, *operands: Operand) -> Value:
        name = f"llvm.{operation}.v{self.lanes}f32"
        arguments = [self.raw(operand, self._vector) for operand in operands]
        return Value(self, self._call_llvm(name, self._vector, arguments))

    def _call_llvm(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [a.type for a in arguments]), name)
        return self.builder.call(self.module.get_global(name), arguments)

    def compile(self) -> bytes:
        """Finish a `program`, and compile it to machine code for `load_program`."""
        self.builder.ret_void()
        with _COMPILING:
            parsed = binding.parse_assembly(str(self.module))
            return bytes(_machine(self.processor).emit_object(parsed))


def load_program(machine_code: bytes, processor: Processor, pointers: int) -> Callable[..., None]:
    """Make a function of what `Code.compile` returned. It releases the GIL."""
    with _COMPILING:
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(processor))
        engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()
    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * pointers)
    function: Any = kind(engine.get_function_address("program"))
    function.engine = engine  # it owns the machine code
    return function


def _machine(processor: Processor) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    features = ",".join(f"+{name}" for name in (*processor.features, *_TUNING))
    return target.create_target_machine("x86-64-v3", features, opt=2, jit=True)
