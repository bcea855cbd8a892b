"""Peers in Triton, each in the configurations that win on an H200 at some size.

Each takes the workload's arguments. Unlike Heddle they check no index, and assume the workload's
widths and layouts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import torch
import triton_kernels as kernels
from implementations import Implementation
from indexed_sum import SUMS, IndexedSum
from torch import Tensor
from torch_peers import Peer
from triton import cdiv, next_power_of_2
from workloads import BF16, Case

SILU_PADS = "1,1,1,1,2,0"  # as in operators.cpp


def _as_three(values: Sequence[int], filler: int) -> tuple[int, ...]:
    return (*[filler] * (3 - len(values)), *values)


def _padding(how: Implementation, x: Tensor) -> tuple[list[int], list[int]]:
    """For each axis after the channels, the pad before it and its padded size."""
    pads = [int(each) for each in how.options.get("pads", SILU_PADS).split(",")]
    before, after = pads[-2::-2], pads[::-2]
    return before, [sum(parts) for parts in zip(before, x.shape[2:], after, strict=True)]


def pad(how: Implementation, by_rows: bool, block: int, warps: int, x: Tensor) -> Tensor:
    sizes, (before, padded) = x.shape[2:], _padding(how, x)
    channels = 1 if x.is_contiguous() else x.shape[1]
    if channels > 1:
        out = x.new_empty(len(x), *padded, channels).movedim(-1, 1)
    else:
        out = x.new_empty(*x.shape[:2], *padded)
    form = _as_three(sizes, 1), _as_three(padded, 1), _as_three(before, 0)
    kind = how.options.get("mode", "replicate"), how.operator == "silu_pad"
    if by_rows:
        kernel, count = kernels.pad_rows, out.numel() // padded[-1]
        inner = next_power_of_2(sizes[-1])
    else:
        kernel, count, inner = kernels.pad_elements, out.numel() // channels, channels
    each = max(block // inner, 1)
    kernel[(cdiv(count, each),)](x, out, count, *form, *kind, inner, each, num_warps=warps)
    return out


def pad_peers(how: Implementation, x: Tensor) -> list[Peer]:
    before, padded = _padding(how, x)
    peers: list[Peer] = []
    if len(x) * (x.shape[1] if x.is_contiguous() else 1) * math.prod(padded) < 2**31 - 4096:
        peers += [partial(pad, how, False, block, 4) for block in (4096, 1024)]
    if x.is_contiguous() and (before[-1], padded[-1]) == (1, x.shape[-1] + 2):
        peers += [partial(pad, how, True, *config) for config in ((2048, 1), (2048, 2), (1024, 2))]
    return peers


def normalize(operator: str, warps: int, x: Tensor, *weight: Tensor) -> Tensor:
    out = torch.empty_like(x)
    getattr(kernels, operator)[(len(x),)](x, *weight, out, x.shape[1], num_warps=warps)
    return out


def index_select(rows: int, table: Tensor, index: Tensor) -> Tensor:
    count, width = len(index), table.shape[1]
    out = table.new_empty(count, width)
    kernels.copy_rows[(cdiv(count, rows),)](table, index, out, count, width, rows)
    return out


def sum_segments(parts: IndexedSum, order: Tensor | None, starts: Tensor, step: int) -> Tensor:
    out = parts.rows.new_empty(parts.shape) if parts.base is None else parts.base
    width, columns = out.shape[1], 128
    tensors = parts.rows, parts.picks, parts.weights, order, starts, parts.base, out
    grid = len(out), width // columns
    kernels.sum_segments[grid](*tensors, len(parts.keys), width, step, columns, num_warps=1)
    return out


def embedding_bag(step: int, index: Tensor, table: Tensor, offsets: Tensor) -> Tensor:
    return sum_segments(IndexedSum(table, index, len(offsets), picks=index), None, offsets, step)


def sum_after_sorting(how: Implementation, step: int, *args: Tensor) -> Tensor:
    parts = IndexedSum.of(how, args)
    return sum_segments(parts, *parts.grouped(), step)


def sum_by_lists(how: Implementation, columns: int, warps: int, *args: Tensor) -> Tensor:
    parts = IndexedSum.of(how, args)
    count, width = parts.rows.shape
    each, block = count // parts.key_count, 128
    filled = parts.keys.new_zeros(parts.key_count, dtype=torch.int32)
    lists, out = filled.new_empty(count), parts.rows.new_empty(parts.shape)
    kernels.list_entries[(cdiv(count, block),)](parts.keys, filled, lists, count, each, block)
    tensors = parts.rows, parts.weights, lists, out
    kernels.sum_lists[(out.numel() // columns,)](*tensors, width, each, columns, num_warps=warps)
    return out


def sum_atomically(
    how: Implementation, dtype: torch.dtype, entries: int, columns: int, *args: Tensor
) -> Tensor:
    parts = IndexedSum.of(how, args)
    base, count, width = parts.base, len(parts.keys), parts.rows[0].numel()
    sums = parts.rows.new_zeros(parts.shape, dtype=dtype) if base is None else base.to(dtype)
    tensors = parts.rows, parts.picks, parts.weights, parts.keys, sums
    grid = cdiv(count, entries), width // columns
    kernels.add_atomically[grid](*tensors, count, width, entries, columns)
    if base is None:
        return sums.to(parts.rows.dtype)
    return base if sums is base else base.copy_(sums)


def sum_peers(how: Implementation, width: int) -> dict[str, list[Peer]]:
    def atomics(dtype: torch.dtype, *tiles: tuple[int, int]) -> list[Peer]:
        return [partial(sum_atomically, how, dtype, *tile) for tile in tiles]

    if width == 1:  # a single bf16 is added by compare-and-swap, which loses to eager PyTorch
        return {"triton_fp32_atomic": atomics(torch.float32, (128, 1))}
    if how.operator == "moe_combine":
        return {"triton": [partial(sum_by_lists, how, *config) for config in ((512, 1), (1024, 4))]}
    is_wide = width > 128
    in_fp32 = [(1, width), (1, 1024)] if is_wide else [(32, 32), (128, 32), (16, 64)]
    in_bf16 = [(1, width), (8, 256)] if is_wide else [(16, 64), (64, 64), (32, 128), (8, 128)]
    return {
        "triton": [partial(sum_after_sorting, how, step) for step in (4, 8)],
        "triton_fp32_atomic": atomics(torch.float32, *in_fp32),
        "triton_bf16_atomic": atomics(BF16, *in_bf16),
    }


def triton_peers(case: Case, how: Implementation) -> dict[str, list[Peer]]:
    if how.operator in SUMS:
        return sum_peers(how, IndexedSum.of(how, case.args).rows[0].numel())
    if how.operator in ("pad", "silu_pad"):
        return {"triton": pad_peers(how, case.args[0])}
    if how.operator in ("rms_norm", "softmax"):
        return {"triton": [partial(normalize, how.operator, warps) for warps in (4, 8)]}
    if how.operator == "index_select":
        return {"triton": [partial(index_select, 16)]}
    if how.operator == "embedding_bag":
        return {"triton": [partial(embedding_bag, step) for step in (8, 32)]}
    return {}
