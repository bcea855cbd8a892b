"""Workloads beside the yardstick's: users' operators, huge tensors, extreme masks and skew."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from workloads import WORKLOADS, Case, M, masked_scatter, masked_select, nbytes, randn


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


def skewed(workload: str, argument: int, every: int) -> Case:
    """The workload and its floor, with every n-th element of one argument made 0."""
    case = WORKLOADS[workload]()
    case.args[argument][::every] = 0
    return case


MORE_WORKLOADS: dict[str, Callable[[], Case]] = {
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
    "skew.embedding_bag_one_bag": partial(skewed, "accumulate.embedding_bag", 2, 1),
    "skew.rowwise_adagrad_one_row": partial(skewed, "accumulate.rowwise_adagrad", 2, 1),
}

# The most that each may take as a multiple of its floor, as targets.csv gives for the others.
MORE_TARGETS = {
    **{name: 1.2 for name in MORE_WORKLOADS if name.startswith("user.")},
    **{name: 1.25 * 1.15 for name in MORE_WORKLOADS if name.startswith("large.")},
}
