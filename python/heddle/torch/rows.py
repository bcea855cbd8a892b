"""Knows an index that was expanded along rows, as graph libraries pass it."""

from __future__ import annotations

import torch


def index_of_rows(
    x: torch.Tensor, dim: int, index: torch.Tensor, src: object = None
) -> tuple[int, torch.Tensor, bool]:
    """The axis, the index, and whether that now has one element for each whole row of `x`."""
    shape, strides, rank = index.shape, index.stride(), x.dim()
    if 0 not in strides or len(shape) != rank or not -rank <= dim < rank:
        return dim, index, False
    if index.dtype not in (torch.int32, torch.int64):  # the library's error names it
        return dim, index, False
    if isinstance(src, torch.Tensor) and (src.shape != shape or src.dtype != x.dtype):
        return dim, index, False
    own, sizes, rows = dim % rank, x.shape, index
    for axis in range(rank):
        if axis == own:
            continue
        if shape[axis] != sizes[axis]:
            return dim, index, False
        if strides[axis] == 0 and shape[axis] > 1:
            rows = rows.narrow(axis, 0, 1)
    return own, rows, rows is not index
