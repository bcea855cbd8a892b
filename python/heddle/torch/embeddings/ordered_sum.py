"""Sums of segments whose order of additions depends on nothing but the segment's own length.

`reduce_segments` cuts a long segment at fixed positions of the whole tensor, in a way that also
depends on the size of the call. Both change with a table's neighbours, and so with the number of
ranks. Here the chunks count from the segment's own start. A chunk of 32 holds exactly one position
that is a multiple of 32, which gives it a place of its own without a scan.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import heddle as hd

CHUNK = 32  # terms in a chunk, and chunks in a run
_RUN = CHUNK * CHUNK
_LONGEST_UNCUT = 2 * CHUNK

Term = Callable[[hd.Expr, hd.Expr], hd.Expr]


class Segments(Protocol):
    size: Any

    def begin(self, segment: hd.Expr) -> hd.Expr: ...
    def length(self, segment: hd.Expr) -> hd.Expr: ...


def _count_of(positions: hd.Expr, span: int) -> hd.Expr:
    """Of the multiples of `span` below `positions`."""
    return (positions + (span - 1)) // span


def _added(start: hd.Expr, term: Term, first: hd.Expr, count: hd.Expr, j: hd.Expr) -> hd.Expr:
    return hd.fold(count, start, lambda so_far, k: so_far + term(first + k, j))


def ordered_sum(
    name: str,
    segments: Segments,
    owner: Callable[[hd.Expr], hd.Expr],
    domain: tuple[hd.Expr, int],
    term: Term,
) -> hd.Tensor:
    """Element (s, j) is the fp32 sum of term(p, j) over the positions p of segment s.

    `domain` is that of (p, j). `owner` gives a position's segment, or -1, which it may also give
    if that has no more than two chunks.
    """
    (positions, width), zero = domain, hd.cast(hd.f32, 0)

    def long_owner(place: hd.Expr) -> hd.Expr:
        found = owner(place * CHUNK)
        exists = (found >= 0) & (found < segments.size)
        length = hd.if_then_else(exists, segments.length(found), 0)
        return hd.where(length > _LONGEST_UNCUT, found, -1)

    owners = hd.materialize((_count_of(positions, CHUNK),), long_owner, name=f"{name}_owners")

    def sums_of(span: int, part: Term) -> Term:
        def entry(place: hd.Expr, j: hd.Expr) -> hd.Placed:
            found = owners.read_or(place * (span // CHUNK), -1)
            begin, length = (
                hd.if_then_else(found >= 0, field(found), 0)
                for field in (segments.begin, segments.length)
            )
            first = place * span - (place * span - begin) % span
            is_whole = (found >= 0) & (begin + length - first >= span)
            count = hd.where(is_whole, hd.cast(hd.i32, CHUNK), 0)
            total = _added(zero, part, _count_of(first, span // CHUNK), count, j)
            return hd.Placed((place, j), total, is_whole)

        shape = _count_of(positions, span), width
        sums = hd.place(shape, shape, entry, name=f"{name}_of_{span}")
        return lambda place, j: sums.read_or((place, j), 0)

    chunk = sums_of(CHUNK, term)
    run = sums_of(_RUN, chunk)

    def element(segment: hd.Expr, j: hd.Expr) -> hd.Expr:
        begin, length = segments.begin(segment), segments.length(segment)
        chunks = hd.where(length > _LONGEST_UNCUT, length // CHUNK, 0)
        runs, first_chunk = chunks // CHUNK, _count_of(begin, CHUNK)
        total = _added(zero, run, _count_of(begin, _RUN), runs, j)
        total = _added(total, chunk, first_chunk + runs * CHUNK, chunks % CHUNK, j)
        return _added(total, term, begin + chunks * CHUNK, length - chunks * CHUNK, j)

    return hd.compute((segments.size, width), element, name=name)
