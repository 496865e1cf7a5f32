"""Sixteen floats as one value in compiled loops, which LLVM keeps in the processor's vector registers.

Numba's own vectoriser leaves a matrix product's running sums in memory, at a quarter of the speed.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # whose type stubs count the typing context as an argument
LANES = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FUSED = ("contract",)  # lets a product and a sum become one instruction
# A polynomial for 2^x on ±½, highest power first; it is good to float32's rounding.
_POWER_OF_TWO = (1.3400432e-3, 9.6760363e-3, 5.5503272e-2, 0.24022107, 0.69314719, 1.0000001)
# Adding this leaves the nearest whole number, plus a float's exponent bias, in the sum's lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


class _LanesType(types.Type):
    pass


_LANES_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES_TYPE:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@intrinsic
def number_at(typing: Any, array: Any, index: Any) -> Any:
    """The value at a flat index of a contiguous array. As in `load` and `store`, nothing is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments))

    return array.dtype(array, types.intp), generate


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _LANES_TYPE(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, _LANES_TYPE), generate


@intrinsic
def zeros(typing: Any) -> Any:
    return _LANES_TYPE(), lambda *_: _FLOATS(None)


@intrinsic
def sigmoid(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def all_of(number: float) -> Any:
            return _FLOATS([number] * LANES)

        power = builder.fmul(arguments[0], all_of(-1.4426950408889634))  # exp(−x) = 2^power
        for comparison, limit in ((">", -60), ("<", 60)):
            inside = builder.fcmp_ordered(comparison, power, all_of(limit))
            power = builder.select(inside, power, all_of(limit))
        rounded = builder.fadd(power, all_of(_ROUNDER))
        fraction = builder.fsub(power, builder.fsub(rounded, all_of(_ROUNDER)))
        result = all_of(_POWER_OF_TWO[0])
        for coefficient in _POWER_OF_TWO[1:]:
            result = builder.fadd(
                builder.fmul(result, fraction, flags=_FUSED), all_of(coefficient), flags=_FUSED
            )
        whole = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * LANES))
        result = builder.fmul(result, builder.bitcast(whole, _FLOATS), flags=_FUSED)
        return builder.fdiv(all_of(1), builder.fadd(result, all_of(1), flags=_FUSED))

    return _LANES_TYPE(_LANES_TYPE), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let an operator join lanes with lanes, or with a number."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = (
                _as_lanes(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)
            )
            return getattr(builder, instruction)(*operands, flags=_FUSED)

        return _LANES_TYPE(left, right), generate

    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if _LANES_TYPE in (left, right) else None
    )


for _operation, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(_operation, _instruction)
