"""Putting a rank's batch into the order in which it travels, and its results back.

layout.py says what slots, buckets and units are. None of these reports a fault in the data, since
that would raise on one rank only. Whatever a batch holds, they stay inside their tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import heddle as hd

SUMMARY_FIELDS = 4  # before its positions
_TABLE, _TABLE_ROWS, _SHIFT = range(3)  # of a slot
_FIRST_SLOT, _SLOT_DISTANCE, _SHARD_ROWS = range(3)  # of a table's buckets


class _Batch:
    def __init__(self, indices: hd.Tensor, offsets: hd.Tensor, tables: hd.Expr) -> None:
        self.indices, self.offsets, self.tables = indices, offsets, tables
        self.entries, self.samples = indices.shape[0], (offsets.shape[0] - 1) // tables

    def start(self, table: hd.Expr | int, sample: hd.Expr | int = 0) -> hd.Expr:
        offset = self.offsets.read_or(table * self.samples + sample, 0)
        return offset.clamp(0, self.entries).to(hd.i32)

    def index(self, entry: hd.Expr) -> hd.Expr:
        return self.indices.read_or(entry, 0).to(hd.i64)

    def is_bad_offset(self, at: hd.Expr) -> hd.Expr:
        own = self.offsets.read_or(at, self.entries)
        return (own < self.offsets.read_or(at - 1, 0)) | (own > self.entries)


class _Order(NamedTuple):
    starts: hd.Tensor  # the first position of each slot, and the end of the last
    entry: Callable[[hd.Expr, hd.Expr], hd.Expr]  # at a slot's position
    before: Callable[[hd.Expr, hd.Expr], hd.Expr]  # how many of a slot's entries precede a sample's


def _table_of(slots: hd.Tensor, slot: hd.Expr) -> hd.Expr:
    return slots.read_or((slot, _TABLE), 0).to(hd.i32)


def _permuted(batch: _Batch, slots: hd.Tensor) -> _Order:
    """With a slot for each table, whole tables change places and nothing is sorted."""

    def size_if_earlier(slot: hd.Expr, other: hd.Expr) -> hd.Expr:
        table = _table_of(slots, other)
        return hd.where(other < slot, batch.start(table + 1) - batch.start(table), 0)

    # Slots are few, so this is cheaper than the three launches of a scan.
    count = slots.shape[0]
    starts = hd.reduce((count + 1,), (count,), hd.Reducer.sum, size_if_earlier, name="starts")

    def entry(slot: hd.Expr, position: hd.Expr) -> hd.Expr:
        return batch.start(_table_of(slots, slot)) + (position - starts.read_or(slot, 0))

    def before(slot: hd.Expr, sample: hd.Expr) -> hd.Expr:
        table = _table_of(slots, slot)
        return batch.start(table, sample) - batch.start(table)

    return _Order(starts, entry, before)


def _bucketed(batch: _Batch, slots: hd.Tensor, buckets: hd.Tensor) -> _Order:
    """The sort is stable, so each slot's entries stay in the order of their bags."""

    def keyed(entry: hd.Expr) -> hd.Keyed:
        table = hd.partition_point(batch.tables - 1, lambda t: batch.start(t + 1) <= entry)
        first, distance, shard_rows = (
            buckets.read_or((table, k), 1) for k in (_FIRST_SLOT, _SLOT_DISTANCE, _SHARD_ROWS)
        )
        # A bad index stays in a slot of its table, where it is noticed.
        row = batch.index(entry).clamp(0, slots.read_or((first, _TABLE_ROWS), 1) - 1)
        is_in_bag = (entry >= batch.start(0)) & (entry < batch.start(batch.tables))
        return hd.Keyed(first + row // shard_rows * distance, is_in_bag)

    grouping = hd.group_keyed(batch.entries, slots.shape[0], keyed, name="by_slot")
    starts = grouping.offsets()

    def entry(_: hd.Expr, position: hd.Expr) -> hd.Expr:
        return grouping.order.read_or(position, 0)

    def before(slot: hd.Expr, sample: hd.Expr) -> hd.Expr:
        begin, end = (starts.read_or(slot + k, 0) for k in (0, 1))
        first = batch.start(_table_of(slots, slot), sample)
        return hd.partition_point(
            (end - begin).maximum(0), lambda k: entry(slot, begin + k) < first
        )

    return _Order(starts, entry, before)


@hd.operator
def route(
    indices: hd.Tensor,
    offsets: hd.Tensor,
    weights: hd.Tensor | None,
    slots: hd.Tensor,
    buckets: hd.Tensor | None,
    message_slots: hd.Tensor,
    trains: bool,
    gives_lengths: bool,
) -> tuple[hd.Tensor, ...]:
    """Gives a summary, and in the order of the slots the bags, the rows and any weights.

    The bags are offsets, or the lengths that travel in their place.
    The summary says whether there is a fault, whether the rank trains, whether it has weights, and
    how many samples. The first position of each message follows, and the end of the last.
    """
    count = slots.shape[0]
    batch = _Batch(indices, offsets, count if buckets is None else buckets.shape[0])
    order = _permuted(batch, slots) if buckets is None else _bucketed(batch, slots, buckets)

    def slot_of(position: hd.Expr) -> hd.Expr:
        return hd.partition_point(count, lambda s: order.starts.read_or(s + 1, 0) <= position)

    def row(position: hd.Expr) -> hd.Expr:
        slot = slot_of(position)
        index = batch.index(order.entry(slot, position))
        rows, shift = (slots.read_or((slot, k), 0) for k in (_TABLE_ROWS, _SHIFT))
        found = hd.where((index >= 0) & (index < rows), index + shift, -1).to(hd.i32)
        return hd.where(slot < count, found, 0)

    def start(bag: hd.Expr) -> hd.Expr:
        samples = hd.maximum(batch.samples, 1)
        slot, sample = bag // samples, bag % samples
        position = order.starts.read_or(slot, 0) + order.before(slot, sample)
        return position.clamp(0, batch.entries).to(hd.i32)

    rows = hd.materialize((batch.entries,), row, name="rows")
    if gives_lengths:
        bags = hd.compute((count * batch.samples,), lambda b: start(b + 1) - start(b), name="bags")
    else:
        bags = hd.compute((count * batch.samples + 1,), start, name="bags")

    def is_bad(at: hd.Expr) -> hd.Expr:
        return ((rows.read_or(at, 0) < 0) | batch.is_bad_offset(at)).to(hd.i32)

    checked = hd.maximum(batch.entries, offsets.shape[0])
    has_fault = hd.reduce((), (checked,), hd.Reducer.max, is_bad, name="has_fault")

    def summarized(at: hd.Expr) -> hd.Expr:
        value = order.starts.read_or(message_slots.read_or(at - SUMMARY_FIELDS, 0), 0).to(hd.i32)
        for k, field in enumerate((has_fault[()], trains, weights is not None, batch.samples)):
            value = hd.where(at == k, hd.cast(hd.i32, field), value)
        return value

    summary = hd.compute((SUMMARY_FIELDS + message_slots.shape[0],), summarized, name="summary")
    if weights is None:
        return summary, bags, rows
    moved = hd.compute(rows.shape, lambda p: weights.read_or(order.entry(slot_of(p), p), 0))
    return summary, bags, rows, moved.to(hd.f32)


@hd.operator
def offsets_of(lengths: hd.Tensor) -> hd.Tensor:
    terms = hd.compute((lengths.shape[0] + 1,), lambda bag: lengths.read_or(bag - 1, 0))
    return terms.cumsum(0).to(hd.i32)


def _place_of(
    first_units: hd.Tensor, samples: hd.Expr, bag: hd.Expr, unit: hd.Expr
) -> tuple[hd.Expr, hd.Expr]:
    return bag % samples, first_units.read_or(bag // samples, 0).to(hd.i32) + unit


@hd.operator
def put_columns(out: hd.Tensor, pooled: hd.Tensor, first_units: hd.Tensor) -> None:
    """`out` is [samples, units, unit], and `pooled` [slots * samples, a table's units, unit]."""

    def entry(bag: hd.Expr, unit: hd.Expr, j: hd.Expr) -> hd.Placed:
        place = _place_of(first_units, out.shape[0], bag, unit)
        return hd.Placed((*place, j), pooled[bag, unit, j].to(out.dtype))

    out.copy_(hd.place_into(out, pooled.shape, entry))


@hd.operator
def take_columns(grad: hd.Tensor, first_units: hd.Tensor, units: int) -> hd.Tensor:
    """The inverse of `put_columns`."""
    samples = grad.shape[0]

    def element(bag: hd.Expr, unit: hd.Expr, j: hd.Expr) -> hd.Expr:
        return grad.read_or((*_place_of(first_units, samples, bag, unit), j), 0)

    return hd.compute((first_units.shape[0] * samples, units, grad.shape[2]), element)
