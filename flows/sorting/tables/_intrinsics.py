"""Loads and stores of several bytes at once. They work only inside compiled functions."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Callable[..., Any] = intrinsic
STRIDE = 32  # bytes that `copy_stride` moves


@_intrinsic
def load_word(typing: Any, data: Any, start: Any) -> Any:
    """Eight bytes as a number that compares as they do."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _pointer(context, builder, signature, arguments, 0, ir.IntType(64))
        return builder.bswap(builder.load(place, align=1))

    return numba.uint64(data, numba.int64), generate


@_intrinsic
def store_word(typing: Any, data: Any, start: Any, word: Any) -> Any:
    """The reverse of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _pointer(context, builder, signature, arguments, 0, ir.IntType(64))
        builder.store(builder.bswap(arguments[2]), place, align=1)

    return numba.void(data, numba.int64, numba.uint64), generate


@_intrinsic
def copy_stride(typing: Any, source: Any, start: Any, out: Any, place: Any) -> Any:
    """Copy `STRIDE` bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stride = ir.VectorType(ir.IntType(8), STRIDE)
        given, target = (
            _pointer(context, builder, signature, arguments, n, stride) for n in (0, 2)
        )
        builder.store(builder.load(given, align=1), target, align=1)

    return numba.void(source, numba.int64, out, numba.int64), generate


@_intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the cache. An index outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _pointer(context, builder, signature, arguments, 0, ir.IntType(8))
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        reading, keep_near, of_data = number(0), number(3), number(1)
        builder.call(function, [place, reading, keep_near, of_data])

    return numba.void(array, numba.int64), generate


def _pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, array: int, kind: Any
) -> Any:
    """A pointer to `kind` in the array that is this argument, at the index that is the next."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    return builder.bitcast(builder.gep(data, [arguments[array + 1]]), kind.as_pointer())
