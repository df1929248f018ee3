"""Callbacks and their data, passed between kernels as plain integers.

An engine compiles once however many models use it, because it sees a model only as the address
of a compiled function and a packed record: an int64 array that holds the record's numbers and
the addresses and shapes of its arrays.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import make_array, populate_array

from priorly.numerics.arrays import Integers
from priorly.numerics.compile.jit import options
from priorly.numerics.compile.pipeline import cached_callback

Record = TypeVar("Record", bound=tuple[Any, ...])

INT, FLOAT = types.int64, types.float64
VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
INTEGERS = types.int64[::1]
_FIELD_TYPES = {
    "int": types.int64,
    "float": types.float64,
    "Vector": VECTOR,
    "Matrix": MATRIX,
    "Integers": INTEGERS,
    "Records": types.int64[:, ::1],
    "Indices": types.uint32[::1],
    "IndexMatrix": types.uint32[:, ::1],
}
_WORD, _FLOAT = struct.Struct("q"), struct.Struct("d")


class Packed(np.ndarray):
    """A packed record. It keeps alive the arrays that it points to."""

    record: Any


class Layout(Generic[Record]):
    """Packs a `NamedTuple` in Python, and unpacks it inside a kernel at no cost.

    Fields are annotated with `int`, `float` or a name from `numerics.arrays`, under
    `from __future__ import annotations`. A field that holds another record is `Integers`, and
    one that holds several of one kind is `Records`.
    """

    def __init__(self, record_class: type[Record]) -> None:
        annotations = record_class.__annotations__.values()
        self._fields = [_FIELD_TYPES[annotation.__forward_arg__] for annotation in annotations]
        # Worked out once, since a small fit packs hundreds of records. A scalar has no axes.
        self._forms = [
            (np.dtype(str(getattr(field, "dtype", field))), getattr(field, "ndim", 0))
            for field in self._fields
        ]
        self.unpack: Callable[[Integers], Record] = _unpacker(record_class, self._fields)

    def pack(self, record: Record) -> Packed:
        packed = np.array(self._words(record), np.int64).view(Packed)
        packed.record = record
        return packed

    def pack_all(self, records: Sequence[Record]) -> Packed:
        """One packed record in each row."""
        words = [word for record in records for word in self._words(record)]
        packed = np.array(words, np.int64).reshape(len(records), -1 if words else 0).view(Packed)
        packed.record = records
        return packed

    def _words(self, record: Record) -> list[int]:
        words: list[int] = []
        for (dtype, ndim), value in zip(self._forms, record, strict=True):
            if not ndim:
                words += _WORD.unpack(_FLOAT.pack(value)) if dtype.kind == "f" else (value,)
            elif value.dtype == dtype and value.ndim == ndim and value.flags.c_contiguous:
                words += (value.ctypes.data, *value.shape)
            else:
                kind = f"a contiguous array of {dtype} with {ndim} axes"
                raise TypeError(f"a field of {type(record).__name__} is not {kind}")
        return words


def _unpacker(record_class: type, fields: list[Any]) -> Any:
    record_type = types.BaseTuple.from_types(fields, record_class)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = make_array(INTEGERS)(context, builder, arguments[0]).data
        words = (
            builder.load(cgutils.gep_inbounds(builder, data, i)) for i in range(3 * len(fields))
        )
        values = []
        for field in fields:
            if not isinstance(field, types.Array):
                values.append(builder.bitcast(next(words), context.get_value_type(field)))
                continue
            array = make_array(field)(context, builder)
            pointer = builder.inttoptr(next(words), array.data.type)
            shape = [next(words) for _ in range(field.ndim)]
            size = context.get_constant(types.intp, field.dtype.bitwidth // 8)
            strides = [builder.mul(size, length) for length in shape[1:]] + [size]
            populate_array(array, pointer, shape, strides, size, meminfo=None)
            values.append(array._getvalue())
        return context.make_tuple(builder, record_type, values)

    return intrinsic(lambda typing_context, packed: (record_type(INTEGERS), generate))


class Callback:
    """A function with a fixed signature, compiled when its address is first needed."""

    def __init__(self, function: Callable[..., Any], signature: Any, allocates: bool) -> None:
        self._compiled = cached_callback(function, signature, options(allocates))

    @functools.cached_property
    def address(self) -> int:
        self._compiled.compile()
        return self._compiled.address


class Signature:
    """A kind of callback, which returns a float. In a kernel: `call(address, (arguments,))`."""

    def __init__(self, *arguments: Any) -> None:
        self._signature = types.float64(*arguments)
        given = types.BaseTuple.from_types(arguments)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(ir.DoubleType(), [context.get_value_type(a) for a in arguments])
            function = builder.inttoptr(values[0], kind.as_pointer())
            return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

        self.call: Callable[[int, tuple[Any, ...]], float] = intrinsic(
            lambda typing_context, address, values: (types.float64(types.int64, given), generate)
        )

    def implement(self, function: Callable[..., float], allocates: bool = False) -> Callback:
        return Callback(function, self._signature, allocates)
