"""Expressions: an element of a tensor, a coordinate, or a number that only a call knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..dtypes import DType, boolean, dtype_of
from .binding import as_tuple, compiler, known_to_compiler, refusal, unpacked
from .elementwise import Elementwise


@known_to_compiler
class Expr(Elementwise):
    """One value. Its operators and functions follow the same rules as those of a Tensor."""

    _is_element = True

    @property
    def dtype(self) -> DType:
        return dtype_of(compiler.type_of(self))

    def to(self, dtype: object) -> Expr:
        return compiler.cast(dtype_of(dtype), self)

    def __repr__(self) -> str:
        return compiler.text_of(self)

    def __index__(self) -> int:
        value = None if self.dtype.is_floating_point else compiler.known_value(self)
        if value is None:
            raise refusal(
                f"Python needs the value of {self!r}, which only the running kernel knows; write "
                "where(c, a, b) for `if`, & and | for `and` and `or`, and minimum for `min`"
            )
        return value

    def __bool__(self) -> bool:
        return self.__index__() != 0


@known_to_compiler
class Number(Expr):
    """It stands for a Python number, so it takes the type of the value beside it."""

    _is_element = False

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self.maximum(-self)

    def __hash__(self) -> int:
        """A set or a dict looks it up by its value."""
        return hash(self.__index__())


class Size(Number):
    """A size that each call reads off an input's shape. Equal names are the same size.

    A call that breaks a bound or the divisor is refused. A typical value affects only speed.
    """

    def __init__(
        self,
        name: str,
        *,
        least: int = 0,
        most: int = 2**31 - 1,
        multiple_of: int = 1,
        typically: int | None = None,
    ) -> None:
        self._handle = compiler.size(name, least, most, multiple_of, typically)._handle

    __hash__ = Expr.__hash__


class Scalar(Expr):
    """A number that is passed with each call: a bool, a 32- or 64-bit integer, an f32 or an f64."""

    def __init__(self, name: str, dtype: object) -> None:
        self.name = name
        self._handle = compiler.scalar(name, dtype_of(dtype))._handle


Value = Expr | int | float
Shape = tuple[Expr | int, ...] | list[Expr | int]


def cast(dtype: object, value: Value) -> Expr:
    return compiler.cast(dtype_of(dtype), value)


def saturating_cast(dtype: object, value: Value) -> Expr:
    return compiler.saturating_cast(dtype_of(dtype), value)


def reinterpret(dtype: object, value: Value) -> Expr:
    """The same bits as another type of that width."""
    return compiler.reinterpret(dtype_of(dtype), value)


def if_then_else(condition: Value, a: Value, b: Value) -> Expr:
    """Like `where`, but only the chosen side reads memory, so the other may be out of range."""
    return compiler.if_then_else(condition, a, b)


def rarely(condition: Value, a: Value, b: Value) -> Expr:
    """`if_then_else` as a real branch, which also spares the arithmetic of the other side."""
    return compiler.rarely(condition, a, b)


def likely(condition: Value) -> Expr:
    """A condition on sizes that the fast variants take for granted."""
    return compiler.likely(condition)


def fma(a: Value, b: Value, c: Value) -> Expr:
    """a * b + c, rounded once."""
    return compiler.fma(a, b, c)


def approx_exp(x: Value) -> Expr:
    """A fast e^x in f32, for results that end in 16 bits."""
    return compiler.approx_exp(x)


def random_word(*keys: Value, counter: Value | None = None) -> Expr:
    """A u32 that looks random, and depends only on these integers. A counter is a cheap key."""
    return compiler.random_word(keys, counter)


def random_uniform(seed: Value, counter: Value) -> Expr:
    """An f32 in [0, 1) that depends only on these two integers."""
    return compiler.random_uniform(seed, counter)


def fold(count: Value, start: Any, step: Callable[[Any, Expr], Any]) -> Any:
    """`start`, a value or a tuple, after `step(so_far, k)` for k = 0, 1, ... count - 1."""

    def of_tuples(so_far: tuple[Expr, ...], k: Expr) -> tuple[Any, ...]:
        return as_tuple(step(unpacked(so_far), k))

    return unpacked(compiler.fold(count, as_tuple(start), of_tuples))


def partition_point(size: Value, holds: Callable[[Expr], Expr], guess: Value | None = None) -> Expr:
    """How many positions below `size` satisfy `holds`, given that those all come first."""
    return compiler.partition_point(size, holds, guess)


def check_data(condition: Value, message: str, *details: Value) -> Expr:
    """`condition`. Where it is false, the call reports the message, with a detail for each {}."""
    return compiler.check_data(cast(boolean, condition), message, details)


def check_index(subject: str, value: Value, position: Value, size: Value) -> Expr:
    """`check_data` for an index that must lie in [0, size)."""
    return compiler.check_index(subject, value, position, size)


def unravel(position: Value, shape: Shape) -> tuple[Expr, ...]:
    """The coordinates of a row-major position."""
    return compiler.unravel(position, shape)


def row_major_position(index: Shape, shape: Shape) -> Expr:
    return compiler.row_major_position(index, shape)
