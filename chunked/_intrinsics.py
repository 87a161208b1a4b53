"""Processor instructions that Numba has no names for. They work only inside compiled functions."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Callable[..., Any] = intrinsic


@_intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return bits(bits), generate


@_intrinsic
def count_ones(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_intrinsic
def pointer_to(typing: Any, address: Any) -> Any:
    """An integer address as a pointer, for `numba.carray`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return numba.types.voidptr(address), generate


@_intrinsic
def atomic_add(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """`array[index] += amount`, for a contiguous array."""
    operation = "fadd" if isinstance(array.dtype, numba.types.Float) else "add"

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _element(context, builder, signature, arguments)
        builder.atomic_rmw(operation, place, arguments[2], "monotonic")

    return numba.void(array, numba.int64, array.dtype), generate


@_intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Set `array[index]` to `new` if it is `expected`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _element(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(place, *arguments[2:], "monotonic"), 1)

    return numba.boolean(array, numba.int64, array.dtype, array.dtype), generate


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])
