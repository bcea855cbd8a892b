"""Pooling and updating one tensor of rows, in which several tables may lie one after another.

Nothing that a row or a bag gets here depends on where it lies, or on what else is in the call. So a
row's random numbers come from its key: a hash of its table's seed, plus its number in that table.
A table starts at a whole block of rows, and `key_shifts` holds what turns the rows of each block
into their keys. Its last element serves all later blocks.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import heddle as hd

from .optimizers import rule_of
from .ordered_sum import CHUNK, ordered_sum

BLOCK_ROWS = 64


def first_key(seed: int) -> int:
    """Multiples of the golden ratio lie far apart, so near seeds share no key."""
    return seed * 0x9E3779B97F4A7C15 % 2**64 >> 2


def _key_of(key_shifts: hd.Tensor, row: hd.Expr) -> hd.Expr:
    return key_shifts.read_or((row // BLOCK_ROWS).minimum(key_shifts.shape[0] - 1), 0) + row


class Pooling(NamedTuple):
    mode: str = "sum"
    include_last_offset: bool = True
    padding_idx: int | None = None  # not negative
    is_checked: bool = True  # or else no fault is reported, and a bad index is left out


# The exchange has checked the batch. A fault that an operator reported would raise on one rank.
_OF_SHARDS = Pooling(is_checked=False)


class _Bags:
    def __init__(
        self,
        table: hd.Tensor,
        index: hd.Tensor,
        offsets: hd.Tensor,
        weights: hd.Tensor | None,
        pooling: Pooling,
        side_by_side: Any = None,
    ) -> None:
        """With `side_by_side` tables, the bags go table by table, but their gradients by sample."""
        self._side_by_side = side_by_side
        # As a constant, the width alone decides the order of a sum along a row.
        self.rows, self.width, self.entries = table.shape[0], int(table.shape[1]), index.shape[0]
        self.size, self._starts = offsets.shape[0] - 1, offsets
        if pooling.is_checked:
            self._segments = hd.segments_of(
                offsets, self.entries, includes_last=pooling.include_last_offset, name="bags"
            )
            self.size, self._starts = self._segments.size, self._segments.starts
        self._table, self._index, self.weights, self._pooling = table, index, weights, pooling

    def begin(self, bag: hd.Expr | int) -> hd.Expr:
        return self._starts.read_or(bag, 0)

    def length(self, bag: hd.Expr) -> hd.Expr:
        return (self.begin(bag + 1) - self.begin(bag)).maximum(0)

    def owner(self, entry: hd.Expr) -> hd.Expr:
        """It is -1 before the first bag, and `size` after the last."""
        guess = (entry.to(hd.i64) * self.size // hd.maximum(self.entries, 1)).to(hd.i32) + 1
        return hd.partition_point(self.size + 1, lambda b: self.begin(b) <= entry, guess) - 1

    def gradient_row(self, entry: hd.Expr) -> hd.Expr:
        bag = self.owner(entry)
        if self._side_by_side is None:
            return bag
        tables = hd.cast(hd.i32, self._side_by_side)
        samples = hd.maximum(self.size // tables, 1)
        return (bag % samples * tables + bag // samples).to(hd.i32)

    def is_in_a_bag(self, entry: hd.Expr) -> hd.Expr:
        return (entry >= self.begin(0)) & (entry < self.begin(self.size))

    def row(self, entry: hd.Expr) -> hd.Expr:
        return self._index.read_or(entry, 0)

    def _is_padding(self, entry: hd.Expr) -> hd.Expr:
        padding = self._pooling.padding_idx
        return hd.cast(hd.boolean, False) if padding is None else self.row(entry) == padding

    def counts(self, entry: hd.Expr) -> hd.Expr:
        if not self._pooling.is_checked:
            return ~self._is_padding(entry)
        is_inside = hd.check_index("EmbeddingBag: input", self.row(entry), entry, self.rows)
        return is_inside & ~self._is_padding(entry)

    def looked_up(self, entry: hd.Expr, j: hd.Expr) -> hd.Expr:
        value = self._table.read_or((self.row(entry).to(hd.i32), j), 0)
        return hd.if_then_else(self.counts(entry), value, hd.cast(value.dtype, 0)).to(hd.f32)

    def weighted(self, entry: hd.Expr, value: hd.Expr) -> hd.Expr:
        weights = self.weights
        return value if weights is None else value * weights.read_or(entry, 0).to(hd.f32)

    def averaged(self, rows: hd.Tensor) -> hd.Tensor:
        """A tensor with a row for each bag, in fp32, and for means over the size of each."""
        if self._pooling.mode == "sum":
            return rows.to(hd.f32)
        if self._pooling.padding_idx is None:
            sizes = hd.compute((self.size,), self.length)
        else:
            sizes = hd.reduce_segments(
                self._segments, (), hd.Reducer.sum, lambda e: ~self._is_padding(e), name="sizes"
            )
        divisors = hd.materialize(sizes.shape, lambda b: sizes[b].maximum(1).to(hd.f32))
        return hd.compute((self.size, self.width), lambda b, j: rows[b, j] / divisors[b])


@hd.operator
def pool(
    table: hd.Tensor,
    index: hd.Tensor,
    offsets: hd.Tensor,
    weights: hd.Tensor | None,
    is_rounded: bool,
    *pooling: Any,
) -> hd.Tensor:
    bags = _Bags(table, index, offsets, weights, Pooling(*pooling))

    def term(entry: hd.Expr, j: hd.Expr) -> hd.Expr:
        return bags.weighted(entry, bags.looked_up(entry, j))

    sums = ordered_sum("pooled", bags, bags.owner, (bags.entries, bags.width), term)
    return bags.averaged(sums).to(table.dtype if is_rounded else hd.f32)


@hd.operator
def weights_gradient(
    table: hd.Tensor, index: hd.Tensor, offsets: hd.Tensor, grad: hd.Tensor, *pooling: Any
) -> hd.Tensor:
    bags = _Bags(table, index, offsets, None, Pooling(*pooling))
    owners = hd.materialize((bags.entries,), bags.owner, name="bag_of")

    def term(entry: hd.Expr, j: hd.Expr) -> hd.Expr:
        product = bags.looked_up(entry, j) * grad.read_or((owners[entry], j), 0).to(hd.f32)
        return hd.if_then_else(bags.is_in_a_bag(entry), product, hd.cast(hd.f32, 0))

    return hd.reduce((bags.entries,), (bags.width,), hd.Reducer.sum, term)


def _by_row(bags: _Bags) -> hd.Grouping:
    """The entries of each distinct row."""

    def keyed(entry: hd.Expr) -> hd.Keyed:
        no = hd.cast(hd.boolean, False)
        counts = hd.if_then_else(bags.is_in_a_bag(entry), bags.counts(entry), no)
        # Without weights, all that is needed of an entry after the sort is where its gradient is.
        carried = bags.gradient_row(entry) if bags.weights is None else None
        return hd.Keyed(bags.row(entry), counts, carried)

    return hd.group_keyed(bags.entries, bags.rows, keyed, name="by_row")


def _row_gradients(bags: _Bags, grouping: hd.Grouping, grad: hd.Tensor) -> hd.Tensor:
    shares, is_weighted = bags.averaged(grad), bags.weights is not None
    groups, keys = grouping.segments(), grouping.keys
    bag_of = hd.materialize((bags.entries,), bags.gradient_row, name="bag_of")

    def term(position: hd.Expr, j: hd.Expr) -> hd.Expr:
        carried = grouping.order.read_or(position, 0)
        bag = bag_of.read_or(carried, 0) if is_weighted else carried
        return bags.weighted(carried, shares.read_or((bag, j), 0))

    def owner(position: hd.Expr) -> hd.Expr:
        # The search is dear, and a long group goes on for a chunk on one side of each entry.
        before, own, after = (keys.read_or(position + k, -1) for k in (-CHUNK, 0, CHUNK))
        may_be_long = (own >= 0) & ((own == before) | (own == after))
        return hd.rarely(may_be_long, groups.owner(position), -1)

    return ordered_sum("gradient", groups, owner, (bags.entries, bags.width), term)


def _update(
    bags: _Bags,
    grouping: hd.Grouping,
    grad: hd.Tensor,
    key_shifts: hd.Tensor,
    step: hd.Tensor,
    numbers: hd.Tensor,
    rule: str,
    is_stochastic: bool,
    state: tuple[hd.Tensor, ...],
) -> None:
    """As `update_rows`, but with `ordered_sum`, and with random bits from the rows' keys."""
    gradient = _row_gradients(bags, grouping, grad)
    groups, iteration = grouping.segments(), step[()] + 1
    rows = hd.compute((groups.size,), grouping.key, name="row")

    def row_of(g: hd.Expr) -> hd.Expr:
        return rows[g].clamp(0, bags.rows - 1)

    def rounded(which: int, values: hd.Tensor, g: hd.Expr, *j: hd.Expr) -> hd.Expr:
        value, dtype = values[(g, *j)], state[which].dtype
        if not is_stochastic or dtype != hd.bf16:
            return value.to(dtype)
        word = hd.random_word(iteration, which, _key_of(key_shifts, rows[g]), counter=j[0])
        return hd.round_stochastically(value, word)

    def as_stored(which: int, values: hd.Tensor) -> hd.Tensor:
        return hd.compute(values.shape, functools.partial(rounded, which, values)).to(hd.f32)

    def old_rows(x: hd.Tensor) -> hd.Tensor:
        # All of a row's threads need its one value, so it is read before any of them stores.
        define = hd.materialize if x.ndim == 1 else hd.compute
        return define(gradient.shape[: x.ndim], lambda g, *j: x[(row_of(g), *j)].to(hd.f32))

    old = tuple(map(old_rows, state))
    new = rule_of(rule, numbers, iteration)(hd.Rows(gradient, old, as_stored))

    def entry(which: int, g: hd.Expr, j: hd.Expr) -> hd.Placed:
        (values, when), columns = new[which], (j,) if state[which].ndim == 2 else ()
        is_stored = groups.length(g) > 0
        if when is not None:
            is_stored &= when[g]
        if not columns:
            is_stored &= j == 0
        return hd.Placed((row_of(g), *columns), rounded(which, values, g, *columns), is_stored)

    def entries(g: hd.Expr, j: hd.Expr) -> list[hd.Placed]:
        return [entry(which, g, j) for which in range(len(state))]

    results = hd.place_into(state, gradient.shape, entries, name="update")
    for x, result in zip(state, results, strict=True):
        x.copy_(result)


@hd.operator
def update(
    index: hd.Tensor,
    offsets: hd.Tensor,
    weights: hd.Tensor | None,
    grad: hd.Tensor,
    key_shifts: hd.Tensor,
    step: hd.Tensor,
    numbers: hd.Tensor,
    rule: str,
    is_stochastic: bool,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
    is_checked: bool,
    *state: hd.Tensor,
) -> None:
    pooling = Pooling(mode, include_last_offset, padding_idx, is_checked)
    bags = _Bags(state[0], index, offsets, weights, pooling)
    _update(bags, _by_row(bags), grad, key_shifts, step, numbers, rule, is_stochastic, state)


@hd.operator
def pool_shards(
    table: hd.Tensor,
    index: hd.Tensor,
    offsets: hd.Tensor,
    weights: hd.Tensor | None,
    side_by_side: int | None,
    is_rounded: bool,
    trains: bool,
) -> tuple[hd.Tensor, ...]:
    """The pooled rows and, if it trains, the grouping that `update_shards` takes.

    The sort needs no gradient, and here it keeps the GPU busy while the host, which has just waited
    for it, gets to the backward pass. With `side_by_side` tables there is a row for each sample.
    """
    bags = _Bags(table, index, offsets, weights, _OF_SHARDS, side_by_side)
    pooled = pool(table, index, offsets, weights, is_rounded, *_OF_SHARDS)
    if side_by_side is not None:
        # Pooled in the order of the samples, a table's popular rows would not stay in the cache.
        by_table = hd.materialize(pooled.shape, lambda b, j: pooled[b, j], name="by_table")
        samples, width = bags.size // side_by_side, bags.width
        pooled = hd.compute(
            (samples, side_by_side * width),
            lambda s, j: by_table.read_or((j // width * samples + s, j % width), 0),
            name="by_sample",
        )
    return (pooled, *_by_row(bags).tensors()) if trains else (pooled,)


@hd.operator
def update_shards(
    index: hd.Tensor,
    offsets: hd.Tensor,
    weights: hd.Tensor | None,
    keys: hd.Tensor,
    order: hd.Tensor,
    starts: hd.Tensor,
    count: hd.Tensor,
    side_by_side: int | None,
    grad: hd.Tensor,
    key_shifts: hd.Tensor,
    step: hd.Tensor,
    numbers: hd.Tensor,
    rule: str,
    is_stochastic: bool,
    *state: hd.Tensor,
) -> None:
    bags = _Bags(state[0], index, offsets, weights, _OF_SHARDS, side_by_side)
    grouping = hd.Grouping(bags.rows, keys, order, starts, count)
    _update(bags, grouping, grad, key_shifts, step, numbers, rule, is_stochastic, state)


@hd.operator
def fill_uniformly(table: hd.Tensor, key_shifts: hd.Tensor, bounds: hd.Tensor) -> None:
    """Between the bound of each block of rows and its negative."""

    def element(row: hd.Expr, j: hd.Expr) -> hd.Expr:
        uniform = hd.random_uniform(_key_of(key_shifts, row), j)
        return (uniform * 2 - 1) * bounds.read_or(row // BLOCK_ROWS, 0)

    table.copy_(hd.compute(table.shape, element))
