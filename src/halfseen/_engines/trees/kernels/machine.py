"""Instructions that Numba has no words for: vectors, prefetches, atomics and yielding."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("halfseen_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
yield_thread = types.ExternalFunction("halfseen_yield", types.intc())


def _adder(count: int) -> Any:
    """Adds a row's four terms into ``count`` features' histograms, one instruction for each.

    Numba cannot be told to use one vector for the terms, so this writes the LLVM code itself.
    """

    @intrinsic
    def add(
        _: Any, sums: Any, at: Any, stride: Any, bins: Any, cell: Any, terms: Any, row: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def address(array: int, kind: Any) -> Any:
                held = context.make_array(signature.args[array])(context, builder, arguments[array])
                return builder.gep(
                    builder.bitcast(held.data, kind.as_pointer()), [arguments[array + 1]]
                )

            vector, index = ir.VectorType(context.get_value_type(sums.dtype), 4), ir.IntType(64)
            first, cells = address(0, vector), address(3, ir.IntType(8))
            added = builder.load(address(5, vector), align=4)
            for feature in map(index, range(count)):
                value = builder.zext(builder.load(builder.gep(cells, [feature])), index)
                own = builder.gep(first, [builder.mul(feature, arguments[2])])
                place = builder.gep(own, [value])
                builder.store(builder.fadd(builder.load(place, align=4), added), place, align=4)

        whole = types.uint64
        return types.void(sums, whole, whole, bins, whole, terms, whole), generate

    return add


add_eight, add_four, add_two, add_one = map(_adder, (8, 4, 2, 1))


@intrinsic
def prefetch(_: Any, array: Any, byte: Any) -> Any:
    """Start fetching a byte of the array into the second-level cache; any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        place = builder.gep(builder.bitcast(data, pointer), [arguments[1]])
        builder.call(function, [place, number(0), number(2), number(1)])

    return types.void(array, types.uint64), generate


@intrinsic
def count_below(_: Any, numbers: Any, start: Any, value: Any) -> Any:
    """How many of the 8 float64 numbers from ``start`` on are below the value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, whole = ir.VectorType(ir.DoubleType(), 8), ir.IntType(32)
        place = builder.bitcast(_cell(context, builder, signature, arguments), vector.as_pointer())
        single = builder.insert_element(ir.Constant(vector, None), arguments[2], whole(0))
        copies = builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(whole, 8), None))
        is_below = builder.fcmp_ordered("<", builder.load(place, align=8), copies)
        return builder.ctpop(builder.zext(builder.bitcast(is_below, ir.IntType(8)), ir.IntType(64)))

    return types.uint64(numbers, types.uint64, types.float64), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


@intrinsic
def shuffle_eight(_: Any, rows: Any, start: Any, orders: Any, at: Any, out: Any, to: Any) -> Any:
    """Copy 16 bytes of ``rows`` to ``out``, in the order that 16 bytes of ``orders`` give.

    It is written byte by byte, which LLVM makes one instruction where the processor has it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), 16)
        source, order, target = (
            builder.bitcast(_cell(context, builder, signature, arguments, at), vector.as_pointer())
            for at in (0, 2, 4)
        )
        source, order = builder.load(source, align=1), builder.load(order, align=1)
        result = ir.Constant(vector, None)
        for place in map(ir.IntType(32), range(16)):
            byte = builder.extract_element(source, builder.extract_element(order, place))
            result = builder.insert_element(result, byte, place)
        builder.store(result, target, align=1)

    return types.void(rows, types.uint64, orders, types.uint64, out, types.uint64), generate


def _cell(context: Any, builder: Any, signature: Any, arguments: Any, array: int = 0) -> Any:
    """The address in one of the arguments, at the index that follows it."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    return builder.gep(data, [arguments[array + 1]])


@intrinsic
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    def generate(*call: Any) -> Any:
        return call[1].load_atomic(_cell(*call), "acquire", 8)

    return types.int64(array, types.int64), generate


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    def generate(*call: Any) -> Any:
        return call[1].atomic_rmw("add", _cell(*call), call[3][2], "seq_cst")

    return types.int64(array, types.int64, types.int64), generate


@intrinsic
def atomic_claim(_: Any, array: Any, index: Any, expected: Any) -> Any:
    """Add 1 if the cell still holds ``expected``, and say whether it did."""

    def generate(*call: Any) -> Any:
        builder, old = call[1], call[3][2]
        swapped = builder.cmpxchg(_cell(*call), old, builder.add(old, old.type(1)), "seq_cst")
        return builder.extract_value(swapped, 1)

    return types.boolean(array, types.int64, types.int64), generate
