"""The override's circular pad. PyTorch's is made of copies, and has no gradient to route."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..operators.torch_state import transforms
from . import definitions


def _is_batched(grad: Tensor) -> bool:
    """As under `vmap`, or with `is_grads_batched`. The forward pass cannot know."""
    return bool(transforms() or torch._C._functorch.is_legacy_batchedtensor(grad))


def _folded(grad: Tensor, pads: Sequence[int]) -> Tensor:
    for at, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        size, later_axes = grad.shape[-1 - at] - before - after, (0, 0) * at
        head, own, tail = grad.split([before, size, after], -1 - at)
        grad = own + pad(head, (*later_axes, size - before, 0))
        grad = grad + pad(tail, (*later_axes, 0, size - after))
    return grad


class CircularPad(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: Tensor, pads: Sequence[int]) -> Tensor:
        ctx.pads = pads
        return definitions.pad(x, "circular", 0, False, *pads)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        if _is_batched(grad):
            return _folded(grad, ctx.pads), None
        return definitions.pad_backward(grad, "circular", False, *ctx.pads), None
