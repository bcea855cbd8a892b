"""For each of PyTorch's operators that the override sees, Heddle's result or why there is none.

A route stands in for a device's kernel, so it gives the same strides, and it leaves every call that
PyTorch would refuse. What Heddle refuses by itself needs no check here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..operators.torch_state import PLAIN
from . import definitions, functional
from .circular import CircularPad
from .rows import index_of_rows

# A route's first argument says whether to take a call on which Heddle would gain nothing.
Route = Callable[..., Any]

# Below this, moving the data takes a GPU less time than the call takes the host.
_FEWEST_MOVED = 1 << 20
_SMALL = "small, and PyTorch's result is repeatable"
_NO_SUM = "it sums nothing, and Heddle would gain no time"
_INVALID = "PyTorch refuses these arguments"
_EMPTY = "empty, or of rank 0"
_OTHER_LAYOUT = "neither row-major nor channels-last"

_FLOATS = torch.bfloat16, torch.float16, torch.float32, torch.float64
_INTEGERS = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
_INDICES = torch.int32, torch.int64
_RANGES: dict[torch.dtype, tuple[float, float]] = {
    **{dtype: (torch.finfo(dtype).min, torch.finfo(dtype).max) for dtype in _FLOATS},
    **{dtype: (torch.iinfo(dtype).min, torch.iinfo(dtype).max) for dtype in _INTEGERS},
    torch.bool: (0, 1),
}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_BAG_MODES = "sum", "mean"


def _obstacle(x: Tensor, *others: Tensor) -> str | None:
    if x.dtype not in _RANGES:
        return f"of the type {x.dtype}"
    device = x.device
    for tensor in (x, *others):
        if type(tensor) not in PLAIN:
            return "a subclass of Tensor"
        if not tensor.dim() or not tensor.numel():
            return _EMPTY
        if tensor.device != device:
            return "on several devices"
    return None


def _obstacle_to_sum(always: bool, x: Tensor, *others: Tensor) -> str | None:
    if x.dtype == torch.bool or (x.dtype in _INTEGERS and not always):
        return "a sum of integers, which PyTorch repeats exactly"
    return _obstacle(x, *others)


def _obstacle_to_number(number: Any, x: Tensor) -> str | None:
    least, greatest = _RANGES[x.dtype]
    if isinstance(number, float) and x.dtype in _FLOATS:
        fits = least <= number <= greatest or not math.isfinite(number)
    else:
        fits = isinstance(number, int) and least <= number <= greatest
    return None if fits else "a number that its tensor's type does not hold"


def _obstacle_to_mask(x: Tensor, mask: Tensor, in_place: bool) -> str | None:
    if mask.dtype != torch.bool:
        return _INVALID
    if in_place:
        sizes = zip(reversed(mask.shape), reversed(x.shape), strict=False)
        if mask.dim() > x.dim() or any(own not in (1, size) for own, size in sizes):
            return _INVALID
    return _obstacle(x, mask)


def _is_channels_last(x: Tensor) -> bool | None:
    """Whether PyTorch takes `x` for that, or None where the strides leave doubt."""
    if x.dim() not in _CHANNELS_LAST or x.stride(1) > x.stride(-1):
        return False
    is_clear = x.is_contiguous(memory_format=_CHANNELS_LAST[x.dim()]) and not x.is_contiguous()
    return True if is_clear else False if x.is_contiguous() else None


# Pads


def _constant_pad(always: bool, x: Tensor, pads: Sequence[int], value: Any = 0) -> Any:
    if not always and x.numel() < _FEWEST_MOVED:
        return _SMALL
    if any(size + min(a, 0) + min(b, 0) < 0 for size, a, b in _padded_axes(x, pads)):
        return _INVALID
    if (keeps_layout := _is_channels_last(x)) is None:
        return _OTHER_LAYOUT
    if max(pads, default=0) <= 0 and not (keeps_layout or x.is_contiguous()):
        return _OTHER_LAYOUT  # which a crop alone keeps
    if x.dtype in _INTEGERS and isinstance(value, float) and value.is_integer():
        value = int(value)  # torch.nn.functional.pad makes a float of any value
    return (
        _obstacle(x)
        or _obstacle_to_number(value, x)
        or definitions.pad(x, "constant", value, keeps_layout, *pads)
    )


def _padded_axes(x: Tensor, pads: Sequence[int]) -> list[tuple[int, int, int]]:
    return list(zip(reversed(x.shape), pads[::2], pads[1::2], strict=False))


def _obstacle_to_edges(axes: int, x: Tensor, pads: Sequence[int]) -> str | None:
    if len(pads) != 2 * axes or x.dim() - axes not in (1, 2) or x.dtype == torch.bool:
        return _INVALID
    if any(size + min(a, 0) + min(b, 0) < 1 for size, a, b in _padded_axes(x, pads)):
        return "it crops a whole axis"
    return _obstacle(x)


def _edges_keep_channels_last(axes: int, x: Tensor) -> bool | None:
    """Only PyTorch's kernels for the CPU do."""
    return x.is_cpu and x.dim() == axes + 2 and _is_channels_last(x)


def _edge_pad(mode: str, axes: int, always: bool, x: Tensor, pads: Sequence[int]) -> Any:
    if not always and x.numel() < _FEWEST_MOVED:
        return _SMALL
    if (keeps_layout := _edges_keep_channels_last(axes, x)) is None:
        return _OTHER_LAYOUT
    return _obstacle_to_edges(axes, x, pads) or definitions.pad(x, mode, 0, keeps_layout, *pads)


def _edge_pad_backward(
    mode: str, axes: int, always: bool, grad: Tensor, x: Tensor, pads: Sequence[int]
) -> Any:
    padded = [size + before + after for size, before, after in _padded_axes(x, pads)]
    if grad.shape != (*x.shape[:-axes], *reversed(padded)) or grad.dtype != x.dtype:
        return _INVALID
    if (channels_last := _edges_keep_channels_last(axes, x)) is None:
        return _OTHER_LAYOUT
    return (
        _obstacle_to_edges(axes, x, pads)
        or _obstacle(grad, x)
        or definitions.pad_backward(grad, mode, channels_last, *pads)
    )


def _circular_pad(always: bool, x: Tensor, pads: Sequence[int]) -> Any:
    if not always and x.numel() < _FEWEST_MOVED:
        return _SMALL
    if min(pads, default=0) < 0:
        return "it crops"
    if any(max(before, after) > size for size, before, after in _padded_axes(x, pads)):
        return _INVALID
    return _obstacle_to_edges(len(pads) // 2, x, pads) or CircularPad.apply(x, pads)


# Masks and scans


def _masked_fill(in_place: bool, always: bool, x: Tensor, mask: Tensor, value: Any) -> Any:
    if not always and x.numel() < _FEWEST_MOVED:
        return _SMALL
    return (
        _obstacle_to_mask(x, mask, in_place)
        or _obstacle_to_number(value, x)
        or definitions.masked_fill(x, mask, value, in_place)
    )


def _masked_scatter(in_place: bool, always: bool, x: Tensor, mask: Tensor, source: Tensor) -> Any:
    if not always and x.numel() < _FEWEST_MOVED:
        return _SMALL
    return (
        _obstacle_to_mask(x, mask, in_place)
        or _obstacle(x, source)
        or definitions.masked_scatter(x, mask, source, in_place)
    )


def _masked_scatter_backward(always: bool, grad: Tensor, mask: Tensor, sizes: Sequence[int]) -> Any:
    if not always and grad.numel() < _FEWEST_MOVED:
        return _SMALL
    return _obstacle_to_mask(grad, mask, False) or definitions.masked_scatter_backward(
        grad, mask, math.prod(sizes)
    ).view(sizes)


def _masked_select(always: bool, x: Tensor, mask: Tensor) -> Any:
    if not always and x.numel() < _FEWEST_MOVED:
        return _SMALL
    return _obstacle_to_mask(x, mask, False) or functional.masked_select(x, mask)


def _cumsum(in_place: bool, always: bool, x: Tensor, dim: int, *, dtype: Any = None) -> Any:
    own = x.dtype if dtype is None else dtype
    if not always and own not in _FLOATS and x.numel() < _FEWEST_MOVED:
        return _SMALL
    if in_place and own != x.dtype:
        return _INVALID
    is_covered = own in _FLOATS or (own in _INTEGERS and x.dtype not in _FLOATS)
    if (in_place or dtype is not None) and not is_covered:
        return f"a sum of {x.dtype} as {own}"
    return _obstacle(x) or definitions.cumsum(x, dim, dtype, in_place)


# Indices


def _moved_by(x: Tensor, dim: int, index: Tensor) -> int:
    size = x.shape[dim] if -x.dim() <= dim < x.dim() else 0
    return x.numel() // size * index.numel() if size else 0


def _index_select(always: bool, x: Tensor, dim: int, index: Tensor) -> Any:
    if not always and _moved_by(x, dim, index) < _FEWEST_MOVED:
        return _SMALL
    return _obstacle(x, index) or definitions.index_select(x, dim, index)


def _gather(always: bool, x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Any:
    if not always and index.numel() < _FEWEST_MOVED:
        return _SMALL
    return _obstacle(x, index) or definitions.gather(x, *index_of_rows(x, dim, index))


def _obstacle_to_subscript(indices: Sequence[Tensor | None]) -> str | None:
    is_one = len(indices) == 1 and indices[0] is not None and indices[0].dtype in _INDICES
    return None if is_one else "not one tensor of integers along the first axis"


def _subscript(always: bool, x: Tensor, indices: Sequence[Any]) -> Any:
    if obstacle := _obstacle_to_subscript(indices):
        return obstacle
    index = indices[0]
    if not always and _moved_by(x, 0, index) < _FEWEST_MOVED:
        return _SMALL
    if not (x.is_contiguous() and (index.dim() == 1 or index.is_contiguous())):
        return "not row-major"  # PyTorch's result then follows the strides of both
    return _obstacle(x, index) or definitions.subscript(x, index)


def _subscript_put(
    always: bool,
    x: Tensor,
    indices: Sequence[Any],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Any:
    if not accumulate:
        return _NO_SUM
    if obstacle := _obstacle_to_subscript(indices):
        return obstacle
    index = indices[0]
    if values.shape != (*index.shape, *x.shape[1:]) or values.dtype != x.dtype:
        return "values of another shape or type"
    return _obstacle_to_sum(always, x, index, values) or definitions.subscript_add_(
        x, index, values
    )


def _index_add(
    in_place: bool,
    always: bool,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: Any = 1,
) -> Any:
    return (
        _obstacle_to_sum(always, x, index, source)
        or _obstacle_to_number(alpha, x)
        or definitions.index_add(x, dim, index, source, alpha, in_place)
    )


def _scatter(in_place: bool, always: bool, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Any:
    # In its deterministic mode PyTorch sorts too.
    always = always or torch.are_deterministic_algorithms_enabled()
    if not always and src.numel() < _FEWEST_MOVED:
        return _NO_SUM
    dim, index, by_rows = index_of_rows(x, dim, index, src)
    if not always and not by_rows:
        return _NO_SUM
    return _obstacle(x, index, src) or definitions.scatter(x, dim, index, src, by_rows, in_place)


def _scatter_add(
    in_place: bool, always: bool, x: Tensor, dim: int, index: Tensor, src: Tensor
) -> Any:
    if obstacle := _obstacle_to_sum(always, x, index, src):
        return obstacle
    dim, index, by_rows = index_of_rows(x, dim, index, src)
    return definitions.scatter_add(x, dim, index, src, by_rows, in_place)


def _scatter_reduce(
    in_place: bool,
    always: bool,
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Any:
    if obstacle := _obstacle_to_sum(always, x, index, src):
        return obstacle
    dim, index, by_rows = index_of_rows(x, dim, index, src)
    if reduce in ("amax", "amin") and not always and not (by_rows and src.numel() >= _FEWEST_MOVED):
        return _NO_SUM
    if reduce == "sum" and include_self:
        return definitions.scatter_add(x, dim, index, src, by_rows, in_place)
    return definitions.scatter_reduce(x, dim, index, src, reduce, include_self, by_rows, in_place)


# Embeddings. PyTorch's forward pass of a plain one is an index_select.


def _embedding_backward(
    always: bool, grad: Tensor, index: Tensor, rows: int, padding_idx: int, is_scaled: bool
) -> Any:
    if grad.shape[:-1] != index.shape or grad.dtype not in _FLOATS or index.dtype not in _INDICES:
        return "a gradient of another shape or type"
    return _obstacle(grad, index) or definitions.embedding_backward(
        grad, index, rows, padding_idx, is_scaled
    )


def _embedding_bag(
    is_forward_only: bool,
    always: bool,
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    is_scaled: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last: bool = False,
    padding_idx: int = -1,
) -> Any:
    if mode not in range(len(_BAG_MODES)):
        return "the mode max"
    if index.dim() != 1 or index.dtype != offsets.dtype or weight.dtype not in _FLOATS:
        return "indices or a table of another shape or type"
    if weights is not None and (weights.dtype != weight.dtype or weights.shape != index.shape):
        return _INVALID
    if obstacle := _obstacle(weight, index, offsets, *(() if weights is None else (weights,))):
        return obstacle
    if offsets.numel() == has_last:
        return _EMPTY
    if not always and _moved_by(weight, 0, index) < _FEWEST_MOVED:
        return _SMALL
    if has_last and weight.is_cpu and offsets[-1] != len(index):
        return "indices after the last bag"  # a refusal would be kept for all calls of this shape
    # All below follows PyTorch's kernels. On a GPU their last bag runs to the end of the indices.
    is_cpu, padding = weight.is_cpu, padding_idx if padding_idx >= 0 else None
    given = (offsets[:-1] if has_last and not is_cpu else offsets), weights, _BAG_MODES[mode]
    more_sizes = has_last and (is_forward_only or not is_cpu)
    y, owners, sizes = definitions.embedding_bag_for_autograd(
        index, weight, *given, has_last and is_cpu, padding, int(more_sizes)
    )
    are_dense = weight.stride(1) == 1 and (weights is None or weights.stride(0) == 1)
    is_plain_sum = mode == 0 and padding is None and weight.dtype in (torch.float32, torch.float16)
    if is_cpu and are_dense and is_plain_sum:
        owners = index.new_empty(0)
    return y, owners, sizes, index.new_zeros(y.shape[0]) if is_cpu else index.new_empty(0)


def _embedding_bag_backward(
    always: bool,
    grad: Tensor,
    index: Tensor,
    owners: Tensor,
    sizes: Tensor,
    maxima: Tensor,
    rows: int,
    is_scaled: bool,
    mode: int,
    weights: Tensor | None,
    padding_idx: int = -1,
) -> Any:
    if mode not in range(len(_BAG_MODES)):
        return "the mode max"
    if is_scaled:
        return "scale_grad_by_freq"
    divisors = sizes if _BAG_MODES[mode] == "mean" else None
    return _obstacle(grad, index, owners) or definitions.embedding_bag_backward(
        grad, index, owners, divisors, weights, rows, padding_idx
    )


def _with_in_place(name: str, route: Route, overload: str = "") -> dict[str, Route]:
    return {f"{name}{overload}": partial(route, False), f"{name}_{overload}": partial(route, True)}


ROUTES: dict[str, Route] = {
    "constant_pad_nd": _constant_pad,
    **{
        f"{name}_pad{axes}d{suffix}": partial(route, mode, axes)
        for name, mode in (("reflection", "reflect"), ("replication", "replicate"))
        for axes in (1, 2, 3)
        for suffix, route in (("", _edge_pad), ("_backward", _edge_pad_backward))
    },
    "_pad_circular": _circular_pad,
    **_with_in_place("masked_fill", _masked_fill, ".Scalar"),
    **_with_in_place("masked_scatter", _masked_scatter),
    "masked_scatter_backward": _masked_scatter_backward,
    "masked_select": _masked_select,
    **_with_in_place("cumsum", _cumsum),
    "index_select": _index_select,
    "gather": _gather,
    "index.Tensor": _subscript,
    "_index_put_impl_": _subscript_put,
    **_with_in_place("index_add", _index_add),
    **_with_in_place("scatter", _scatter, ".src"),
    **_with_in_place("scatter_add", _scatter_add),
    **_with_in_place("scatter_reduce", _scatter_reduce, ".two"),
    "embedding_dense_backward": _embedding_backward,
    "_embedding_bag": partial(_embedding_bag, False),
    "_embedding_bag_forward_only": partial(_embedding_bag, True),
    "_embedding_bag_dense_backward": _embedding_bag_backward,
}
# PyTorch has no gradient for these but that of their parts, so Heddle's is used.
WITH_OWN_GRADIENT = ("_pad_circular",)
# These have a gradient that is routed, though they have no route themselves.
WITH_ROUTED_GRADIENT = ("embedding",)
