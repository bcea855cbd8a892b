"""Tensors and their algebra, with PyTorch's names and meanings."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from ..dtypes import DType, boolean, dtype_of, f32, f64, i64
from . import indexing, views
from .binding import as_tuple, compiler, known_to_compiler, named, refusal
from .elementwise import Elementwise, as_operand, where
from .expr import Expr, Shape, Value

if TYPE_CHECKING:
    from .segments import Grouping

Dims = int | Sequence[int] | None
Sum = Literal["deterministic", "fp32_atomic", "bf16_atomic"]
Reduce = Literal["sum", "prod", "mean", "amax", "amin"]


class Sorted(NamedTuple):
    values: Tensor
    indices: Tensor


def _axes(dim: Dims) -> tuple[int, ...]:
    return () if dim is None else as_tuple(dim)


def _listed(sizes: tuple[Any, ...]) -> tuple[Any, ...]:
    return as_tuple(sizes[0]) if len(sizes) == 1 else sizes


def _in_place(name: str) -> Callable[..., Tensor]:
    def update(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        value = getattr(self, name)(*args, **kwargs)
        if _kind(value.dtype) > _kind(self.dtype):
            raise refusal(f"{self!r} cannot hold a result of type {value.dtype}")
        return self.copy_(value)

    return update


def _kind(dtype: DType) -> int:
    return (dtype != boolean) + dtype.is_floating_point


@known_to_compiler
class Tensor(Elementwise):
    """A tensor that is being defined. It holds no data, so a chain of operations fuses."""

    _is_tensor = True
    _view: views.View | None = None
    _views: Sequence[weakref.ref[Tensor]] = ()

    def __init__(self) -> None:
        raise TypeError("make a Tensor with placeholder, compute or another of Heddle's functions")

    @property
    def name(self) -> str:
        return compiler.name(self)

    @property
    def dtype(self) -> DType:
        return dtype_of(compiler.type(self))

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each constant size, and a Number for each that only a call knows."""
        return compiler.shape(self)

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.layout)

    @property
    def layout(self) -> tuple[int, ...]:
        """The axes in memory order, outermost first."""
        return compiler.layout(self)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._axis(dim)]

    def numel(self) -> Any:
        return functools.reduce(operator.mul, self.shape, 1)

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(repr, self.shape))}]"

    def __bool__(self) -> NoReturn:
        raise refusal(f"{self.name} has no values while it is being defined; use where(c, a, b)")

    if not TYPE_CHECKING:  # which would then accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(
                f"inside an operator a tensor is Heddle's, which has no {name}", name=name, obj=self
            )

    def __len__(self) -> int:
        return operator.index(self.size(0))

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.unbind())

    def _axis(self, dim: int, rank: int | None = None) -> int:
        rank = self.ndim if rank is None else rank
        if not -rank <= dim < rank:
            raise refusal(f"{self.name} has rank {self.ndim}, so it has no axis {dim}")
        return dim % rank

    # Elements

    def __getitem__(self, key: Any) -> Any:
        """With a coordinate for each axis, an element. Else a Tensor, as in PyTorch."""
        return indexing.get(self, key)

    def __setitem__(self, key: Any, value: Tensor | Value) -> None:
        indexing.put(self, key, value)

    def read_or(self, index: Any, otherwise: Value) -> Expr:
        """The element, or `otherwise` outside the tensor. Coordinates may come from the data."""
        return compiler.read_or(self, as_tuple(index), otherwise)

    # Types and copies

    def to(self, dtype: object) -> Tensor:
        wanted = dtype.dtype if isinstance(dtype, Tensor) else dtype_of(dtype)
        if wanted == self.dtype:
            return views.same(self, lambda x: compiler.to(x, wanted))
        return compiler.to(self, wanted)

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other.dtype)

    def detach(self) -> Tensor:
        """The same values, through which no gradient passes."""
        return views.detached(self)

    def contiguous(self) -> Tensor:
        """The same values in row-major order, should it become an output."""
        return views.same(self, Tensor._copy) if views.is_dense(self) else self._copy()

    def clone(self) -> Tensor:
        return self._copy(self.layout)

    def _copy(self, layout: Sequence[int] = ()) -> Tensor:
        return named(None, "copy", compiler.compute, self.shape, lambda *i: self[i], layout, ())

    def copy_(self, value: Tensor | Value) -> Tensor:
        """Takes these values from here on. An operator's argument is then overwritten."""
        if not isinstance(value, Tensor):
            value = compiler.full(self.shape, as_operand(value), self.dtype, self.layout)
        if repr(value.shape) != repr(self.shape):
            value = value.expand(self.shape)
        views.overwrite(self, compiler.to(value, self.dtype))
        return self

    def zero_(self) -> Tensor:
        return self.copy_(0)

    fill_ = copy_
    add_, sub_, mul_, div_, pow_ = map(_in_place, ("add", "sub", "mul", "div", "pow"))
    addcmul_, addcdiv_, lerp_, sqrt_ = map(_in_place, ("addcmul", "addcdiv", "lerp", "sqrt"))
    clamp_, masked_fill_, index_add_ = map(_in_place, ("clamp", "masked_fill", "index_add"))
    scatter_, scatter_add_ = map(_in_place, ("scatter", "scatter_add"))
    __iadd__, __isub__, __imul__, __itruediv__, __ipow__ = add_, sub_, mul_, div_, pow_
    __ifloordiv__, __imod__ = map(_in_place, ("__floordiv__", "__mod__"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("__and__", "__or__", "__xor__"))
    __ilshift__, __irshift__ = map(_in_place, ("__lshift__", "__rshift__"))

    # Reductions. They work in fp32 or wider, and round once.

    def sum(self, dim: Dims = None, keepdim: bool = False, *, dtype: object = None) -> Tensor:
        return compiler.sum(self._as(dtype), _axes(dim), keepdim)._as(dtype)

    def mean(self, dim: Dims = None, keepdim: bool = False, *, dtype: object = None) -> Tensor:
        return compiler.mean(self._as(dtype), _axes(dim), keepdim)

    def var(
        self,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: int | None = None,
    ) -> Tensor:
        if isinstance(dim, bool):  # PyTorch's var(unbiased)
            return self.var(None, dim)
        correction = int(unbiased) if correction is None else correction
        return compiler.var(self, _axes(dim), keepdim, correction)

    def std(
        self,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: int | None = None,
    ) -> Tensor:
        variance = self._wide().var(dim, unbiased, keepdim, correction=correction)
        return variance._root().type_as(self)

    def norm(self, p: int | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
        if p == 1:
            return self._wide().abs().sum(dim, keepdim).type_as(self)
        if p not in (2, "fro"):
            raise refusal(f"norm takes p=1 or p=2, not {p!r}")
        return self._wide().square().sum(dim, keepdim)._root().type_as(self)

    def _root(self) -> Tensor:
        """With the gradient 0 at 0, as in PyTorch's `std` and `norm`."""
        return where(self == 0, 0, self.sqrt())

    def _as(self, dtype: object) -> Tensor:
        return self if dtype is None else self.to(dtype)

    def logsumexp(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.logsumexp(self, _axes(dim), keepdim)

    def softmax(self, dim: Dims, dtype: object = None) -> Tensor:
        return compiler.softmax(self._as(dtype), _axes(dim))

    def log_softmax(self, dim: Dims, dtype: object = None) -> Tensor:
        x = self._as(dtype)
        shifted = x._wide() - x.amax(dim, keepdim=True).detach()
        return (shifted - shifted.exp().sum(dim, keepdim=True).log()).type_as(x)

    def _wide(self) -> Tensor:
        if not self.dtype.is_floating_point:
            raise refusal(f"{self!r} must be of floats")
        return self.to(f64 if self.dtype == f64 else f32)

    def amax(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.amax(self, _axes(dim), keepdim)

    def amin(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.amin(self, _axes(dim), keepdim)

    def argmax(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.argmax(self, _axes(dim), keepdim)

    def argmin(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.argmin(self, _axes(dim), keepdim)

    def max(self, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        """The greatest element or, along an axis, the values and their first indices."""
        if isinstance(dim, Tensor):
            return self.maximum(dim)
        return self.amax() if dim is None else self._at(self.argmax(dim, True), dim, keepdim)

    def min(self, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Tensor):
            return self.minimum(dim)
        return self.amin() if dim is None else self._at(self.argmin(dim, True), dim, keepdim)

    def _at(self, indices: Tensor, dim: int, keepdim: bool) -> Sorted:
        axis = self._axis(dim)

        def element(*i: Expr) -> Expr:
            return self.read_or((*i[:axis], indices[i], *i[axis + 1 :]), 0)

        both = named(None, "extreme", compiler.compute, indices.shape, element, (), ()), indices
        return Sorted(*(each if keepdim else each.squeeze(axis) for each in both))

    def any(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return (self != 0).sum(dim, keepdim) > 0

    def all(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return (self == 0).sum(dim, keepdim) == 0

    def cumsum(self, dim: int, *, dtype: object = None) -> Tensor:
        return compiler.cumsum(self._as(dtype), dim)._as(dtype)

    def sort(self, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Sorted:
        """It is always stable, and NaN is greatest."""
        return Sorted(*compiler.sort(self, dim, descending))

    def argsort(self, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Tensor:
        return self.sort(dim, descending).indices

    def topk(self, k: Value, dim: int = -1, largest: bool = True, sorted: bool = True) -> Sorted:
        """It is always sorted."""
        return Sorted(*compiler.topk(self, k, dim, largest))

    def __matmul__(self, other: Any) -> NoReturn:
        raise refusal(
            "Heddle has no matrix product; call PyTorch's outside the operator, or write a small "
            "one as (a[..., None] * b).sum(-2)"
        )

    # Shapes. None of these moves any data, unless it is an output.

    def view(self, *shape: Any) -> Tensor:
        return views.reshaped(self, lambda x: compiler.reshape(x, _listed(shape)))

    def view_as(self, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def reshape(self, *shape: Any) -> Tensor:
        copy = compiler.reshape(self, _listed(shape))
        is_view = views.is_dense(self) or views.only_splits(self.shape, copy.shape)
        return self.view(*shape) if is_view else copy

    def unflatten(self, dim: int, sizes: Shape) -> Tensor:
        axis, known = self._axis(dim), [size for size in sizes if repr(size) != "-1"]
        free = self.shape[axis] // functools.reduce(operator.mul, known, 1)
        sizes = [free if repr(size) == "-1" else size for size in sizes]
        return self.view((*self.shape[:axis], *sizes, *self.shape[axis + 1 :]))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        shape = self.shape or (1,)
        start, end = self._axis(start_dim, len(shape)), self._axis(end_dim, len(shape)) + 1
        joined = functools.reduce(operator.mul, shape[start:end])
        return (
            self
            if len(shape[start:end]) == 1 and self.ndim
            else self.reshape(*shape[:start], joined, *shape[end:])
        )

    def expand(self, *shape: Any) -> Tensor:
        return views.expanded(self, _listed(shape))

    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    def repeat(self, *counts: Any) -> Tensor:
        counts = _listed(counts)
        if len(counts) < self.ndim:
            raise refusal(f"repeat needs a count for each axis of {self!r}")
        result = self[(None,) * (len(counts) - self.ndim) + (...,)]
        for axis, count in enumerate(counts):
            result = result._repeated(axis, axis, count)
        return result

    def repeat_interleave(self, repeats: Value, dim: int | None = None) -> Tensor:
        if isinstance(repeats, Tensor):
            raise refusal("the size of repeat_interleave by a tensor would depend on the data")
        x, axis = (self.flatten(), 0) if dim is None else (self, self._axis(dim))
        return x._repeated(axis, axis + 1, repeats)

    def _repeated(self, axis: int, new_axis: int, count: Value) -> Tensor:
        shape = (*self.shape[:new_axis], count, *self.shape[new_axis:])
        return self.unsqueeze(new_axis).expand(shape).flatten(axis, axis + 1).clone()

    def unsqueeze(self, dim: int) -> Tensor:
        return views.reshaped(self, lambda x: compiler.unsqueeze(x, dim))

    def squeeze(self, dim: Dims = None) -> Tensor:
        result = self
        for axis in sorted(range(self.ndim) if dim is None else map(self._axis, _axes(dim)))[::-1]:
            if not self._is_size_of_input(self.shape[axis]) and self.shape[axis] == 1:
                result = result.select(axis, 0)
        return result

    def _is_size_of_input(self, size: Value) -> bool:
        """An operator leaves such a size open only where it is not 1. Any other size may be 1."""
        return isinstance(size, Expr) and any(
            repr(size) in map(repr, x.shape) for x in compiler.placeholders_of([self])
        )

    def select(self, dim: int, index: Value) -> Tensor:
        axis = self._axis(dim)
        return views.selected(self, axis, indexing.from_start(self, axis, index))

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        return tuple(self.select(dim, index) for index in range(self.size(dim)))

    def permute(self, *dims: Any) -> Tensor:
        return views.permuted(self, [self._axis(dim) for dim in _listed(dims)])

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        order = list(range(self.ndim))
        a, b = self._axis(dim0), self._axis(dim1)
        order[a], order[b] = b, a
        return self.permute(order)

    @property
    def T(self) -> Tensor:
        return self.permute(list(range(self.ndim))[::-1])

    def t(self) -> Tensor:
        if self.ndim > 2:
            raise refusal(f"t needs at most 2 axes, but got {self!r}")
        return self.T

    def split(self, sizes: int | Shape, dim: int = 0) -> tuple[Tensor, ...]:
        split = compiler.split if isinstance(sizes, tuple | list) else compiler.split_evenly
        parts, axis = split(self, sizes, dim), self._axis(dim)
        starts = itertools.accumulate((part.shape[axis] for part in parts), initial=0)

        def taking(at: int) -> views.Take:
            return lambda x: split(x, sizes, dim)[at]

        return tuple(
            views.sliced(self, part, taking(at), axis, start, 1)
            for at, (part, start) in enumerate(zip(parts, starts, strict=False))
        )

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        return self.split(-(-operator.index(self.size(dim)) // chunks), dim)

    def flip(self, *dims: Any) -> Tensor:
        return compiler.flip(self, _listed(dims)) if _listed(dims) else self.clone()

    def roll(self, shifts: Any, dims: Dims) -> Tensor:
        result = self
        for shift, dim in zip(as_tuple(shifts), _axes(dims), strict=True):
            result = compiler.roll(result, shift, dim)
        return result

    # Masks and indices. An index that is out of range is a fault in the data.

    def where(self, condition: Tensor, other: Tensor | Value) -> Tensor:
        return where(condition, self, other)

    def masked_fill(self, mask: Tensor, value: Tensor | Value) -> Tensor:
        return compiler.masked_fill(self, mask, compiler.cast(self.dtype, value))

    def tril(self, diagonal: Value = 0) -> Tensor:
        return self.masked_fill(self._diagonals() > diagonal, 0)

    def triu(self, diagonal: Value = 0) -> Tensor:
        return self.masked_fill(self._diagonals() < diagonal, 0)

    def _diagonals(self) -> Tensor:
        shape = self.size(-2), self.size(-1)
        return named(None, "diagonal", compiler.compute, shape, lambda i, j: j - i, (), ())

    def masked_scatter(self, mask: Tensor, source: Tensor) -> Tensor:
        return compiler.masked_scatter(self, mask, source)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return compiler.index_select(self, dim, index)

    def gather(self, dim: int, index: Tensor) -> Tensor:
        return compiler.gather(self, dim, index)

    def index_add(
        self,
        dim: int,
        index: Tensor | Grouping,
        source: Tensor,
        *,
        alpha: Value = 1,
        sum: Sum = "deterministic",
    ) -> Tensor:
        """A stored grouping, from `group_by`, may stand for the index."""
        if isinstance(index, Tensor):
            return compiler.index_add(self, dim, index, source, alpha, sum, None)
        return compiler.index_add_grouped(self, dim, index, source, alpha)

    def scatter(
        self, dim: int, index: Tensor, src: Tensor | Value, *, grouping: Grouping | None = None
    ) -> Tensor:
        """The last duplicate wins."""
        if not isinstance(src, Tensor):
            src = compiler.full(index.shape, as_operand(src), self.dtype, ())
        return compiler.scatter(self, dim, index, src, grouping)

    def scatter_add(
        self,
        dim: int,
        index: Tensor,
        src: Tensor,
        *,
        sum: Sum = "deterministic",
        grouping: Grouping | None = None,
    ) -> Tensor:
        return compiler.scatter_add(self, dim, index, src, sum, grouping)

    def scatter_reduce(
        self,
        dim: int,
        index: Tensor,
        src: Tensor,
        reduce: Reduce,
        *,
        include_self: bool = True,
        grouping: Grouping | None = None,
    ) -> Tensor:
        return compiler.scatter_reduce(self, dim, index, src, reduce, include_self, grouping)


def full(shape: Shape, value: Value, dtype: object = f32, layout: Sequence[int] = ()) -> Tensor:
    return compiler.full(as_tuple(shape), as_operand(value), dtype_of(dtype), layout)


def zeros(*shape: Any, dtype: object = f32) -> Tensor:
    return full(_listed(shape), 0, dtype)


def ones(*shape: Any, dtype: object = f32) -> Tensor:
    return full(_listed(shape), 1, dtype)


def full_like(x: Tensor, value: Value, dtype: object = None) -> Tensor:
    return full(x.shape, value, dtype or x.dtype, x.layout)


def zeros_like(x: Tensor, dtype: object = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Tensor, dtype: object = None) -> Tensor:
    return full_like(x, 1, dtype)


def arange(start: Value, end: Value | None = None, step: int = 1, *, dtype: object = i64) -> Tensor:
    return compiler.arange(*((0, start) if end is None else (start, end)), step, dtype_of(dtype))


def uniform(shape: Shape, seed: Value) -> Tensor:
    """Random f32s in [0, 1) that depend only on the seed and on each element's position."""
    return compiler.uniform(as_tuple(shape), seed)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return compiler.stack([*map(indexing.as_tensor, tensors)], dim)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if len({part.dtype for part in tensors if isinstance(part, Tensor)}) > 1:
        common = functools.reduce(operator.add, (zeros(dtype=x.dtype) for x in tensors)).dtype
        tensors = [part.to(common) for part in tensors]
    return compiler.concat(tensors, dim)
