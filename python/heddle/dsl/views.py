"""Writes in place, which reach through views as in PyTorch.

No definition ever changes. A write gives a Python object a new definition, and then does the same
for the tensor that it is a view of, and for each view of either that is still alive.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..dtypes import i32
from .binding import compiler, named, refusal
from .elementwise import combine, where
from .expr import Expr, Value

if TYPE_CHECKING:
    from .tensor import Tensor

Take = Callable[["Tensor"], "Tensor"]  # from the base, to the view
Put = Callable[
    ["Tensor", "Tensor"], "Tensor"
]  # from the base and the view's new values, to the base


class View(NamedTuple):
    base: Tensor
    take: Take
    put: Put
    is_dense: bool  # whether PyTorch's would be contiguous


def is_dense(x: Tensor) -> bool:
    return x._view.is_dense if x._view else list(x.layout) == sorted(x.layout)


def _view(base: Tensor, take: Take, put: Put, is_dense: bool) -> Tensor:
    return _linked(base, take(base), take, put, is_dense)


def _linked(base: Tensor, view: Tensor, take: Take, put: Put, is_dense: bool) -> Tensor:
    view._view = View(base, take, put, is_dense)
    vars(base).setdefault("_views", []).append(weakref.ref(view))
    return view


def _redefine(x: Tensor, value: Tensor, but_for: Tensor | None = None) -> None:
    x._handle = value._handle
    for reference in x._views:
        view = reference()
        if view is not None and view is not but_for and view._view:
            _redefine(view, view._view.take(x))


def overwrite(x: Tensor, value: Tensor, through: Tensor | None = None) -> None:
    if x._view:
        overwrite(x._view.base, x._view.put(x._view.base, value), x)
    _redefine(x, value, through)


def _assigned(base: Tensor, element: Callable[..., Any], requirements: Sequence[Any] = ()) -> Any:
    return named(None, "assign", compiler.compute, base.shape, element, base.layout, requirements)


def same(x: Tensor, take: Take) -> Tensor:
    return _view(x, take, lambda base, value: value, is_dense(x))


def detached(x: Tensor) -> Tensor:
    def put(base: Tensor, value: Tensor) -> Tensor:
        if not base.dtype.is_floating_point:
            return value
        return compiler.custom_gradient(value, [base], lambda gradient: [gradient])

    return _view(x, compiler.stop_gradient, put, is_dense(x))


def _reshaped_back(base: Tensor, value: Tensor) -> Tensor:
    return compiler.reshape(value, base.shape)


def reshaped(x: Tensor, take: Take) -> Tensor:
    return _view(x, take, _reshaped_back, is_dense(x))


def only_splits(old: Sequence[Any], new: Sequence[Any]) -> bool:
    """Whether a reshape joins no axes, so that it is a view of any strides."""

    def strides(shape: Sequence[Any]) -> set[str]:
        return {*map(repr, itertools.accumulate(shape[:0:-1], operator.mul, initial=1))}

    return strides(old) <= strides(new)


def permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    def put(base: Tensor, value: Tensor) -> Tensor:
        return compiler.permute(value, [*map(order.index, range(len(order)))])

    dense = is_dense(x) and [*order] == sorted(order) if x._view else (*order,) == x.layout
    return _view(x, lambda base: compiler.permute(base, order), put, dense)


def expanded(x: Tensor, shape: Sequence[Any]) -> Tensor:
    def put(base: Tensor, value: Tensor) -> Tensor:
        if repr(base.numel()) != repr(value.numel()):
            raise refusal(f"an expanded view of {base.name} cannot be written; clone it first")
        return _reshaped_back(base, value)

    return _view(x, lambda base: compiler.expand(base, shape), put, False)


def sliced(x: Tensor, view: Tensor, take: Take, axis: int, start: Value, step: int) -> Tensor:
    def put(base: Tensor, value: Tensor) -> Tensor:
        size = base.shape[axis]
        from_end = combine("maximum", start + size, 0)
        first = where(start < 0, from_end, combine("minimum", start, size)).to(i32)

        def element(*i: Expr) -> Expr:
            steps, rest = (i[axis] - first) // step, (i[axis] - first) % step
            is_inside = (steps >= 0) & (steps < value.shape[axis]) & (rest == 0)
            return where(is_inside, value.read_or((*i[:axis], steps, *i[axis + 1 :]), 0), base[i])

        return _assigned(base, element)

    return _linked(x, view, take, put, is_dense(x) and axis == 0 and step == 1)


def selected(x: Tensor, axis: int, place: Value) -> Tensor:
    size, shape = x.shape[axis], (*x.shape[:axis], *x.shape[axis + 1 :])

    def take(base: Tensor) -> Tensor:
        def element(*i: Expr) -> Expr:
            return compiler.read(base, (*i[:axis], place, *i[axis:]))

        return named(None, "select", compiler.compute, shape, element, (), ())

    def put(base: Tensor, value: Tensor) -> Tensor:
        from .define import Requirement

        def element(*i: Expr) -> Expr:
            return where(i[axis] == place, value[(*i[:axis], *i[axis + 1 :])], base[i])

        message = f"the index {{}} is outside axis {axis} of {base.name}, of size {{}}"
        exists = Requirement((place >= 0) & (place < size), message, (place, size))
        return _assigned(base, element, [exists])

    return _view(x, take, put, is_dense(x) and axis == 0)
