"""The library's operators that are no methods of a Tensor: pads, bags and fused optimizers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from .binding import as_tuple, compiler
from .expr import Expr, Value
from .segments import Grouping
from .tensor import Tensor

PadMode = Literal["constant", "replicate", "reflect", "circular"]
BagMode = Literal["sum", "mean", "max"]


def pad(x: Tensor, pads: Sequence[Value], mode: PadMode = "constant", value: Value = 0) -> Tensor:
    """`pads` holds before, after pairs from the last axis back. A negative one crops."""
    if mode == "constant" and isinstance(value, Expr):
        return compiler.pad_with(x, pads, compiler.cast(x.dtype, value))
    return compiler.pad(x, pads, mode, value)


def pad_backward(grad: Tensor, pads: Sequence[Value], mode: PadMode = "constant") -> Tensor:
    return compiler.pad_backward(grad, pads, mode)


def masked_select(x: Tensor, mask: Tensor, capacity: Value | None = None) -> tuple[Tensor, Tensor]:
    """The values, of which the first `count` are those of the true places, and that count."""
    return compiler.masked_select(x, mask, capacity)


def masked_scatter_backward(
    grad: Tensor, mask: Tensor, source_size: Value
) -> tuple[Tensor, Tensor]:
    """The gradients of x and of the source."""
    return compiler.masked_scatter_backward(grad, mask, source_size)


def group_scatter(x: Tensor, dim: int, index: Tensor, *, name: str = "group") -> Grouping:
    """The grouping for `scatter`, `scatter_add` and `scatter_reduce`. Only x's shape matters."""
    return compiler.group_scatter(name, x, dim, index)


class Bags(NamedTuple):
    indices: Tensor  # of rank 1 with offsets, or of rank 2: a bag to a row
    offsets: Tensor | None = None
    weights: Tensor | None = None
    include_last_offset: bool = False
    padding_idx: int | None = None
    grouping: Grouping | None = None  # from group_bags, which spares backward passes their sort


def _checked(bags: Bags) -> Bags:
    if isinstance(bags, Tensor):  # as PyTorch's embedding_bag takes them
        raise TypeError("bags must be heddle.Bags(indices, offsets), not a tensor")
    return bags


def group_bags(table: Tensor, bags: Bags, *, name: str = "group") -> Grouping:
    return compiler.group_bags(name, table, _checked(bags))


def embedding_bag(table: Tensor, bags: Bags, mode: BagMode = "mean") -> Tensor:
    return compiler.embedding_bag(table, _checked(bags), mode)


def embedding_bag_backward(
    table: Tensor, bags: Bags, grad: Tensor, mode: BagMode = "mean"
) -> Tensor:
    """The dense gradient of `table`."""
    return compiler.embedding_bag_backward(table, _checked(bags), grad, mode)


class Rows(NamedTuple):
    """The distinct rows that a batch names. The first axis of each tensor counts those rows."""

    gradient: Tensor  # fp32: the sum for each row
    state: tuple[Tensor, ...]  # fp32: the old values
    as_stored: Callable[[int, Tensor], Tensor]  # values, as they will read once in a state tensor


class NewRows(NamedTuple):
    values: Tensor
    when: Tensor | None = None  # a bool for each row; where it is false, nothing is stored


class LibraryRule:
    def __init__(self, handle: object) -> None:
        self._handle = handle

    def __call__(self, rows: Rows) -> list[NewRows]:
        """So that another rule can build on it."""
        return [*map(NewRows, *compiler.apply_rule(self, *rows))]


def update_rows(
    state: Sequence[Tensor],
    bags: Bags,
    grad: Tensor,
    rule: LibraryRule | Callable[[Rows], Any],
    *,
    stochastic_rounding: bool = False,
    seed: Value = 0,
    iter: Value = 0,
    name: str = "update",
) -> tuple[Tensor, ...]:
    """The backward pass of sum-pooled bags and an update of the rows that they name, in one.

    The first state tensor is the table. The rule gives a Tensor or NewRows for each state tensor.
    Copy each result into its state tensor.
    """

    def new_rows(*fields: Any) -> list[NewRows]:
        given = rule(Rows(*fields))
        each = [given] if isinstance(given, NewRows) else as_tuple(given)
        return [rows if isinstance(rows, NewRows) else NewRows(rows) for rows in each]

    handle = rule if isinstance(rule, LibraryRule) else compiler.update_rule(new_rows)
    return compiler.update_rows(
        name, state, _checked(bags), grad, handle, stochastic_rounding, seed, iter
    )


def rowwise_adagrad(
    lr: Value = 0.01,
    eps: Value = 1e-8,
    weight_decay: Value = 0.0,
    decay: Literal["none", "l2", "decoupled"] = "none",
) -> LibraryRule:
    """For the state (table, moment)."""
    return LibraryRule(compiler.rowwise_adagrad(lr, eps, weight_decay, decay))


def ensemble_rowwise_adagrad(
    lr: Value = 0.01,
    eps: Value = 1e-8,
    momentum: Value = 0.9,
    step_ema: Value = 10_000,
    step_swap: Value = 10_000,
    step_start: Value = 0,
    iter: Value = 0,
    step_mode: Literal["none", "counter", "iter"] = "iter",
) -> LibraryRule:
    """For the state (table, moment, average, row_counter, prev_iter)."""
    steps = step_ema, step_swap, step_start, iter, step_mode
    return LibraryRule(compiler.ensemble_rowwise_adagrad(lr, eps, momentum, *steps))
