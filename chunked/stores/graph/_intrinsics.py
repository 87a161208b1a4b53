"""Processor instructions that Numba has no names for, and ways to compile code that uses them."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Callable[..., Any] = intrinsic
_njit: Callable[..., Any] = numba.njit

# Decorators for code that makes no arrays. With no references to count, it is quicker to compile
# and to call. A helper can be called only from a kernel.
lean_kernel = _njit(nogil=True, cache=True, _nrt=False)
lean_helper = _njit(forceinline=True, no_cpython_wrapper=True, _nrt=False)

# For a helper that returns a view, which a lean kernel may then call.
view_helper = _njit(cache=True, no_cpython_wrapper=True, _nrt=True)


@_intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return bits(bits), generate


@_intrinsic
def leading_zeros(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], cgutils.true_bit)

    return bits(bits), generate


@_intrinsic
def count_ones(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_intrinsic
def load_as(typing: Any, kind: Any, address: Any) -> Any:
    """The number of this type that is at an integer address, which need not be aligned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(kind.dtype).as_pointer()
        return builder.load(builder.inttoptr(arguments[1], pointer), align=1)

    return kind.dtype(kind, numba.int64), generate


@_intrinsic
def atomic_add(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """`array[index] += amount`, for a contiguous array. Returns what was there."""
    operation = "fadd" if isinstance(array.dtype, numba.types.Float) else "add"

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _element(context, builder, signature, arguments)
        return builder.atomic_rmw(operation, place, arguments[2], "monotonic")

    return array.dtype(array, numba.int64, array.dtype), generate


@_intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Set `array[index]` to `new` if it is `expected`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _element(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(place, *arguments[2:], "monotonic"), 1)

    return numba.boolean(array, numba.int64, array.dtype, array.dtype), generate


@_intrinsic
def load_acquire(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`. What its writer did before `store_release` can then be seen."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _element(context, builder, signature, arguments)
        return builder.load_atomic(place, "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, numba.int64), generate


@_intrinsic
def store_release(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _element(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], place, "release", array.dtype.bitwidth // 8)

    return numba.void(array, numba.int64, array.dtype), generate


@_intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _element(context, builder, signature, arguments)
        return builder.load(builder.bitcast(place, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(array, numba.int64), generate


@_intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _element(context, builder, signature, arguments)
        _prefetch(builder, builder.bitcast(place, cgutils.voidptr_t))

    return numba.void(array, numba.int64), generate


@_intrinsic
def prefetch_address(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return numba.void(numba.int64), generate


@_intrinsic
def shuffle_bytes(
    typing: Any, source: Any, start: Any, table: Any, row: Any, out: Any, place: Any
) -> Any:
    """Rearrange 16 bytes from `source[start]` into `out[place]` on.

    From `table[row]` come 16 places to pick, and then 16 masks. LLVM makes this one shuffle where
    the processor has it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, number = ir.VectorType(ir.IntType(8), 16), ir.IntType(32)
        given, recipe, target = (
            builder.bitcast(
                _element(context, builder, signature, arguments, n), vector.as_pointer()
            )
            for n in (0, 2, 4)
        )
        masks = builder.gep(recipe, [number(1)])
        values, picks, masks = (builder.load(each, align=1) for each in (given, recipe, masks))
        result = values
        for lane in map(number, range(16)):
            picked = builder.extract_element(values, builder.extract_element(picks, lane))
            result = builder.insert_element(result, picked, lane)
        builder.store(builder.and_(result, masks), target, align=1)

    return numba.void(source, numba.int64, table, numba.int64, out, numba.int64), generate


def _element(context: Any, builder: Any, signature: Any, arguments: Any, array: int = 0) -> Any:
    """A pointer into the array that is this argument, at the index that is the next."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    return builder.gep(data, [arguments[array + 1]])


def _prefetch(builder: Any, place: Any) -> None:
    number = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [place, number(0), number(3), number(1)])  # to read, and to keep
