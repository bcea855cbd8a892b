"""Ragged data: runs of positions that offsets mark off, or that a sort by key brings together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .binding import as_tuple, compiler, known_to_compiler, named
from .define import Reducer, giving_tuples
from .expr import Expr, Shape, Value
from .tensor import Tensor


class Segments:
    """Segment s holds the positions from starts[s] up to starts[s + 1]. There are `size`."""

    size: Any
    starts: Tensor

    def __init__(self, handle: object) -> None:
        self._handle = handle
        self.size, self.starts = compiler.segment_fields(handle)

    def exists(self, segment: Value) -> Expr:
        return compiler.segment_exists(self, segment)

    def begin(self, segment: Value) -> Expr:
        return compiler.segment_begin(self, segment)

    def length(self, segment: Value) -> Expr:
        return compiler.segment_length(self, segment)

    def owner(self, position: Value) -> Expr:
        """The segment that holds a position: -1 before the first, and `size` after the last."""
        return compiler.segment_owner(self, position)

    def firsts(self) -> Tensor:
        """For each position, whether a segment starts there, or the last one has ended."""
        return compiler.segment_firsts(self)


def segments_of(
    offsets: Tensor, positions: Value, *, includes_last: bool = False, name: str = "segments"
) -> Segments:
    """An offset that runs backwards or past `positions` is a fault in the data."""
    return Segments(compiler.segments_of(name, offsets, positions, includes_last))


def reduce_segments(
    segments: Segments,
    row: Shape,
    reducer: Reducer,
    term: Callable[..., Any],
    *,
    takes: Callable[[Expr], Expr] | None = None,
    name: str | None = None,
) -> Any:
    """Element (s, *row) combines term(p, *row) over the positions p of segment s that it takes."""
    given = segments, as_tuple(row), reducer, giving_tuples(term), takes
    return named(name, "segments", compiler.reduce_segments, *given)


@known_to_compiler
class Grouping:
    """Entries, grouped by key in a stable order. To store one, return its `tensors()`."""

    def __init__(
        self, key_count: Value, keys: Tensor, order: Tensor, starts: Tensor, count: Tensor
    ) -> None:
        self.key_count = key_count
        self.keys, self.order, self.starts, self.count = keys, order, starts, count

    def tensors(self) -> tuple[Tensor, ...]:
        return self.keys, self.order, self.starts, self.count

    def segments(self) -> Segments:
        return Segments(compiler.group_segments(self))

    def offsets(self) -> Tensor:
        """For each key and one more, the first position of its entries."""
        return compiler.group_offsets(self)

    def key(self, group: Value) -> Expr:
        return compiler.group_key(self, group)

    def entry(self, position: Value) -> Expr:
        return compiler.group_entry(self, position)


class Keyed(NamedTuple):
    key: Value
    where: Value = True  # the entry is dropped unless this holds and its key is in range
    value: Value | None = None  # an i32 to carry instead of the entry's number


def group_by(index: Tensor, key_count: Value, *, name: str | None = None) -> Grouping:
    """By the elements of `index`. One that is out of range is a fault in the data."""
    grouping: Grouping = compiler.group_by_index(name or "group", index, key_count)
    if name is None:
        compiler.unnamed(grouping.tensors())
    return grouping


def group_keyed(
    entries: Value, key_count: Value, keyed: Callable[[Expr], Keyed], *, name: str = "group"
) -> Grouping:
    """By a key that is computed for each entry."""
    return compiler.group_by(name, entries, key_count, keyed)


def grouping_placeholder(name: str, entries: Value, key_count: Value) -> Grouping:
    """Placeholders for a grouping that an earlier call stored."""
    return compiler.grouping_placeholder(name, entries, key_count)
