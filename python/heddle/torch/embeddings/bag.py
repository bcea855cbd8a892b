"""One table on one device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import torch

import heddle as hd

from . import arguments
from .optimizers import Numbers, Optimizer, Settings, SettingsCache, initial_state
from .reading import Reading, keep_rows_that_were_read
from .table_operators import Pooling, first_key, pool, update


class EmbeddingBag(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """`torch.nn.EmbeddingBag`, whose backward pass updates the rows that a batch named.

    `weight` and the optimizer's state are buffers, so no other optimizer sees them. While
    `optimizer` is None the table is frozen. Stochastic rounding takes its bits from `seed`.
    """

    weight: torch.Tensor
    step: torch.Tensor

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        optimizer: Optimizer | None,
        mode: Literal["sum", "mean"] = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        seed: int = 0,
        device: torch.device | str | None = None,
        dtype: torch.dtype = torch.bfloat16,
    ) -> None:
        super().__init__()
        rows = arguments.whole_number("num_embeddings", num_embeddings, 1, arguments.MOST_ROWS)
        width = arguments.whole_number("embedding_dim", embedding_dim, 1, arguments.MOST_ROWS)
        if mode not in ("sum", "mean"):
            raise hd.Error(f"a fused optimizer needs the mode 'sum' or 'mean', not {mode!r}")
        if dtype not in (torch.bfloat16, torch.float32):
            raise hd.Error(f"dtype must be torch.bfloat16 or torch.float32, but is {dtype}")
        if padding_idx is not None:
            padding_idx = arguments.whole_number("padding_idx", padding_idx, -rows, rows - 1) % rows
        self.num_embeddings, self.embedding_dim, self.optimizer = rows, width, optimizer
        self.mode, self.padding_idx = mode, padding_idx
        self.include_last_offset, seed = include_last_offset, arguments.checked_seed(seed)

        self.register_buffer("weight", torch.empty(rows, width, device=device, dtype=dtype))
        state = initial_state(optimizer, self.weight)
        for name, tensor in state.items():
            self.register_buffer(name, tensor)
        self._state_names = tuple(state)
        self.register_buffer("step", self.weight.new_zeros((), dtype=torch.int64))
        self._key_shifts, self._numbers = torch.tensor([first_key(seed)], device="cpu"), Numbers()
        self._settings = SettingsCache(self._state_names)
        self._settings.of(optimizer)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the table as PyTorch does, and clears the optimizer's state."""
        self.weight.normal_()
        if self.padding_idx is not None:
            self.weight[self.padding_idx] = 0
        for name in *self._state_names, "step":
            getattr(self, name).zero_()

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if torch.compiler.is_compiling():  # a graph cannot hold a backward pass that writes
            return torch.compiler.disable(self._forward)(input, offsets, per_sample_weights)
        return self._forward(input, offsets, per_sample_weights)

    def _forward(self, index: torch.Tensor, offsets: Any, weights: Any) -> torch.Tensor:
        table = self.weight
        device, includes_last = table.device, bool(self.include_last_offset)
        arguments.check_integers("input", index, device, (1, 2))
        if (index.ndim == 1) == (offsets is None):
            raise hd.Error("input must have rank 1 with offsets, or rank 2 without")
        if weights is not None:
            arguments.check_weights("per_sample_weights", weights, index)
            if self.mode != "sum":
                raise hd.Error(f"per_sample_weights go with the mode 'sum', not {self.mode!r}")
            weights = weights.flatten()
        if offsets is None:
            offsets = torch.arange(len(index) + 1, device=device) * index.shape[1]
            index, includes_last = index.flatten(), True
        arguments.check_integers("offsets", offsets, device)
        # Autograd calls a backward pass only for an input that needs a gradient.
        anchor = torch.empty(0, device=device, requires_grad=self.optimizer is not None)
        pooling = Pooling(self.mode, includes_last, self.padding_idx)
        pooled = _Lookup.apply(anchor, weights, index, offsets, pooling, self)
        if weights is not None and weights.requires_grad and pooled.requires_grad:
            pooled.grad_fn.reading = Reading(self, table, index, pooling)  # which is its ctx
        return pooled

    def _update(
        self, bags: tuple[Any, ...], grad: Any, pooling: Pooling, settings: Settings
    ) -> None:
        rule, numbers, is_stochastic = settings
        table, step, device = self.weight, self.step, grad.device
        if self._key_shifts.device != device:
            self._key_shifts = self._key_shifts.to(device)
        state = [getattr(self, name) for name in self._state_names]
        given = self._key_shifts, step, self._numbers.on(device, numbers)
        keep_rows_that_were_read(self)
        update(*bags, grad, *given, rule, is_stochastic, *pooling, table, *state)
        step.add_(1)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        """`model.bfloat16()` must not round the moments, so all keep their types."""
        return super()._apply(arguments.only_moving(fn), recurse)

    def extra_repr(self) -> str:
        sizes = f"{self.num_embeddings}, {self.embedding_dim}"
        return f"{sizes}, mode={self.mode!r}, optimizer={self.optimizer}"


class _Lookup(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(
        ctx: Any,
        _: Any,
        weights: Any,
        index: Any,
        offsets: Any,
        pooling: Pooling,
        bag: EmbeddingBag,
    ) -> torch.Tensor:
        ctx.pooling, ctx.bag, ctx.settings = pooling, bag, bag._settings.of(bag.optimizer)
        ctx.save_for_backward(index, offsets, weights)
        return pool(bag.weight, index, offsets, weights, True, *pooling)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> Any:
        # Only create_graph=True needs the wrapper, which is slow.
        return (_backward_once if torch.is_grad_enabled() else _backward)(ctx, grad)


def _backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    (index, offsets, weights), grad, of_weights = ctx.saved_tensors, grad.contiguous(), None
    if ctx.needs_input_grad[1]:
        of_weights = ctx.reading.gradient(offsets, grad)
    if ctx.needs_input_grad[0]:
        ctx.bag._update((index, offsets, weights), grad, ctx.pooling, ctx.settings)
    return None, of_weights, None, None, None, None


_backward_once = torch.autograd.function.once_differentiable(_backward)
