"""The operators behind heddle.torch and its override.

Numbers are arguments of their own and not lists, since a warm call then costs one lookup.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .. import language as hd
from ..dsl.expr import Value
from ..dsl.library import BagMode, PadMode
from ..dsl.tensor import Reduce
from ..dtypes import f32, f64, i32, i64
from ..language import Expr, Tensor


def _row_major(y: Tensor) -> Tensor:
    return y if list(y.layout) == sorted(y.layout) else y.contiguous()


def _result(x: Tensor, y: Tensor, in_place: bool) -> Tensor:
    """PyTorch's new tensors are row-major, and a model may count on that to take a view."""
    return x.copy_(y) if in_place else _row_major(y)


def _wide(value: Expr) -> Expr:
    return value.to(f64 if value.dtype == f64 else f32)


# Pads, masks and scans


@hd.operator
def pad(x: Tensor, mode: PadMode, value: Value, keeps_layout: bool, *pads: int) -> Tensor:
    y = hd.pad(x, pads, mode, value)
    return y if keeps_layout else _row_major(y)


@hd.operator
def pad_backward(grad: Tensor, mode: PadMode, channels_last: bool, *pads: int) -> Tensor:
    y = hd.pad_backward(grad, pads, mode)
    layout = (0, *range(2, y.ndim), 1) if channels_last else tuple(range(y.ndim))
    return y if tuple(y.layout) == layout else hd.compute(y.shape, lambda *i: y[i], layout=layout)


@hd.operator
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | Value, in_place: bool) -> Tensor:
    if isinstance(value, Tensor):
        return _result(x, hd.where(mask != 0, value.to(x.dtype), x), in_place)
    return _result(x, x.masked_fill(mask, value), in_place)


@hd.operator
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor, in_place: bool) -> Tensor:
    return _result(x, x.masked_scatter(mask, source), in_place)


@hd.operator
def masked_scatter_backward(grad: Tensor, mask: Tensor, source_size: int) -> Tensor:
    return hd.masked_scatter_backward(grad, mask, source_size)[1]


@hd.operator
def true_places(mask: Tensor) -> Tensor:
    return (mask != 0).sum()


@hd.operator
def masked_select(x: Tensor, mask: Tensor, count: int) -> Tensor:
    return hd.masked_select(x, mask, count)[0]


@hd.operator
def cumsum(x: Tensor, dim: int, dtype: object, in_place: bool) -> Tensor:
    y = x.cumsum(dim) if dtype is None else x.to(dtype).cumsum(dim).to(dtype)
    return _result(x, y, in_place)


# Indices. With `by_rows`, each axis of size 1 of the index but `dim` stands for that axis of x.


def _expanded_shape(x: Tensor, dim: int, index: Tensor) -> list[Any]:
    return [index.shape[axis] if axis == dim else size for axis, size in enumerate(x.shape)]


def _varying_axes(dim: int, index: Tensor) -> list[int]:
    sizes = enumerate(index.shape)
    return [axis for axis, size in sizes if axis == dim or not isinstance(size, int) or size != 1]


def _row_entries(x: Tensor, dim: int, index: Tensor, src: Tensor) -> tuple[list[Any], Any]:
    """The index is read at a constant along a row, by which the compiler knows it for one."""
    varying = _varying_axes(dim, index)

    def entry(*i: Expr) -> hd.Placed:
        place = index[tuple(i[axis] if axis in varying else 0 for axis in range(x.ndim))]
        return hd.Placed((*i[:dim], place, *i[dim + 1 :]), src[i])

    return _expanded_shape(x, dim, index), entry


def _gathered(x: Tensor, dim: int, index: Tensor, by_rows: bool) -> Tensor:
    if not by_rows:
        return x.gather(dim, index)
    if _varying_axes(dim, index) == [dim]:
        return x.index_select(dim, index.flatten())
    return x.gather(dim, index.expand(_expanded_shape(x, dim, index)))


def _scattered(x: Tensor, dim: int, index: Tensor, src: Tensor, by_rows: bool) -> Tensor:
    if not by_rows:
        return x.scatter(dim, index, src)
    last = hd.Reducer(
        (0, -1),
        lambda a, b: (hd.where(a[1] < b[1], b[0], a[0]), hd.maximum(a[1], b[1])),
        enter=lambda term, position: (term, position),
        result=lambda state: state[0],
    )
    return hd.combine_into(x, *_row_entries(x, dim, index, src), last, lambda _, new, count: new)


def _from_start(index: Tensor, size: Any) -> Tensor:
    """An index that is too far below 0 stays as it is, for the fault to name."""
    wide = index.to(i64)
    return hd.where((wide < 0) & (wide + size >= 0), wide + size, wide)


@hd.operator
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x.index_select(dim, index)


@hd.operator
def gather(x: Tensor, dim: int, index: Tensor, by_rows: bool) -> Tensor:
    return _gathered(x, dim, index, by_rows)


@hd.operator
def subscript(x: Tensor, index: Tensor) -> Tensor:
    return _row_major(x[_from_start(index, x.shape[0])])


@hd.operator
def subscript_add_(x: Tensor, index: Tensor, values: Tensor) -> Tensor:
    places, rank = _from_start(index, x.shape[0]), index.ndim

    def entry(*i: Expr) -> hd.Placed:
        return hd.Placed((places[i[:rank]], *i[rank:]), values[i])

    return x.copy_(hd.accumulate(x, (*index.shape, *x.shape[1:]), entry))


@hd.operator
def index_add(
    x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Value, in_place: bool
) -> Tensor:
    return _result(x, x.index_add(dim, index, source, alpha=alpha), in_place)


@hd.operator
def scatter(
    x: Tensor, dim: int, index: Tensor, src: Tensor | Value, by_rows: bool, in_place: bool
) -> Tensor:
    shape = _expanded_shape(x, dim, index) if by_rows else index.shape
    source = src if isinstance(src, Tensor) else hd.full(shape, src, x.dtype)
    y = _scattered(x, dim, index, source, by_rows)
    if in_place or not x.dtype.is_floating_point:
        return _result(x, y, in_place)

    def to_each_duplicate(grad: Tensor) -> list[Tensor]:
        kept = _scattered(hd.full_like(x, 1), dim, index, hd.full(shape, 0, x.dtype), by_rows)
        taken = _gathered(grad, dim, index, by_rows)
        if repr(taken.shape) != repr(source.shape):
            own = taken.reshape(taken.shape or 1) if source.ndim else taken.reshape(())
            taken = hd.compute(source.shape, lambda *i: own.read_or(i, 0))
        return [hd.where(kept != 0, grad, 0), taken]

    return _row_major(hd.custom_gradient(y, [x, source], to_each_duplicate))


@hd.operator
def scatter_add(
    x: Tensor, dim: int, index: Tensor, src: Tensor, by_rows: bool, in_place: bool
) -> Tensor:
    if by_rows:
        return _result(x, hd.accumulate(x, *_row_entries(x, dim, index, src)), in_place)
    return _result(x, x.scatter_add(dim, index, src), in_place)


_REDUCERS = {
    "sum": hd.Reducer.sum,
    "mean": hd.Reducer.sum,
    "prod": hd.Reducer.prod,
    "amax": hd.Reducer.max,
    "amin": hd.Reducer.min,
}


def _finish(reduce: Reduce, include_self: bool, old: Expr, total: Expr, count: Any) -> Expr:
    if include_self:
        own = old.to(total.dtype)
        if reduce in ("amax", "amin"):
            return (hd.maximum if reduce == "amax" else hd.minimum)(own, total)
        total, count = own * total if reduce == "prod" else own + total, count + 1
    return total / count.to(total.dtype) if reduce == "mean" else total


@hd.operator
def scatter_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Reduce,
    include_self: bool,
    by_rows: bool,
    in_place: bool,
) -> Tensor:
    if by_rows and reduce in _REDUCERS and (x.dtype.is_floating_point or reduce != "mean"):
        finish = functools.partial(_finish, reduce, include_self)
        y = hd.combine_into(x, *_row_entries(x, dim, index, src), _REDUCERS[reduce], finish)
    else:
        whole = index.expand(src.shape) if by_rows else index
        y = x.scatter_reduce(dim, whole, src, reduce, include_self=include_self)
    return _result(x, y, in_place)


# Embeddings


def _table_gradient(
    rows: Any, index: Tensor, grad: Tensor, padding_idx: Value, is_scaled: bool
) -> Tensor:
    def summed(shape: Sequence[Any], dtype: object, term: Any) -> Tensor:
        def entry(*i: Expr) -> hd.Placed:
            row = index[i[: index.ndim]]
            return hd.Placed((row, *i[index.ndim :]), term(*i), row != padding_idx)

        return hd.accumulate(hd.zeros(shape, dtype=dtype), (*index.shape, *shape[1:]), entry)

    shape = rows, grad.shape[-1]
    if not is_scaled:
        return summed(shape, grad.dtype, lambda *i: grad[i])
    counts = summed((rows,), i32, lambda *i: hd.cast(i32, 1))
    sums = summed(shape, f64 if grad.dtype == f64 else f32, lambda *i: _wide(grad[i]))
    return (sums / hd.maximum(counts, 1).unsqueeze(1).to(sums.dtype)).to(grad.dtype)


@hd.operator
def embedding(index: Tensor, weight: Tensor, padding_idx: int, is_scaled: bool) -> Tensor:
    def gradient(grad: Tensor) -> Tensor:
        return _table_gradient(weight.shape[0], index, grad, padding_idx, is_scaled)

    return hd.custom_gradient(_row_major(weight[index]), weight, gradient)


@hd.operator
def embedding_backward(
    grad: Tensor, index: Tensor, rows: int, padding_idx: int, is_scaled: bool
) -> Tensor:
    return _table_gradient(rows, index, grad, padding_idx, is_scaled)


@hd.operator
def embedding_bag(
    index: Tensor,
    weight: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    mode: BagMode,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Tensor:
    bags = hd.Bags(index, offsets, weights, include_last_offset, padding_idx)
    return hd.embedding_bag(weight, bags, mode)


@hd.operator
def embedding_bag_for_autograd(
    index: Tensor,
    weight: Tensor,
    offsets: Tensor,
    weights: Tensor | None,
    mode: BagMode,
    include_last_offset: bool,
    padding_idx: int | None,
    counted: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Also what PyTorch keeps: each entry's bag, and the sizes of the bags and `counted` more."""
    entries = index.shape[0]
    bags = hd.segments_of(offsets, entries, includes_last=include_last_offset, name="offsets")

    def owner(entry: Expr) -> Expr:
        bag = bags.owner(entry)
        message = "embedding_bag: the offsets leave position {} of the indices in no bag"
        is_owned = hd.check_data((bag >= 0) & (bag < bags.size), message, entry)
        return hd.where(is_owned, bag, 0).to(index.dtype)

    if padding_idx is None:
        sizes = hd.compute((bags.size,), bags.length)
    else:
        sizes = hd.reduce_segments(bags, (), hd.Reducer.sum, lambda e: index[e] != padding_idx)
    return (
        embedding_bag(index, weight, offsets, weights, mode, include_last_offset, padding_idx),
        hd.compute((entries,), owner),
        hd.compute((bags.size + counted,), lambda bag: sizes.read_or(bag, 0).to(index.dtype)),
    )


@hd.operator
def embedding_bag_backward(
    grad: Tensor,
    index: Tensor,
    owners: Tensor,
    divisors: Tensor | None,
    weights: Tensor | None,
    rows: int,
    padding_idx: int,
) -> Tensor:
    def entry(e: Expr, column: Expr) -> hd.Placed:
        bag = owners[e].to(i32)
        share = _wide(grad.read_or((bag, column), 0))
        if weights is not None:
            share = share * _wide(weights[e])
        if divisors is not None:
            share = share / divisors.read_or(bag, 1).to(share.dtype)
        return hd.Placed((index[e], column), share, index[e] != padding_idx)

    width = grad.shape[1]
    return hd.accumulate(hd.zeros(rows, width, dtype=grad.dtype), (index.shape[0], width), entry)
