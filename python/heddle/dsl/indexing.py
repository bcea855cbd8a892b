"""What `x[key]` and `x[key] = value` mean."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .._native import Error
from ..dtypes import boolean
from . import views
from .binding import compiler, named, refusal
from .elementwise import Elementwise, as_operand
from .expr import Expr, Number

if TYPE_CHECKING:
    from .tensor import Tensor

_END = 2**31 - 1


_least_sizes: ContextVar[dict[str, int] | None] = ContextVar("least_sizes", default=None)


@contextlib.contextmanager
def assuming_long_enough(inputs: Sequence[Tensor]) -> Iterator[dict[str, int]]:
    """A slice such as x[:1] then has the constant size 1, which broadcasts, also along an open
    axis of these. It gives the least value that each Size then needs, by its name."""
    sizes = (repr(size) for x in inputs for size in x.shape)
    least = dict.fromkeys(filter(str.isidentifier, sizes), 0)
    token = _least_sizes.set(least)
    try:
        yield least
    finally:
        _least_sizes.reset(token)


def _is_tensor(value: object) -> bool:
    return isinstance(value, Elementwise) and value._is_tensor


def as_tensor(value: Any) -> Any:
    """An element such as x[0, 0] is a tensor of rank 0 in PyTorch."""
    if not isinstance(value, Expr) or isinstance(value, Number):
        return value
    return named(None, "element", compiler.compute, (), lambda: value, (), ())


def get(x: Tensor, key: Any) -> Any:
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) == x.ndim and all(isinstance(part, Expr | int) for part in parts):
        return compiler.read(x, [from_start(x, a, part) for a, part in enumerate(parts)])
    view, axis, index = _parted(x, parts)
    if index is None:
        return view
    if index.dtype == boolean:
        raise refusal(
            f"the size of {x.name}[mask] would depend on the data; use where, or masked_select"
        )
    shape = (*view.shape[:axis], *index.shape, *view.shape[axis + 1 :])
    return view.index_select(axis, index.flatten()).reshape(shape)


def put(x: Tensor, key: Any, value: Any) -> None:
    view, axis, index = _parted(x, key if isinstance(key, tuple) else (key,))
    if index is None:
        view.copy_(value)
        return
    before, after = view.shape[:axis], view.shape[axis + 1 :]
    if index.dtype == boolean:
        if _is_tensor(value) and value.ndim:
            raise refusal(f"{x.name}[mask] takes one value; use where, or masked_scatter")
        mask = index[(..., *(None for _ in after[index.ndim - 1 :]))]
        view.copy_(view.masked_fill(mask, value))
        return
    if not _is_tensor(value):
        value = compiler.full((), as_operand(value), x.dtype, ())
    shape = (*before, index.numel(), *after)
    values = value.to(x.dtype).expand(*before, *index.shape, *after).reshape(shape)
    places = index.flatten()[(..., *(None for _ in after))].expand(shape)
    view.copy_(view.scatter(axis, places, values))


def _parted(x: Tensor, parts: tuple[Any, ...]) -> tuple[Tensor, int, Tensor | None]:
    """The view that the slices and numbers give, and the tensor among them with its axis."""

    def axes_of(part: Any) -> int:
        is_mask = _is_tensor(part) and part.dtype == boolean
        return part.ndim if is_mask else part is not None and part is not ...

    used = sum(map(axes_of, parts))
    view, axis = x, 0
    indices: list[tuple[int, Tensor]] = []
    if used > x.ndim:
        raise refusal(f"{x!r} takes at most {x.ndim} indices")
    for part in parts:
        if part is ...:
            axis += x.ndim - used
        elif part is None:
            view, axis = view.unsqueeze(axis), axis + 1
        elif isinstance(part, slice):
            view, axis = _sliced(view, axis, part), axis + 1
        elif isinstance(part, int | Number) and not isinstance(part, bool):
            view = view.select(axis, part)
        else:
            indices.append((axis, _as_index(x, part)))
            axis += axes_of(part)
    if len(indices) > 1:
        raise refusal(f"{x!r} takes one tensor among its indices; use gather for more")
    return (view, *indices[0]) if indices else (view, 0, None)


def _as_index(x: Tensor, part: Any) -> Tensor:
    with contextlib.suppress(Error):  # a coordinate is no tensor
        if _is_tensor(index := as_tensor(part)):
            return index
    raise refusal(f"{x!r} needs a coordinate for each of its axes, or slices, numbers and a tensor")


def from_start(x: Tensor, axis: int, place: Any) -> Any:
    is_from_end = not isinstance(place, Expr) and place < 0
    return place + x.shape[axis] if is_from_end else place


def _spans_one(start: int, end: int) -> bool:
    return end == (_END if start == -1 else start + 1)


def _sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    if part.start is part.stop is part.step is None:
        return x
    start, end = (d if v is None else v for v, d in ((part.start, 0), (part.stop, _END)))
    step = 1 if part.step is None else part.step
    least, size = _least_sizes.get() or {}, repr(x.shape[axis])
    is_constant = not any(isinstance(each, Expr) for each in (start, end, step))
    if size in least and is_constant and step == 1 and _spans_one(start, end):
        least[size] = max(least[size], start + 1, -start)
        return x.select(axis, start).unsqueeze(axis)

    def take(base: Tensor) -> Tensor:
        return compiler.slice(base, axis, start, end, step)

    return views.sliced(x, take(x), take, axis, start, step)
