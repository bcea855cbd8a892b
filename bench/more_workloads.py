"""Workloads beside the yardstick's: users' operators, huge tensors, extreme masks and skew."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
from workloads import (
    WORKLOADS,
    Case,
    M,
    index_add,
    masked_scatter,
    masked_select,
    nbytes,
    randn,
    zipf,
)


def rms_norm(rows: int, width: int) -> Case:
    x, weight = randn(rows, width), randn(width)
    return Case((x, weight), lambda x, w: F.rms_norm(x, (width,), w, 1e-6), nbytes(x, x, weight))


def softmax(rows: int, width: int) -> Case:
    x = randn(rows, width)
    return Case((x,), lambda x: x.softmax(-1), 2 * nbytes(x))


def transpose(rows: int, columns: int) -> Case:
    x = randn(rows, columns)
    return Case((x,), lambda x: x.t().contiguous(), 2 * nbytes(x))


def large_silu_pad(channels_last: bool) -> Case:
    shape = (1, 128, 17, 1080, 1920)
    x = randn(shape[0], *shape[2:], shape[1]).movedim(-1, 1) if channels_last else randn(*shape)

    def peer(x: torch.Tensor) -> torch.Tensor:
        # PyTorch's replicate pad refuses 2^31 elements, so it gets 16 channels at a time.
        parts = [F.pad(F.silu(part), (1, 1, 1, 1, 2, 0), "replicate") for part in x.split(16, 1)]
        return torch.cat(parts, 1)

    return Case((x,), peer, nbytes(x) + 2 * 128 * 19 * 1082 * 1922, compiles=False)


def reflect_pad_backward(shape: tuple[int, ...], pad: int) -> Case:
    x = randn(*shape)
    grad = randn(*shape[:2], *(size + 2 * pad for size in shape[2:]))
    backward = torch.ops.aten.reflection_pad2d_backward
    return Case((grad, x), lambda g, x: backward(g, x, [pad] * 4), nbytes(grad, x))


def circular_pad_backward(shape: tuple[int, ...], pad: int) -> Case:
    """PyTorch has no kernel for it, so the peer copies the middle and adds the eight borders."""
    grad = randn(*shape[:2], *(size + 2 * pad for size in shape[2:]))

    def peer(grad: torch.Tensor) -> torch.Tensor:
        out = grad[..., pad:-pad, pad:-pad].clone()
        first, last = slice(None, pad), slice(-pad, None)
        moves = [(slice(None), slice(pad, -pad)), (first, last), (last, first)]
        for (row, from_row), (column, from_column) in list(product(moves, moves))[1:]:
            out[..., row, column] += grad[..., from_row, from_column]
        return out

    return Case((grad,), peer, nbytes(grad, grad[..., pad:-pad, pad:-pad]))


def skewed(workload: str, argument: int, every: int) -> Case:
    """The workload and its floor, with every n-th element of one argument made 0."""
    case = WORKLOADS[workload]()
    case.args[argument][::every] = 0
    return case


def all_the_same(count: int, rows: int) -> torch.Tensor:
    return zipf(count, rows).zero_()


def uneven_bins(change: Callable[[torch.Tensor, torch.Tensor, torch.Tensor], object]) -> Case:
    """scatter_add_bins and its floor, after a change to its index or its terms."""
    case = WORKLOADS["accumulate.scatter_add_bins"]()
    change(*case.args)
    # torch.compile adds a bf16 value by compare-and-swap, which is unbounded on a contended bin.
    return replace(case, compiles=False)


def draw_zipf(bins: torch.Tensor, index: torch.Tensor, terms: torch.Tensor) -> None:
    index.copy_(zipf(len(index), len(bins)))


def name_one_bin(bins: torch.Tensor, index: torch.Tensor, terms: torch.Tensor) -> None:
    index.zero_()


def spread_terms(bins: torch.Tensor, index: torch.Tensor, terms: torch.Tensor) -> None:
    terms.mul_(torch.randint_like(terms, -30, 31).exp2())


MORE_WORKLOADS: dict[str, Callable[[], Case]] = {
    "pad.reflect2d_backward": partial(reflect_pad_backward, (32, 64, 256, 256), 3),
    "pad.circular2d_backward": partial(circular_pad_backward, (32, 64, 256, 256), 2),
    "user.rms_norm": partial(rms_norm, 32_768, 4096),
    "user.softmax": partial(softmax, 32_768, 4096),
    "user.transpose": partial(transpose, 16_384, 8192),
    "large.silu_pad3d": partial(large_silu_pad, False),
    "large.silu_pad3d_ndhwc": partial(large_silu_pad, True),
    "density.masked_flat_0.001": partial(masked_scatter, (128 * M,), (128 * M,), 0.001),
    "density.masked_flat_0.999": partial(masked_scatter, (128 * M,), (128 * M,), 0.999),
    "density.masked_select_0.001": partial(masked_select, 128 * M, 0.001),
    "density.masked_select_0.999": partial(masked_select, 128 * M, 0.999),
    "skew.index_add_graph_half": partial(skewed, "accumulate.index_add_graph", 1, 2),
    "skew.index_add_graph_all": partial(skewed, "accumulate.index_add_graph", 1, 1),
    "skew.index_add_small_zipf": partial(index_add, 2000, 128, 20_000, zipf),
    "skew.index_add_small_all": partial(index_add, 2000, 128, 20_000, all_the_same),
    "skew.embedding_bag_one_bag": partial(skewed, "accumulate.embedding_bag", 2, 1),
    "skew.rowwise_adagrad_one_row": partial(skewed, "accumulate.rowwise_adagrad", 2, 1),
    "skew.scatter_add_bins_zipf": partial(uneven_bins, draw_zipf),
    "skew.scatter_add_bins_one": partial(uneven_bins, name_one_bin),
    "skew.scatter_add_bins_spread": partial(uneven_bins, spread_terms),
    "stored.index_add_graph": WORKLOADS["accumulate.index_add_graph"],
    "stored.message_passing": WORKLOADS["fused.message_passing"],
}
