"""Write LLVM functions in Python's syntax.

Operators on a `Value` emit instructions; `for i in code.range(n)` emits a loop, with the Python
body run once. Vectors are explicit, and LLVM splits them to fit the host processor.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

BOOL, INT = np.dtype(bool), np.dtype(np.int64)

# Per operation: the instruction for floats, for signed integers, and for unsigned ones and bools.
_INSTRUCTIONS = {
    "add": ("fadd contract", "add", "add"),
    "subtract": ("fsub contract", "sub", "sub"),
    "multiply": ("fmul contract", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "floor_divide": ("", "sdiv", "udiv"),
    "remainder": ("", "srem", "urem"),
    "bitwise_and": ("", "and", "and"),
    "bitwise_or": ("", "or", "or"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "greater": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    "greater_equal": ("fcmp oge", "icmp sge", "icmp uge"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
}


def format_type(dtype: np.dtype, lanes: int = 1) -> str:
    scalar = {"bool": "i1", "float32": "float", "float64": "double"}.get(dtype.name)
    scalar = scalar or f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


class Value(NDArrayOperatorsMixin):
    """A scalar, or a vector of `lanes` elements."""

    def __init__(self, code: Function, name: str, dtype: Any, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, np.dtype(dtype), lanes
        self.type = format_type(self.dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any) -> Value:
        return self.code.emit_binary(ufunc.__name__, *args)

    def astype(self, dtype: Any) -> Value:
        old, new = self.dtype, np.dtype(dtype)
        if new == BOOL and old != BOOL:
            return self.code.emit_binary("not_equal", self, 0)
        if format_type(old) == format_type(new):
            return Value(self.code, self.name, new, self.lanes)
        grows = old == BOOL or old.itemsize < new.itemsize
        if old.kind == "f":
            # Out of range, the conversion to an integer gives some integer, not LLVM's poison.
            if new.kind != "f":
                integer = self._emit_conversion("fptosi", new)
                return self.code.emit_value(f"freeze {integer}", new, self.lanes)
            return self._emit_conversion("fpext" if grows else "fptrunc", new)
        if new.kind == "f":
            return self._emit_conversion("sitofp" if old.kind == "i" else "uitofp", new)
        return self._emit_conversion(
            ("sext" if old.kind == "i" else "zext") if grows else "trunc", new
        )

    def view(self, dtype: Any, lanes: int | None = None) -> Value:
        """The same bits as another type."""
        lanes = lanes or self.lanes
        return self.code.emit_value(
            f"bitcast {self} to {format_type(np.dtype(dtype), lanes)}", dtype, lanes
        )

    def clamp_above(self, limit: Any) -> Value:
        return self.code.emit_binary("minimum", self, limit)

    def clamp_below(self, limit: Any) -> Value:
        return self.code.emit_binary("maximum", self, limit)

    def broadcast_lanes(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        text = f"insertelement {format_type(self.dtype, lanes)} poison, {self}, i64 0"
        first = self.code.emit_value(text, self.dtype, lanes)
        return first.shuffle(first, [0] * lanes)

    def shuffle(self, other: Value, order: Sequence[int]) -> Value:
        indices = self.code.create_vector(order, np.int32)
        return self.code.emit_value(
            f"shufflevector {self}, {other}, {indices}", self.dtype, len(order)
        )

    def _emit_conversion(self, instruction: str, dtype: np.dtype) -> Value:
        text = f"{instruction} {self} to {format_type(dtype, self.lanes)}"
        return self.code.emit_value(text, dtype, self.lanes)


class Pointer:
    """The address of an element. Adding to it counts elements; a bool takes a byte."""

    def __init__(self, code: Function, name: str, dtype: Any) -> None:
        self.code, self.name, self.dtype = code, name, np.dtype(dtype)
        self._stored = np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Any) -> Pointer:
        return Pointer(self.code, self._emit_address(self.code.create_constant(offset)), self.dtype)

    def __getitem__(self, offset: Any) -> Value:
        return (self + offset).load()

    def load(self, lanes: int = 1) -> Value:
        text = f"load {format_type(self._stored, lanes)}, {self}, align 1"
        return self.code.emit_value(text, self._stored, lanes).astype(self.dtype)

    def store(self, value: Value, *, volatile: bool = False) -> None:
        """A loop of volatile stores is not turned into a call to memcpy."""
        self.code.emit_lines(
            f"store {'volatile ' * volatile}{value.astype(self._stored)}, {self}, align 1"
        )

    def prefetch(self, *, to_write: bool = False) -> None:
        """Prefetch it into this core's cache. An invalid address is harmless."""
        self.code.call_intrinsic("prefetch.p0", None, self, f"i32 {to_write:d}", "i32 2", "i32 1")

    def store_masked(self, mask: Value, value: Value) -> None:
        value = value.astype(self._stored)
        self.code.call_intrinsic(
            f"masked.store.{format_suffix(value)}.p0", None, value, self, "i32 1", mask
        )

    def gather(self, offsets: Value, mask: Value) -> Value:
        n, zero = mask.lanes, self.code.create_constant(0, self._stored, mask.lanes)
        addresses = f"<{n} x ptr> {self._emit_address(offsets)}"
        name = f"masked.gather.{format_suffix(zero)}.v{n}p0"
        return self.code.call_intrinsic(name, zero, addresses, "i32 1", mask, zero).astype(
            self.dtype
        )

    def scatter(self, offsets: Value, mask: Value, value: Value) -> None:
        n, value = mask.lanes, value.astype(self._stored)
        addresses = f"<{n} x ptr> {self._emit_address(offsets)}"
        name = f"masked.scatter.{format_suffix(value)}.v{n}p0"
        self.code.call_intrinsic(name, None, value, addresses, "i32 1", mask)

    def _emit_address(self, offset: Value) -> str:
        text = f"getelementptr {format_type(self._stored)}, {self}, {offset.astype(INT)}"
        return self.code.emit_value(text, INT).name


class Variable:
    """A value that a loop updates. LLVM keeps it in registers."""

    def __init__(self, initial: Value) -> None:
        self.lanes = initial.lanes
        self._pointer = initial.code.allocate_stack(initial.dtype, initial.lanes)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._pointer.load(self.lanes)

    @value.setter
    def value(self, value: Value) -> None:
        self._pointer.store(value)


class Function:
    """A function named `main` that takes 64-bit integers and returns nothing."""

    def __init__(self, parameter_count: int) -> None:
        self.parameters = [Value(self, f"%p{n}", INT) for n in range(parameter_count)]
        #: External addresses. They are linked at load time, so that the IR text is stable.
        self.symbols: dict[str, int] = {}
        self._declarations: dict[str, str] = {}
        self._allocations: list[str] = []
        self._lines: list[str] = []

    def __str__(self) -> str:
        header = f"define void @main({', '.join(map(str, self.parameters))}) nounwind {{"
        body = [header, *self._allocations, *self._lines, "ret void", "}"]
        return "\n".join([*self._declarations.values(), *body])

    def emit_lines(self, *lines: str) -> None:
        self._lines += lines

    def emit_value(self, instruction: str, dtype: Any, lanes: int = 1) -> Value:
        name = f"%v{len(self._lines)}"
        self.emit_lines(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def create_constant(self, x: Any, dtype: Any = INT, lanes: int = 1) -> Value:
        """Convert a number to a `Value`. A `Value` is returned unchanged."""
        if isinstance(x, Value):
            return x.broadcast_lanes(lanes) if lanes > 1 else x
        dtype = np.dtype(dtype)
        text = hex(np.float64(dtype.type(x)).view(np.uint64)) if dtype.kind == "f" else str(int(x))
        return Value(
            self, text if lanes == 1 else f"splat ({format_type(dtype)} {text})", dtype, lanes
        )

    def create_vector(self, numbers: Sequence[int], dtype: Any) -> Value:
        elements = ", ".join(str(self.create_constant(n, dtype)) for n in numbers)
        return Value(self, f"<{elements}>", dtype, len(numbers))

    def to_pointer(self, address: Any, dtype: Any) -> Pointer:
        return Pointer(
            self,
            self.emit_value(f"inttoptr {self.create_constant(address)} to ptr", INT).name,
            dtype,
        )

    def link_symbol(self, name: str, address: Any) -> Value:
        self.symbols[symbol := f"rbm_widgets_{name}"] = address
        self._declarations[symbol] = f"@{symbol} = external global i8"
        return self.emit_value(f"ptrtoint ptr @{symbol} to i64", INT)

    def allocate_stack(self, dtype: Any, length: int) -> Pointer:
        name = f"%s{len(self._allocations)}"
        self._allocations.append(
            f"{name} = alloca [{length * np.dtype(dtype).itemsize} x i8], align 64"
        )
        return Pointer(self, name, dtype)

    def to_address(self, pointer: Pointer) -> Value:
        return self.emit_value(f"ptrtoint {pointer} to i64", INT)

    def unify_operands(self, *operands: Any) -> list[Value]:
        """Give constants the type of the other operands, and broadcast all to one lane count."""
        values = [x for x in operands if isinstance(x, Value)]
        lanes = max(value.lanes for value in values)
        return [self.create_constant(x, values[0].dtype, lanes) for x in operands]

    def emit_binary(self, op: str, left: Any, right: Any) -> Value:
        a, b = self.unify_operands(left, right)
        if op in ("minimum", "maximum"):  # one instruction; a NaN on the left passes through
            return self.where(b < a if op == "minimum" else b > a, b, a)
        op = "bitwise_or" if op == "add" and a.dtype == BOOL else op
        instruction = _INSTRUCTIONS[op][{"f": 0, "i": 1}.get(a.dtype.kind, 2)]
        dtype = BOOL if "cmp" in instruction else a.dtype
        return self.emit_value(f"{instruction} {a}, {b.name}", dtype, a.lanes)

    def where(self, condition: Value, yes: Any, no: Any) -> Value:
        a, b = self.unify_operands(yes, no)
        lanes = max(a.lanes, condition.lanes)
        return self.emit_value(
            f"select {condition}, {a.broadcast_lanes(lanes)}, {b.broadcast_lanes(lanes)}",
            a.dtype,
            lanes,
        )

    def call_intrinsic(self, name: str, result: Value | None, *arguments: Any) -> Any:
        """Call `llvm.<name>`, which returns a value of the type of `result`."""
        texts = [str(argument) for argument in arguments]
        types = [t[: t.index(">") + 1] if t[0] == "<" else t.split()[0] for t in texts]
        callee = f"{result.type if result is not None else 'void'} @llvm.{name}"
        self._declarations[name] = f"declare {callee}({', '.join(types)})"
        call = f"call {callee}({', '.join(texts)})"
        return (
            self.emit_lines(call)
            if result is None
            else self.emit_value(call, result.dtype, result.lanes)
        )

    def call_math(self, name: str, *operands: Any) -> Value:
        """An element-wise intrinsic such as `sqrt` or `fmuladd`."""
        values = self.unify_operands(*operands)
        return self.call_intrinsic(f"{name}.{format_suffix(values[0])}", values[0], *values)

    def emit_call(self, address: Any, *arguments: Any) -> None:
        argument_text = ", ".join(str(self.create_constant(argument)) for argument in arguments)
        self.emit_lines(f"call void {self.to_pointer(address, INT).name}({argument_text})")

    @contextmanager
    def emit_if(self, condition: Value) -> Iterator[None]:
        label = f"if{len(self._lines)}"
        self.emit_lines(f"br {condition}, label %{label}, label %{label}.end", f"{label}:")
        yield
        self.emit_lines(f"br label %{label}.end", f"{label}.end:")

    @contextmanager
    def emit_loop(self) -> Iterator[Any]:
        """A loop. It yields `continue_if(condition)`, which leaves the loop on a false one."""
        label = f"loop{len(self._lines)}"

        def continue_if(condition: Value) -> None:
            body = f"{label}.{len(self._lines)}"
            self.emit_lines(f"br {condition}, label %{body}, label %{label}.end", f"{body}:")

        self.emit_lines(f"br label %{label}", f"{label}:")
        yield continue_if
        self.emit_lines(f"br label %{label}", f"{label}.end:")

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        counter = Variable(self.create_constant(start))
        with self.emit_loop() as continue_if:
            index = counter.value
            continue_if(index < stop)
            yield index
            counter.value = index + step


def divide_up(count: Any, size: Any) -> Any:
    """`count / size`, rounded up."""
    return (count + size - 1) // size


def format_suffix(value: Value) -> str:
    """The type suffix of an overloaded intrinsic's name."""
    scalar = f"f{8 * value.dtype.itemsize}" if value.dtype.kind == "f" else format_type(value.dtype)
    return scalar if value.lanes == 1 else f"v{value.lanes}{scalar}"
