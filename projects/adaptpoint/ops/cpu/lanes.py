"""SIMD vectors for Numba.

LLVM's own vectoriser keeps no accumulators in registers and gives up on arg-max loops, so the
kernels say what they want. A `Lanes` value takes the arithmetic, comparison and bitwise
operators, against another or a scalar. LLVM splits it over whatever registers the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .launch import helper

Vector = Any  # a `Lanes` value, as a kernel sees it

_AVX512 = config.CPU_NAME is None and binding.get_host_cpu_features().get("avx512f", False)
NARROW = 16 if _AVX512 else 8  # one register of floats
WIDE = 64 if _AVX512 else 16  # four of these fill half of the registers


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """A scalar takes the vector's type, so that a Python float never widens float32 lanes."""
    if isinstance(kind, Lanes):
        return value
    blank = context.get_value_type(lanes)(ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(blank, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, lanes.width)(None))


def _operands(context: Any, builder: Any, values: Any, kinds: Any, lanes: Lanes) -> list[Any]:
    pairs = zip(values, kinds, strict=True)
    return [_broadcast(context, builder, value, kind, lanes) for value, kind in pairs]


def _first_lanes(*kinds: Any) -> Lanes:
    return next(kind for kind in kinds if isinstance(kind, Lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    array_kind, index_kind = signature.args[:2]
    array = context.make_array(array_kind)(context, builder, args[0])
    parts = zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    pointer = cgutils.get_item_pointer(context, builder, array_kind, array, index)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    """Call the LLVM intrinsic `name`, specialised to the first argument's vector type."""
    element = args[0].type.element
    mangled = f"llvm.{name}.v{args[0].type.count}{element.intrinsic_name}"
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, mangled), args)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` neighbouring elements from the index tuple on. Bounds are not checked."""
    lanes = Lanes(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, lanes), align=1)

    return lanes(array, index, width), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return (types.void(array, index, vector), emit) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def filled(_: Any, like: Any, value: Any, width: Any) -> Any:
    """`width` copies of a scalar, in the element type of the array or vector `like`."""
    lanes = Lanes(like.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, lanes)

    return lanes(like, value, width), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    lanes = _first_lanes(chosen, other)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = _operands(context, builder, args[1:], (chosen, other), lanes)
        return builder.select(args[0], *sides)

    return lanes(mask, chosen, other), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, fused. The operators never fuse, so that distances equal torch's to the bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, args, (a, b, c), lanes)
        return _call(builder, "fmuladd", operands[0].type, operands)

    lanes = _first_lanes(a, b, c)
    return lanes(a, b, c), emit


@intrinsic
def split_power_of_two(_: Any, x: Any) -> Any:
    """2ⁿ and x − n, for the integer n nearest to each float32 x between −126 and 127."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, integers = args[0].type, ir.VectorType(cgutils.int32_t, x.width)
        nearest = _call(builder, "rint", floats, [args[0]])
        biased = builder.add(builder.fptosi(nearest, integers), integers([127] * x.width))
        power = builder.bitcast(builder.shl(biased, integers([23] * x.width)), floats)
        parts = [power, builder.fsub(args[0], nearest)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(x, 2)(x), emit


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "sqrt", args[0].type, list(args))

    return x(x), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer whose lowest bit is lane 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lowest_bit(_: Any, flags: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(flags), emit


def _reduction(for_floats: str, for_integers: str) -> Callable[[Vector], Any]:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        name = for_floats if isinstance(vector.dtype, types.Float) else for_integers

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = _call(builder, f"vector.reduce.{name}", args[0].type.element, list(args))
            if name == for_floats:
                result.fastmath.add("nnan")
            return result

        return vector.dtype(vector), emit

    return reduce


largest, smallest = _reduction("fmax", "smax"), _reduction("fmin", "smin")


def _define(python_operator: Callable[..., Any], for_floats: str, for_integers: str) -> None:
    compares = not for_floats.isidentifier()

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        lanes = _first_lanes(a, b)
        floats = isinstance(lanes.dtype, types.Float)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = _operands(context, builder, args, (a, b), lanes)
            if compares:
                compare = builder.fcmp_ordered if floats else builder.icmp_signed
                return compare(for_floats, *operands)
            return getattr(builder, for_floats if floats else for_integers)(*operands)

        return (Lanes(types.boolean, lanes.width) if compares else lanes)(a, b), emit

    @overload(python_operator)
    def _(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Lanes) or isinstance(b, Lanes) else None


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "sdiv")
_define(operator.and_, "and_", "and_")
_define(operator.or_, "or_", "or_")
_define(operator.lt, "<", "<")
_define(operator.le, "<=", "<=")
_define(operator.gt, ">", ">")
_define(operator.eq, "==", "==")


@helper
def maximum(a: Vector, b: Vector) -> Vector:
    return where(a > b, a, b)


@helper
def exp2(x: Vector) -> Vector:
    """2ˣ to float32's precision, but never under 2⁻⁶⁰, which keeps clear of slow denormals."""
    power, rest = split_power_of_two(where(x < -60, -60, x))
    # A minimax polynomial for 2^rest on [−½, ½].
    series = multiply_add(rest, 1.535336188e-4, 1.339887440e-3)
    series = multiply_add(series, rest, 9.618437357e-3)
    series = multiply_add(series, rest, 5.550332471e-2)
    series = multiply_add(series, rest, 2.402264791e-1)
    series = multiply_add(series, rest, 6.931472028e-1)
    return multiply_add(series, rest, 1) * power
