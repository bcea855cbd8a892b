"""Gradients, in reverse mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .binding import as_tuple, compiler
from .define import giving_tuples
from .tensor import Tensor

Tensors = Tensor | Sequence[Tensor]


def gradients(outputs: Tensors, output_gradients: Tensors, inputs: Tensors) -> tuple[Tensor, ...]:
    """The gradient of each input, given one for each output."""
    return compiler.gradients(as_tuple(outputs), as_tuple(output_gradients), as_tuple(inputs))


def stop_gradient(x: Tensor) -> Tensor:
    return x.detach()


def custom_gradient(y: Tensor, inputs: Tensors, rule: Callable[[Tensor], Any]) -> Tensor:
    """The values of `y`, whose gradient goes to `inputs` by `rule`, and nowhere else."""
    return compiler.custom_gradient(y, as_tuple(inputs), giving_tuples(rule))


class SplitGradients(NamedTuple):
    forward: tuple[Tensor, ...]  # the outputs, and then the saved tensors that are not among them
    saved: tuple[Tensor, ...]
    restored: tuple[Tensor, ...]  # a placeholder for each of those
    gradients: tuple[Tensor, ...]


def split_gradients(
    outputs: Tensors,
    output_gradients: Tensors,
    inputs: Tensors,
    *,
    saved: Sequence[Tensor] = (),
    recomputed: Sequence[Tensor] = (),
    is_complete: bool = False,
) -> SplitGradients:
    """Like `gradients`, but what is dear to compute, such as row statistics, is saved."""
    given = as_tuple(outputs), as_tuple(output_gradients), as_tuple(inputs)
    return SplitGradients(*compiler.split_gradients(*given, saved, recomputed, is_complete))
