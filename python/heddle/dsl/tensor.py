"""Tensors and their algebra, with PyTorch's names and meanings."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from ..dtypes import DType, dtype_of, f32, f64, i64
from .binding import as_tuple, compiler, known_to_compiler, named, refusal
from .elementwise import Elementwise, as_operand, where
from .expr import Expr, Number, Shape, Value

if TYPE_CHECKING:
    from .segments import Grouping

Dims = int | Sequence[int] | None
Sum = Literal["deterministic", "fp32_atomic", "bf16_atomic"]
Reduce = Literal["sum", "prod", "mean", "amax", "amin"]
_END = 2**31 - 1


class Sorted(NamedTuple):
    values: Tensor
    indices: Tensor


def _axes(dim: Dims) -> tuple[int, ...]:
    return () if dim is None else as_tuple(dim)


def _listed(sizes: tuple[Any, ...]) -> tuple[Any, ...]:
    return as_tuple(sizes[0]) if len(sizes) == 1 else sizes


@known_to_compiler
class Tensor(Elementwise):
    """A tensor that is being defined. It holds no data, so a chain of operations fuses."""

    _is_tensor = True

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
        """With a coordinate for each axis, an element. Else a Tensor, as in NumPy."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == self.ndim and all(isinstance(part, Expr | int) for part in parts):
            return compiler.read(self, [self._from_start(a, part) for a, part in enumerate(parts)])
        used = sum(part is not None and part is not ... for part in parts)
        if used > self.ndim or sum(isinstance(part, Tensor) for part in parts) > 1:
            raise refusal(f"{self!r} takes at most {self.ndim} indices, and one tensor among them")
        result, axis = self, 0
        for part in parts:
            before = result.ndim
            if part is ...:
                axis += self.ndim - used
            elif part is None:
                result, axis = result.unsqueeze(axis), axis + 1
            else:
                result = result._indexed(axis, part)
                axis += 1 + result.ndim - before
        return result

    def _from_start(self, axis: int, place: Any) -> Any:
        is_from_end = not isinstance(place, Expr) and place < 0
        return place + self.shape[axis] if is_from_end else place

    def _indexed(self, axis: int, part: Any) -> Tensor:
        if isinstance(part, slice):
            start, end = (d if v is None else v for v, d in ((part.start, 0), (part.stop, _END)))
            step = 1 if part.step is None else part.step
            return compiler.slice(self, axis, start, end, step)
        if isinstance(part, Tensor):
            shape = (*self.shape[:axis], *part.shape, *self.shape[axis + 1 :])
            return self.index_select(axis, part.flatten()).reshape(shape)
        if isinstance(part, int | Number):
            return self.select(axis, part)
        raise refusal(f"{self!r} needs a coordinate for each of its axes, or slices and numbers")

    def read_or(self, index: Any, otherwise: Value) -> Expr:
        """The element, or `otherwise` outside the tensor. Coordinates may come from the data."""
        return compiler.read_or(self, as_tuple(index), otherwise)

    # Types and copies

    def to(self, dtype: object) -> Tensor:
        return compiler.to(self, dtype_of(dtype))

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other.dtype)

    def detach(self) -> Tensor:
        """The same values, through which no gradient passes."""
        return compiler.stop_gradient(self)

    def contiguous(self) -> Tensor:
        """The same values in row-major order, should it become an output."""
        return named(None, "copy", compiler.compute, self.shape, lambda *i: self[i], (), ())

    def copy_(self, value: Tensor | Value) -> Tensor:
        """Takes these values from here on. An operator's argument is then overwritten."""
        if not isinstance(value, Tensor):
            value = compiler.full(self.shape, as_operand(value), self.dtype, self.layout)
        if repr(value.shape) != repr(self.shape):
            value = value.expand(self.shape)
        self._handle = value.to(self.dtype)._handle
        return self

    def __iadd__(self, other: Any) -> Tensor:
        return self.copy_(self + other)

    def __isub__(self, other: Any) -> Tensor:
        return self.copy_(self - other)

    def __imul__(self, other: Any) -> Tensor:
        return self.copy_(self * other)

    def __itruediv__(self, other: Any) -> Tensor:
        return self.copy_(self / other)

    # Reductions. They work in fp32 or wider, and round once.

    def sum(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.sum(self, _axes(dim), keepdim)

    def mean(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.mean(self, _axes(dim), keepdim)

    def var(self, dim: Dims = None, *, keepdim: bool = False, correction: int = 1) -> Tensor:
        return compiler.var(self, _axes(dim), keepdim, correction)

    def std(self, dim: Dims = None, *, keepdim: bool = False, correction: int = 1) -> Tensor:
        return self._wide().var(dim, keepdim=keepdim, correction=correction).sqrt().type_as(self)

    def logsumexp(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return compiler.logsumexp(self, _axes(dim), keepdim)

    def softmax(self, dim: Dims) -> Tensor:
        return compiler.softmax(self, _axes(dim))

    def log_softmax(self, dim: Dims) -> Tensor:
        shifted = self._wide() - self.amax(dim, keepdim=True).detach()
        return (shifted - shifted.exp().sum(dim, keepdim=True).log()).type_as(self)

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

    def max(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The greatest element or, along an axis, the values and their first indices."""
        return self.amax() if dim is None else self._at(self.argmax(dim, True), dim, keepdim)

    def min(self, dim: int | None = None, keepdim: bool = False) -> Any:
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

    def cumsum(self, dim: int) -> Tensor:
        return compiler.cumsum(self, dim)

    def sort(self, dim: int = -1, descending: bool = False) -> Sorted:
        """It is stable, and NaN is greatest."""
        return Sorted(*compiler.sort(self, dim, descending))

    def topk(self, k: Value, dim: int = -1, largest: bool = True) -> Sorted:
        return Sorted(*compiler.topk(self, k, dim, largest))

    # Shapes. None of these moves any data, unless it is an output.

    def reshape(self, *shape: Any) -> Tensor:
        return compiler.reshape(self, _listed(shape))

    view = reshape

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
        return compiler.expand(self, _listed(shape))

    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    def unsqueeze(self, dim: int) -> Tensor:
        return compiler.unsqueeze(self, dim)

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
        place, shape = self._from_start(axis, index), (*self.shape[:axis], *self.shape[axis + 1 :])

        def element(*i: Expr) -> Expr:
            return compiler.read(self, (*i[:axis], place, *i[axis:]))

        return named(None, "select", compiler.compute, shape, element, (), ())

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        return tuple(self.select(dim, index) for index in range(self.size(dim)))

    def permute(self, *dims: Any) -> Tensor:
        return compiler.permute(self, [self._axis(dim) for dim in _listed(dims)])

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        order = list(range(self.ndim))
        a, b = self._axis(dim0), self._axis(dim1)
        order[a], order[b] = b, a
        return self.permute(order)

    @property
    def T(self) -> Tensor:
        return self.permute(list(range(self.ndim))[::-1])

    def split(self, sizes: int | Shape, dim: int = 0) -> tuple[Tensor, ...]:
        split = compiler.split if isinstance(sizes, tuple | list) else compiler.split_evenly
        return split(self, sizes, dim)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        return self.split(-(-operator.index(self.size(dim)) // chunks), dim)

    def flip(self, *dims: Any) -> Tensor:
        return compiler.flip(self, _listed(dims)) if _listed(dims) else self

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


def arange(start: Value, end: Value | None = None, step: int = 1, *, dtype: object = i64) -> Tensor:
    return compiler.arange(*((0, start) if end is None else (start, end)), step, dtype_of(dtype))


def uniform(shape: Shape, seed: Value) -> Tensor:
    """Random f32s in [0, 1) that depend only on the seed and on each element's position."""
    return compiler.uniform(as_tuple(shape), seed)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return compiler.stack(tensors, dim)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return compiler.concat(tensors, dim)
