"""What a Tensor and an Expr have in common: operators and math functions, as in PyTorch."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from ..dtypes import DType, bf16, boolean, f16, f32, f64, i32, i64
from .binding import compiler, refusal

Self = TypeVar("Self", bound="Elementwise")


def are_elements(*operands: Any) -> bool:
    """Whether an operation on these gives an Expr. A tensor of rank 0 may stand for its element."""
    own = [each for each in operands if isinstance(each, Elementwise)]
    ranks = [each.ndim for each in own if each._is_tensor]
    return not ranks or (max(ranks) == 0 and any(each._is_element for each in own))


def as_operand(value: Any) -> Any:
    is_number = isinstance(value, Elementwise) and not (value._is_tensor or value._is_element)
    return compiler.as_operand(value) if is_number else value


def combine(name: str, a: Any, b: Any) -> Any:
    if are_elements(a, b):
        return compiler.operate(name, a, b)
    return compiler.combined(name, as_operand(a), as_operand(b))


def apply(name: str, x: Any) -> Any:
    return compiler.apply(name, x) if are_elements(x) else compiler.mapped(name, x)


def _binary(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: combine(name, self, other)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: combine(name, other, self)


def _equality(name: str) -> Callable[[Any, Any], Any]:
    def compare(self: Any, other: Any) -> Any:
        is_value = isinstance(other, Elementwise | numbers.Real)
        return combine(name, self, other) if is_value else NotImplemented

    return compare


def _unary(name: str) -> Callable[[Self], Self]:
    return lambda self: apply(name, self)


def _cast(dtype: DType) -> Callable[[Self], Self]:
    return lambda self: self.to(dtype)


def _rounded_once(function: Callable[..., Any], *operands: Any) -> Any:
    """As one of PyTorch's kernels does, it computes a narrow float in f32."""
    plain = function(*operands)
    if not plain.dtype.is_floating_point or plain.dtype.itemsize >= 4:
        return plain
    wide = (x.to(f32) if isinstance(x, Elementwise) else x for x in operands)
    return function(*wide).to(plain.dtype)


class Elementwise:
    _handle: object
    _is_tensor = False
    _is_element = False
    ndim: int = 0
    __array_ufunc__ = None  # so that a NumPy number on the left leaves the operator to us

    def to(self: Self, dtype: object) -> Self:
        raise NotImplementedError

    def __hash__(self) -> int:
        return id(self)

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _binary("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __rand__ = _binary("bit_and"), _reflected("bit_and")
    __or__, __ror__ = _binary("bit_or"), _reflected("bit_or")
    __xor__, __rxor__ = _binary("bit_xor"), _reflected("bit_xor")
    __lshift__, __rlshift__ = _binary("shift_left"), _reflected("shift_left")
    __rshift__, __rrshift__ = _binary("shift_right"), _reflected("shift_right")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __eq__, __ne__ = _equality("eq"), _equality("ne")
    __neg__, __invert__, __abs__ = _unary("negate"), _unary("invert"), _unary("abs")

    pow, fmod, atan2 = _binary("pow"), _binary("fmod"), _binary("atan2")
    minimum, maximum, copysign = _binary("minimum"), _binary("maximum"), _binary("copysign")
    eq, ne, lt, le, gt, ge = map(_binary, ("eq", "ne", "lt", "le", "gt", "ge"))
    mul, div, neg = _binary("mul"), _binary("div"), _unary("negate")

    abs, floor, ceil = _unary("abs"), _unary("floor"), _unary("ceil")
    trunc, round = _unary("trunc"), _unary("round")
    isnan, isinf = _unary("isnan"), _unary("isinf")
    sqrt, rsqrt, erf, erfc = _unary("sqrt"), _unary("rsqrt"), _unary("erf"), _unary("erfc")
    exp, exp2, expm1 = _unary("exp"), _unary("exp2"), _unary("expm1")
    log, log2, log1p = _unary("log"), _unary("log2"), _unary("log1p")
    sin, cos, tan = _unary("sin"), _unary("cos"), _unary("tan")
    asin, acos, atan = _unary("asin"), _unary("acos"), _unary("atan")
    sinh, cosh, tanh = _unary("sinh"), _unary("cosh"), _unary("tanh")
    asinh, acosh, atanh = _unary("asinh"), _unary("acosh"), _unary("atanh")
    sigmoid, softplus = _unary("sigmoid"), _unary("softplus")

    def add(self, other: Any, *, alpha: Any = None) -> Any:
        if alpha is None:
            return self + other
        return _rounded_once(lambda a, b: a + b * alpha, self, other)

    def sub(self, other: Any, *, alpha: Any = None) -> Any:
        return self - other if alpha is None else self.add(other, alpha=-alpha)

    def addcmul(self, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
        return _rounded_once(lambda x, a, b: x + value * a * b, self, tensor1, tensor2)

    def addcdiv(self, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
        return _rounded_once(lambda x, a, b: x + value * a / b, self, tensor1, tensor2)

    def lerp(self, end: Any, weight: Any) -> Any:
        def from_nearer_end(a: Any, b: Any, w: Any) -> Any:
            return where(abs(w) < 0.5, a + w * (b - a), b - (b - a) * (1 - w))

        return _rounded_once(from_nearer_end, self, end, weight)

    def sign(self: Self) -> Self:
        # The floor adds nothing, but gives the result a gradient, of 0.
        return where(self > 0, 1, where(self < 0, -1, where(self.eq(0), self.floor(), 0)))

    def gelu(self: Self, *, approximate: str = "none") -> Self:
        def by_tanh(x: Any) -> Any:
            return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).tanh())

        if approximate not in ("none", "tanh"):
            raise refusal(f"approximate must be 'none' or 'tanh', not {approximate!r}")
        return apply("gelu", self) if approximate == "none" else _rounded_once(by_tanh, self)

    def silu(self: Self) -> Self:
        return (compiler.silu_of_tensor if self._is_tensor else compiler.silu)(self)

    def square(self: Self) -> Self:
        return self * self

    def reciprocal(self: Self) -> Self:
        return 1 / self

    def relu(self: Self) -> Self:
        return where(self <= 0, 0, self)

    def clamp(self: Self, min: Any = None, max: Any = None) -> Self:
        if min is None and max is None:
            raise refusal("clamp needs a min or a max")
        if min is None or max is None:
            # Unlike with `maximum`, all of the gradient at the bound goes to the value.
            beyond, bound = (self > max, max) if min is None else (self < min, min)
            return where(beyond | (bound != bound), bound, self)
        if are_elements(self, min, max):
            return compiler.clamp(self, min, max)
        return compiler.clamped(self, as_operand(min), as_operand(max))

    def clamp_min(self: Self, min: Any) -> Self:
        return self.clamp(min=min)

    def clamp_max(self: Self, max: Any) -> Self:
        return self.clamp(max=max)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        from .torch_functions import call

        return call(function, args, kwargs or {})

    # Last, since they hide Python's types in the body of this class.
    bfloat16, half, float, double = _cast(bf16), _cast(f16), _cast(f32), _cast(f64)
    int, long, bool = _cast(i32), _cast(i64), _cast(boolean)


def where(condition: Any, a: Any, b: Any) -> Any:
    """Both sides are evaluated. What is not chosen adds nothing to a gradient."""
    if are_elements(condition, a, b):
        return compiler.select(condition, a, b)
    if are_elements(condition):
        condition = compiler.full((), condition, boolean, ())
    return compiler.where(condition, as_operand(a), as_operand(b))
