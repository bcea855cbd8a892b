"""Storing and combining computed values at computed coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from .binding import as_tuple, compiler, named, refusal
from .define import Reducer, of_tuples
from .expr import Shape, Value
from .segments import Grouping
from .tensor import Sum, Tensor

OutOfRange = Literal["dropped", "reported"]


class Placed(NamedTuple):
    """An entry: a value and its coordinates. Where its condition is false, neither is read."""

    at: Any
    value: Any
    where: Value = True


Entry = Callable[..., Placed]


def _checked(placed: Any) -> Placed:
    if not isinstance(placed, Placed):
        raise refusal(f"an entry must be a Placed, but is a {type(placed).__name__}")
    return placed._replace(at=as_tuple(placed.at))


def _of_one_value(entry: Entry) -> Entry:
    return lambda *point: _checked(entry(*point))


def place(
    shape: Shape,
    domain: Shape,
    entry: Entry,
    *,
    fill: Value | None = None,
    outside: OutOfRange = "dropped",
    name: str | None = None,
) -> Tensor:
    """Stores an entry for each point of `domain`. No two may name one element."""
    given = as_tuple(shape), as_tuple(domain), _of_one_value(entry), fill, outside
    return named(name, "place", compiler.place, *given)


def place_into(
    bases: Tensor | Sequence[Tensor],
    domain: Shape,
    entry: Callable[..., Placed | Sequence[Placed]],
    *,
    outside: OutOfRange = "dropped",
    name: str | None = None,
) -> Any:
    """Like `place`, into a copy of a tensor, or of several with an entry for each."""

    def entries(*point: Value) -> list[Placed]:
        given = entry(*point)
        return [_checked(each) for each in ([given] if isinstance(given, Placed) else given)]

    given = as_tuple(bases), as_tuple(domain), entries, outside
    return named(name, "place", compiler.place_into, *given)


def accumulate(
    x: Tensor,
    domain: Shape,
    entry: Entry,
    *,
    count: Value | None = None,
    grouping: Grouping | None = None,
    sum: Sum = "deterministic",
    name: str | None = None,
) -> Tensor:
    """`x`, with the value of each point's entry added. Coordinates may repeat."""
    given = x, as_tuple(domain), _of_one_value(entry), count, grouping, sum
    return named(name, "accumulate", compiler.accumulate, *given)


def combine_into(
    tensors: Tensor | Sequence[Tensor],
    domain: Shape,
    entry: Entry,
    reducer: Reducer,
    finish: Callable[[Any, Any, Value], Any],
    *,
    count: Value | None = None,
    grouping: Grouping | None = None,
    name: str | None = None,
) -> Any:
    """Each element becomes finish(old, result, entries) of the entries that name it."""

    def of_several_values(*point: Value) -> Placed:
        placed = _checked(entry(*point))
        return placed._replace(value=as_tuple(placed.value))

    entries = as_tuple(domain), of_several_values, count, grouping
    given = as_tuple(tensors), *entries, reducer, of_tuples(finish)
    return named(name, "combine", compiler.combine_into, *given)


def group_entries(
    shape: Shape, domain: Shape, entry: Entry, *, count: Value | None = None, name: str = "group"
) -> Grouping:
    """The grouping of entries by their place in a tensor of this shape."""
    given = as_tuple(shape), as_tuple(domain), _of_one_value(entry), count
    return compiler.group_entries(name, *given)
