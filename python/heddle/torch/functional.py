"""The library's operators, with the signatures of torch and torch.nn.functional."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..dsl.binding import refusal
from . import definitions
from .rows import index_of_rows


def _refuse_options(operator: str, **are_set: bool) -> None:
    for option, is_set in are_set.items():
        if is_set:
            raise refusal(f"{operator}: {option} is not supported; use PyTorch's {operator} for it")


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """As `torch.nn.functional.pad`, along any number of axes. It keeps the input's layout."""
    return definitions.pad(input, mode, 0 if value is None else value, True, *pad)


def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """As `torch.masked_fill`."""
    if isinstance(value, Tensor):
        if value.dim() != 0:
            raise refusal(f"masked_fill: a tensor as the value must have rank 0, not {value.dim()}")
        if mask.dtype not in (torch.bool, torch.uint8):
            raise refusal(f"masked_fill: mask must have dtype bool or u8, not {mask.dtype}")
        value = value.to(input.device, non_blocking=input.is_cuda)  # or the host would wait
    return definitions.masked_fill(input, mask, value, False)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """As `torch.masked_scatter`."""
    return definitions.masked_scatter(input, mask, source, False)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """As `torch.masked_select`, which also waits for the GPU to know the result's size."""
    own = (*(1 for _ in range(input.dim() - mask.dim())), *mask.shape)
    sizes = zip(reversed(input.shape), reversed(own), strict=False)
    repeats = math.prod([size for size, of_mask in sizes if of_mask == 1])
    return definitions.masked_select(input, mask, definitions.true_places(mask).item() * repeats)


def cumsum(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.cumsum`."""
    return definitions.cumsum(input, dim, dtype, False)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """As `torch.index_select`."""
    return definitions.index_select(input, dim, index)


def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """As `torch.gather`."""
    _refuse_options("gather", sparse_grad=sparse_grad)
    if not index.numel():  # PyTorch lets it have any rank and type
        index, shape = index.new_empty(0, dtype=torch.int64), index.shape
        return definitions.index_select(input.flatten(), 0, index).view(shape)
    return definitions.gather(input, *index_of_rows(input, dim, index))


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """As `torch.index_add`."""
    return definitions.index_add(input, dim, index, source, alpha, False)


def scatter(input: Tensor, dim: int, index: Tensor, src: Tensor | float) -> Tensor:
    """As `torch.scatter`. Among duplicates the last wins, and each gets the gradient."""
    dim, index, by_rows = index_of_rows(input, dim, index, src)
    return definitions.scatter(input, dim, index, src, by_rows, False)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `torch.scatter_add`."""
    dim, index, by_rows = index_of_rows(input, dim, index, src)
    return definitions.scatter_add(input, dim, index, src, by_rows, False)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `torch.scatter_reduce`."""
    dim, index, by_rows = index_of_rows(input, dim, index, src)
    return definitions.scatter_reduce(input, dim, index, src, reduce, include_self, by_rows, False)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """As `torch.nn.functional.embedding`."""
    _refuse_options("embedding", max_norm=max_norm is not None, sparse=sparse)
    if weight.dim() != 2:
        raise refusal(f"embedding: weight must have rank 2, not {weight.dim()}")
    rows = weight.shape[0]
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise refusal(f"embedding: padding_idx is {padding_idx}, but weight has {rows} rows")
    padding_row = -1 if padding_idx is None else padding_idx % rows
    return definitions.embedding(input, weight, padding_row, scale_grad_by_freq)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.embedding_bag`."""
    _refuse_options(
        "embedding_bag",
        max_norm=max_norm is not None,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse=sparse,
    )
    has_last = include_last_offset and offsets is not None
    return definitions.embedding_bag(
        input, weight, offsets, per_sample_weights, mode, has_last, padding_idx
    )
