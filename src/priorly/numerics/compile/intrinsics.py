"""Machine operations that Python has no words for: bit casts, pointers and foreign calls."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from numba.np.arrayobj import make_array, populate_array


@intrinsic
def float_to_bits(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic
def bits_to_float(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, which no caller's permission to reorder arithmetic can take apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), values
        )

    return types.float64(types.float64, types.float64, types.float64), generate


def _pointer_to(kind: Any) -> Any:
    pointer = types.CPointer(kind)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return intrinsic(lambda typing_context, address: (pointer(types.int64), generate))


numbers_at, words_at, indices_at = map(_pointer_to, (types.float64, types.int64, types.uint32))


@intrinsic
def vector_at(typing_context: Any, address: Any, size: Any) -> Any:
    """The `size` floats that start at an address, as an array."""
    kind = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, width = make_array(kind)(context, builder), context.get_constant(types.intp, 8)
        pointer = builder.inttoptr(values[0], array.data.type)
        populate_array(array, pointer, [values[1]], [width], width, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64), generate


@intrinsic
def call_fortran(typing_context: Any, address: Any, arrays: Any) -> Any:
    """Call a BLAS or LAPACK routine, every argument of which is the start of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        members = zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True)
        pointers = [make_array(kind)(context, builder, value).data for kind, value in members]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(types.int64, arrays), generate


@functools.cache
def fortran_address(library: str, routine: str) -> int:
    """The address of a routine in SciPy's "blas" or "lapack", for `call_fortran`."""
    return get_cython_function_address(f"scipy.linalg.cython_{library}", routine)
