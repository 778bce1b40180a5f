"""Eight float32 numbers that a kernel treats as one value, which stays in a vector register.

numba vectorises only an innermost loop, and keeps sums along any other axis in memory. With lanes, one pass
over a cell gives all of its sums. LLVM maps them to the vector instructions that the processor has.

Lanes have + - * / and <=, also with a number. The comparison gives 1 or 0 in each lane.
Arrays must be contiguous, and an index counts items from the first, whatever the shape. An index is checked
only if NUMBA_BOUNDSCHECK is set.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pyfftw
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner

LANES = 8
Lanes = Any


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("lanes")
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


@inner
def whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def aligned_zeros(*shape: int) -> Floats:
    """Scratch memory that starts on a cache line, so that fewer loads lie across two."""
    return cast(Floats, pyfftw.zeros_aligned(shape, np.float32, n=64))


def _shuffled(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)(list(order)))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _TYPE:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return _shuffled(builder, first, first, [0] * LANES)


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` takes LLVM's builder and lanes. A number among its arguments is put into every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return lower


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=("reassoc", "nsz"))


def _unary(emit: Callable[..., Any], result: Any = _TYPE) -> Callable[[Any], Any]:
    return cast(Callable[[Any], Any], intrinsic(lambda _, a: (result(a), _lowered(emit))))


def _binary(emit: Callable[..., Any]) -> Callable[[Any, Any], Lanes]:
    return cast(Callable[[Any, Any], Lanes], intrinsic(lambda _, a, b: (_TYPE(a, b), _lowered(emit))))


def _define(emit: Callable[..., Any], *operators: Any) -> None:
    for each in operators:
        type_callable(each)(lambda _: lambda a, b: _TYPE if _TYPE in (a, b) else None)
        for kinds in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(each, *kinds)(_lowered(emit))


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv)
_define(lambda ops, a, b: ops.uitofp(ops.fcmp_ordered("<=", a, b), _FLOATS), operator.le)

broadcast = _unary(lambda _, number: number)
counted_from = _unary(lambda ops, first: ops.fadd(first, _FLOATS(list(range(LANES)))))
absolute = _unary(lambda ops, a: _llvm(ops, "fabs", _FLOATS, a))
square_root = _unary(lambda ops, a: _llvm(ops, "sqrt", _FLOATS, a))
total = _unary(
    lambda ops, a: _llvm(ops, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), a), types.float32
)
larger = _binary(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b))
# Of the sixteen numbers in two lanes, those in even places and those in odd places.
evens = _binary(lambda ops, a, b: _shuffled(ops, a, b, range(0, 2 * LANES, 2)))
odds = _binary(lambda ops, a, b: _shuffled(ops, a, b, range(1, 2 * LANES, 2)))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    if kind.layout != "C":
        raise TypeError("Lanes need a contiguous array.")
    array = context.make_array(kind)(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for each in index, builder.add(index, index.type(LANES - 1)):
            cgutils.do_boundscheck(context, builder, each, array.nitems)
    items = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(array.data, [index]), items.as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    items = builder.load(_address(context, builder, signature, values), align=1)
    if signature.args[0].dtype == types.float32:
        return items
    return builder.uitofp(items, _FLOATS)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=1)
    return context.get_dummy_value()


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pixels = context.make_array(signature.args[0])(context, builder, values[0]).data
    word, pointer = ir.IntType(32), builder.bitcast(builder.gep(pixels, [values[1]]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, word(0), word(2), word(1)])  # to read, into the second cache, as data
    return context.get_dummy_value()


# This asks for an item that will soon be read. Any index is harmless.
prefetch: Callable[[Any, int], None] = intrinsic(
    lambda _, array, index: (types.none(array, index), _prefetch)
)
# These read an array of float32, unsigned or bool items, and write one of float32.
load: Callable[[Any, int], Lanes] = intrinsic(lambda _, array, index: (_TYPE(array, index), _load))
store: Callable[[Floats, int, Lanes], None] = intrinsic(
    lambda _, array, index, lanes: (types.none(array, index, lanes), _store)
)
