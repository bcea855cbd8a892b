"""Math functions of a Tensor, an Expr or a number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .binding import compiler
from .elementwise import Elementwise, apply, are_elements, combine


def _of_one(name: str) -> Callable[[Any], Any]:
    return lambda x: apply(name, x)


def _of_two(name: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: combine(name, a, b)


abs, floor, ceil, trunc, round = map(_of_one, ("abs", "floor", "ceil", "trunc", "round"))
isnan, isinf, sqrt, rsqrt = map(_of_one, ("isnan", "isinf", "sqrt", "rsqrt"))
exp, exp2, expm1, erf, erfc = map(_of_one, ("exp", "exp2", "expm1", "erf", "erfc"))
log, log2, log1p = map(_of_one, ("log", "log2", "log1p"))
sin, cos, tan, asin, acos, atan = map(_of_one, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_of_one, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_of_one, ("asinh", "acosh", "atanh"))
sigmoid, softplus = map(_of_one, ("sigmoid", "softplus"))
pow, fmod, atan2, copysign = map(_of_two, ("pow", "fmod", "atan2", "copysign"))
minimum, maximum = map(_of_two, ("minimum", "maximum"))
silu, gelu, relu, clamp = Elementwise.silu, Elementwise.gelu, Elementwise.relu, Elementwise.clamp


def round_stochastically(x: Any, seed: Any) -> Any:
    """An f32 as bf16, with no bias. A Tensor takes a seed, and an Expr a u32 from `random_word`."""
    if are_elements(x):
        return compiler.round_stochastically(x, seed)
    return compiler.rounded_stochastically(x, seed)
