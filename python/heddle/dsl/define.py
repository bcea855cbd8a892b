"""Tensors that are defined an element at a time: maps, reductions and scans.

A function of coordinates takes one Expr for each axis. It is called once, at the definition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from ..dtypes import dtype_of
from .binding import as_tuple, compiler, named, unpacked
from .expr import Expr, Shape, Value
from .tensor import Tensor


class Requirement(NamedTuple):
    """A condition on sizes. Each {} in the message stands for the next of `details`."""

    condition: Value
    message: str
    details: Sequence[Value] = ()


def placeholder(name: str, shape: Shape, dtype: object, layout: Sequence[int] = ()) -> Tensor:
    """An input. It runs fastest when dense in `layout`, but accepts any strides."""
    return compiler.placeholder(name, as_tuple(shape), dtype_of(dtype), layout)


def compute(
    shape: Shape,
    element: Callable[..., Value],
    *,
    name: str | None = None,
    layout: Sequence[int] = (),
    requirements: Sequence[Requirement] = (),
) -> Tensor:
    return named(name, "map", compiler.compute, as_tuple(shape), element, layout, requirements)


def materialize(shape: Shape, element: Callable[..., Value], *, name: str | None = None) -> Tensor:
    """Like `compute`, but with a kernel of its own unless a schedule says otherwise."""
    return named(name, "map", compiler.materialize, as_tuple(shape), element)


def giving_tuples(function: Callable[..., Any]) -> Callable[..., tuple[Any, ...]]:
    return lambda *arguments: as_tuple(function(*arguments))


def of_tuples(function: Callable[..., Any] | None) -> Callable[..., tuple[Any, ...]] | None:
    """The compiler deals in tuples, and a user's function in single values where it can."""
    if function is None:
        return None
    return lambda *given: as_tuple(
        function(*(unpacked(each) if isinstance(each, tuple) else each for each in given))
    )


class Reducer:
    """A way to combine terms. Its state is one value or a tuple, and so are its terms and results.

    `combine(earlier, later)` must be associative, and `identity` is the state of no terms. Without
    `enter(term, position)` a term is its own state, and without `result(state)` so is the result.
    """

    sum: ClassVar[Reducer]
    prod: ClassVar[Reducer]
    max: ClassVar[Reducer]
    min: ClassVar[Reducer]
    argmax: ClassVar[Reducer]
    max_and_position: ClassVar[Reducer]
    mean_and_variance: ClassVar[Reducer]

    def __init__(
        self,
        identity: Any,
        combine: Callable[[Any, Any], Any],
        *,
        enter: Callable[[Any, Expr], Any] | None = None,
        result: Callable[[Any], Any] | None = None,
        is_commutative: bool = True,
    ) -> None:
        def typed(types: tuple[str, ...]) -> list[Expr]:
            values = as_tuple(identity)
            return [*map(compiler.cast, types, values), *values[len(types) :]]

        self._handle = compiler.reducer(
            of_tuples(enter), typed, of_tuples(combine), of_tuples(result), is_commutative
        )


for _name, _handle in compiler.reducers().items():
    setattr(Reducer, _name, Reducer.__new__(Reducer))
    getattr(Reducer, _name)._handle = _handle


def reduce(
    shape: Shape,
    over: Shape,
    reducer: Reducer,
    term: Callable[..., Any],
    *,
    name: str | None = None,
    layout: Sequence[int] = (),
) -> Any:
    """Each element combines `term` over the axes `over`, whose coordinates follow its own."""
    given = as_tuple(shape), as_tuple(over), reducer, giving_tuples(term), layout
    return named(name, "reduce", compiler.reduce, *given)


def reduce_axis(
    terms: Tensor | Sequence[Tensor], dim: int, reducer: Reducer, *, name: str | None = None
) -> Any:
    """Reduces one axis away."""
    return named(name, "reduce", compiler.reduce_axis, as_tuple(terms), dim, reducer)


def scan(
    terms: Tensor | Sequence[Tensor],
    dim: int | None,
    reducer: Reducer,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    firsts: Tensor | None = None,
    name: str | None = None,
) -> Any:
    """The running result along an axis, or for None through all the elements in row-major order.

    It starts again wherever the bool `firsts` holds.
    """
    how = reducer, exclusive, reverse, firsts
    if dim is None:
        return named(name, "scan_all", compiler.scan_all, terms, *how)
    return named(name, "scan", compiler.scan, as_tuple(terms), dim, *how)


def scan_total(scanned: Tensor, *, name: str | None = None) -> Tensor:
    """The result over all the terms of a scan, without its scanned axes."""
    return named(name, "scan_total", compiler.scan_total, scanned)
