"""The inputs of each case, its PyTorch peer, and its least memory traffic."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from workloads import BF16, DEVICE, M, nbytes, randn, touched, uniform, with_channels_last

Tensors = tuple[Tensor, ...]


@dataclass
class Case:
    args: tuple[Any, ...]  # tensors and numbers, in the order of the operator's signature
    peer: Callable[..., Any]  # PyTorch as one would write it
    least_bytes: int | None = None  # else every argument and every output, once
    reference: Callable[..., Any] | None = None  # else the peer. It is given fp32 or fp64
    compiled_peer: Callable[..., Any] | None = None  # else the peer
    may_differ: float = 0.0  # the share of integer and fp8 results
    not_learned: tuple[int, ...] = ()  # the positions of floats whose gradient is not wanted


def widened(x: Tensor) -> Tensor:
    """In fp32, unless it has more bits."""
    return x if x.dtype == torch.float64 else x.float()


def images(*shape: int, last: bool) -> Tensor:
    return with_channels_last(randn(*shape)) if last else randn(*shape)


def offsets_of(lengths: Tensor) -> Tensor:
    return F.pad(lengths.cumsum(0), (1, 0))


def heads_of(n: int, packed: bool) -> Tensors:
    """q, k and v, dense or as slices of one projection's output."""
    parts = randn(n, 48, 128).split((32, 8, 8), 1)
    return parts if packed else tuple(part.contiguous() for part in parts)


def add_rms_norm(n: int) -> Case:
    def peer(x: Tensor, residual: Tensor, w: Tensor) -> Tensors:
        h = x + residual
        return F.rms_norm(h, (4096,), w, 1e-6), h

    def reference(x: Tensor, residual: Tensor, w: Tensor) -> Tensors:
        h = x + residual
        h = h + (h.to(BF16) - h).detach()  # rounds the values, but not their gradient
        return F.rms_norm(h, (4096,), w, 1e-6), h

    return Case((randn(n, 4096), randn(n, 4096), randn(4096)), peer, reference=reference)


def rms_norm_backward(n: int) -> Case:
    def composed(dy: Tensor, x: Tensor, w: Tensor, rstd: Tensor) -> Tensors:
        unit, scaled = x.float() * rstd[:, None], dy.float() * w.float()
        dx = (scaled - unit * (scaled * unit).mean(1, keepdim=True)) * rstd[:, None]
        return dx.to(x.dtype), (dy.float() * unit).sum(0).to(x.dtype)

    def fused(dy: Tensor, x: Tensor, w: Tensor, rstd: Tensor) -> Tensors:
        backward = torch.ops.aten._fused_rms_norm_backward
        return backward(dy, x, [4096], rstd[:, None], w, [True, True])

    x = randn(n, 4096)
    args = randn(n, 4096), x, randn(4096), (x.float().square().mean(1) + 1e-6).rsqrt()
    return Case(args, fused, reference=composed, compiled_peer=composed)


def layer_norm(n: int, d: int = 4096, statistics: bool = False) -> Case:
    def peer(x: Tensor, w: Tensor, b: Tensor) -> Tensors:
        y, mean, rstd = torch.native_layer_norm(x, (d,), w, b, 1e-5)
        return (y, mean[:, 0], rstd[:, 0]) if statistics else (y,)

    return Case((randn(n, d) + 1, randn(d), randn(d)), peer)


def rope(n: int, interleaved: bool = False, packed: bool = False) -> Case:
    def peer(q: Tensor, k: Tensor, position: Tensor, table: Tensor) -> Tensors:
        cos, sin = table[position][:, None].chunk(2, -1)

        def rotate(x: Tensor) -> Tensor:
            a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
            parts = a * cos - b * sin, b * cos + a * sin
            return torch.stack(parts, -1).flatten(-2) if interleaved else torch.cat(parts, -1)

        return rotate(q), rotate(k)

    (q, k, _), position = heads_of(n, packed), uniform(n, 32768)
    least = nbytes(q, q, k, k, position) + touched(position, 128)
    return Case((q, k, position, randn(32768, 128)), peer, least)


def swiglu(n: int) -> Case:
    return Case((randn(n, 2 * 14336),), lambda x: F.silu(x[:, :14336]) * x[:, 14336:])


def cross_entropy(n: int, vocab: int, gradient: bool = False) -> Case:
    def loss(x: Tensor, target: Tensor) -> Tensors:
        return (F.cross_entropy(x, target, reduction="none"),)

    def both(x: Tensor, target: Tensor) -> Tensors:
        logs = x.log_softmax(1)
        ones = torch.ones_like(logs[:, 0])
        losses, total = torch.ops.aten.nll_loss_forward(logs, target, None, 0, -100)
        grad = torch.ops.aten.nll_loss_backward(ones, logs, target, None, 0, -100, total)
        return losses, torch.ops.aten._log_softmax_backward_data(grad, logs, 1, x.dtype)

    target = uniform(n, vocab)
    target[::17] = -100
    return Case((randn(n, vocab) * 3, target), both if gradient else loss)


def kv_cache_write(n: int, packed: bool = False) -> Case:
    def peer(k: Tensor, v: Tensor, slot: Tensor, k_cache: Tensor, v_cache: Tensor) -> Tensors:
        k_cache.view(-1, 8, 128).index_copy_(0, slot, k)
        v_cache.view(-1, 8, 128).index_copy_(0, slot, v)
        return k_cache, v_cache

    # Through a view, torch.compile copies the cache.
    def indexed(k: Tensor, v: Tensor, slot: Tensor, k_cache: Tensor, v_cache: Tensor) -> None:
        k_cache[slot // 16, slot % 16] = k
        v_cache[slot // 16, slot % 16] = v

    (_, k, v), slot = heads_of(n, packed), torch.randperm(8192 * 16, device=DEVICE)[:n]
    caches = randn(8192, 16, 8, 128), randn(8192, 16, 8, 128)
    return Case((k, v, slot, *caches), peer, nbytes(k, k, v, v, slot), compiled_peer=indexed)


def quantize(n: int, fp8: bool) -> Case:
    def peer(x: Tensor) -> Tensors:
        scale = x.abs().amax(1).float().clamp(min=1e-10) / (448 if fp8 else 127)
        v = x.float() * (1 / scale)[:, None]
        return v.clamp(-448, 448).to(torch.float8_e4m3fn) if fp8 else v.round().to(
            torch.int8
        ), scale

    # PyTorch divides by a constant through its reciprocal, which breaks some ties the other way.
    return Case((randn(n, 4096),), peer, may_differ=5e-3)


def moe_route_permute(n: int) -> Case:
    def rest(x: Tensor, best: Tensor, expert: Tensor) -> Tensors:
        keys, order = expert.flatten().sort(stable=True)
        starts = torch.searchsorted(keys, torch.arange(65, device=x.device))
        return expert, widened(best).softmax(1), order.int(), starts.int(), x[order // 8]

    def reference(logits: Tensor, x: Tensor) -> Tensors:  # topk breaks ties in no fixed way
        best, expert = logits.sort(dim=1, descending=True, stable=True)
        return rest(x, best[:, :8], expert[:, :8])

    args = randn(n, 64), randn(n, 2048)
    return Case(args, lambda logits, x: rest(x, *logits.topk(8)), reference=reference)


def jagged(n: int, to_padded: bool) -> Case:
    def composed(values: Tensor, offsets: Tensor) -> Tensor:
        at = offsets[:-1, None] + torch.arange(256, device=values.device)
        inside = (at < offsets[1:, None])[..., None]
        return torch.where(inside, values[at.clamp(max=len(values) - 1)], 0)

    def pad(values: Tensor, offsets: Tensor) -> Tensor:
        return torch.ops.aten._jagged_to_padded_dense_forward(values, [offsets], [256], 0.0)

    def unpad(padded: Tensor, offsets: Tensor, total: int) -> Tensor:
        return torch.ops.aten._padded_dense_to_jagged_forward(padded, [offsets], total)

    offsets = offsets_of(uniform(n, 257))
    values = randn(int(offsets[-1]), 128)
    if to_padded:
        return Case((values, offsets), pad, reference=composed, compiled_peer=composed)
    return Case((randn(n, 256, 128), offsets, len(values)), unpad, nbytes(values, values, offsets))


def causal_conv1d(n: int, last: bool = False) -> Case:
    def peer(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.silu(F.conv1d(x, w[:, None], bias, padding=3, groups=4096)[..., :-3])

    def shifted(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        past = F.pad(x, (3, 0)).float()
        terms = (past[..., k : k + x.shape[2]] * w[:, k, None] for k in range(4))
        return F.silu(sum(terms) + bias[:, None]).to(x.dtype)

    args = images(n, 4096, 2048, last=last), randn(4096, 4), randn(4096)
    return Case(args, peer, compiled_peer=shifted)


def linear_recurrence(n: int, time: int = 4096) -> Case:
    def doubling(a: Tensor, b: Tensor) -> Tensor:
        step = 1
        while step < time:
            b = torch.cat([b[:, :step], torch.addcmul(b[:, step:], a[:, step:], b[:, :-step])], 1)
            a = torch.cat([a[:, :step], a[:, step:] * a[:, :-step]], 1)
            step *= 2
        return b

    def scan(a: Tensor, b: Tensor) -> Tensor:
        from torch._higher_order_ops.associative_scan import associative_scan

        def combine(p: Tensors, q: Tensors) -> Tensors:
            return p[0] * q[0], p[1] * q[0] + q[1]

        return associative_scan(combine, (a.float(), b.float()), 1)[1].to(a.dtype)

    args = (randn(n, time, 2048) + 3).sigmoid(), randn(n, time, 2048)
    return Case(args, doubling, compiled_peer=scan)


def group_norm_silu_pad(n: int, last: bool = False) -> Case:
    def peer(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.pad(F.silu(F.group_norm(x, 32, w, bias)), (1, 1, 1, 1), "replicate")

    return Case((images(n, 128, 256, 256, last=last), randn(128), randn(128)), peer)


def upsample_backward(n: int) -> Case:
    def peer(grad: Tensor) -> Tensor:
        backward = torch.ops.aten.upsample_bilinear2d_backward
        return backward(grad, (256, 256), (n, 64, 128, 128), False)

    return Case((randn(n, 64, 256, 256),), peer)


def grid_sample_backward(n: int, last: bool = False) -> Case:
    def peer(grad: Tensor, grid: Tensor) -> Tensor:
        wide = grad.float()  # PyTorch wants one type, and a bf16 grid is too coarse
        backward = torch.ops.aten.grid_sampler_2d_backward
        return backward(wide, wide, grid, 0, 0, False, [True, False])[0].to(grad.dtype)

    identity = torch.eye(2, 3, device=DEVICE).expand(n, 2, 3)
    grid = F.affine_grid(identity, (n, 64, 128, 128), align_corners=False)
    grid = (grid + 0.02 * torch.randn_like(grid)).contiguous()
    return Case((images(n, 64, 128, 128, last=last), grid), peer)


def edge_softmax(n: int, csr: bool = False) -> Case:
    def scattered(score: Tensor, head: Tensor, nodes: int) -> Tensor:
        wide, index = widened(score), head[:, None].expand(-1, 8)
        peak = wide.new_full((nodes, 8), -torch.inf).scatter_reduce_(
            0, index, wide.detach(), "amax"
        )
        power = (wide - peak[head]).exp()
        return (power / wide.new_zeros(nodes, 8).index_add_(0, head, power)[head]).to(score.dtype)

    def segmented(score: Tensor, offsets: Tensor) -> Tensor:
        def spread(x: Tensor, how: str) -> Tensor:
            each = torch.segment_reduce(x, how, offsets=offsets, unsafe=True)
            return each.repeat_interleave(offsets.diff(), 0, output_size=n)

        power = (widened(score) - spread(score.detach(), "max")).exp()
        return (power / spread(power, "sum")).to(score.dtype)

    nodes = max(n // 32, 1)
    score, head = randn(n, 8), uniform(n, nodes)
    if csr:
        return Case((score, offsets_of(head.bincount(minlength=nodes))), segmented)
    return Case((score, head, nodes), scattered)


def segment_max(n: int) -> Case:
    offsets = offsets_of(uniform(n, 63) + 1)
    args = randn(int(offsets[-1]), 128), offsets
    return Case(args, lambda x, at: torch.segment_reduce(x, "max", offsets=at, unsafe=True))


def column_sum(n: int) -> Case:
    return Case((randn(n, 4096),), lambda x: x.sum(0))


def nhwc_pad(n: int) -> Case:
    args = (randn(n, 64, 224, 224),)
    return Case(args, lambda x: F.pad(x, (1, 1, 1, 1)).permute(0, 2, 3, 1).contiguous())


def depthwise_conv2d(n: int, last: bool = False) -> Case:
    args = images(n, 128, 112, 112, last=last), randn(128, 3, 3)
    return Case(args, lambda x, w: F.conv2d(x, w[:, None], padding=1, groups=128))


def layer_norm_backward(n: int) -> Case:
    def composed(dy: Tensor, x: Tensor, w: Tensor, mean: Tensor, rstd: Tensor) -> Tensors:
        unit, scaled = (x.float() - mean[:, None]) * rstd[:, None], dy.float() * w.float()
        rest = scaled - scaled.mean(1, keepdim=True)
        dx = (rest - unit * (scaled * unit).mean(1, keepdim=True)) * rstd[:, None]
        return dx.to(x.dtype), (dy.float() * unit).sum(0).to(x.dtype), dy.sum(0)

    def fused(dy: Tensor, x: Tensor, w: Tensor, mean: Tensor, rstd: Tensor) -> Tensors:
        backward = torch.ops.aten.native_layer_norm_backward
        return backward(dy, x, [4096], mean[:, None], rstd[:, None], w, w, [True] * 3)

    x = randn(n, 4096)
    args = randn(n, 4096), x, randn(4096), x.float().mean(1), x.float().var(1).rsqrt()
    return Case(args, fused, reference=composed, compiled_peer=composed)


def l2_normalize(n: int) -> Case:
    return Case((randn(n, 32, 128),), lambda x: F.normalize(x, dim=-1))


def softmax_backward(n: int) -> Case:
    args = randn(n, 4096), randn(n, 4096).softmax(1)
    return Case(args, lambda dy, y: torch.ops.aten._softmax_backward_data(dy, y, 1, y.dtype))


def quantize_blocks(n: int) -> Case:
    def peer(x: Tensor) -> Tensors:
        blocks = x.view(n, 32, 128)
        scale = blocks.abs().amax(2).float().clamp(min=1e-10) / 448
        v = blocks.float() * (1 / scale)[..., None]
        return v.clamp(-448, 448).to(torch.float8_e4m3fn), scale

    return Case((randn(n, 4096),), peer, may_differ=5e-3)


def adamw(n: int) -> Case:
    def peer(w: Tensor, m: Tensor, v: Tensor, grad: Tensor) -> Tensors:
        g = grad.float()
        first, second = m * 0.9 + g * 0.1, v * 0.99 + g * g * 0.01
        after = w * 0.999 - first / (second.sqrt() + 1e-8) * 0.01
        return after, first, second, after.to(grad.dtype)

    state = randn(n).float(), randn(n).float(), randn(n).float().square()
    return Case((*state, randn(n)), peer, nbytes(*state, *state) + 4 * n)


def sum_to_go(n: int, shape: tuple[int, ...]) -> Case:
    return Case((randn(n, *shape),), lambda x: x.flip(1).cumsum(1).flip(1))


def channel_moments(n: int, last: bool = False) -> Case:
    def peer(x: Tensor) -> Tensors:
        wide = torch.promote_types(x.dtype, torch.float32)
        return x.mean((0, 2, 3), dtype=wide), x.to(wide).square().mean((0, 2, 3))

    return Case((images(n, 128, 112, 112, last=last) + 1,), peer)


def max_pool2d(n: int, last: bool = False) -> Case:
    return Case((images(n, 128, 112, 112, last=last),), lambda x: F.max_pool2d(x, 3, 2, 1))


def box_blur(n: int, last: bool = False) -> Case:
    args = (images(n, 128, 112, 112, last=last),)
    return Case(args, lambda x: F.avg_pool2d(F.pad(x, (1, 1, 1, 1), "replicate"), 3, 1))


def softmax(n: int, width: int) -> Case:
    return Case((randn(n, width) * 3,), lambda x: x.softmax(1))


def rms_norm(n: int, width: int) -> Case:
    return Case((randn(n, width), randn(width)), lambda x, w: F.rms_norm(x, (width,), w, 1e-6))


# Each of these takes rows of any width from one bundle.
SWEPT: dict[str, Callable[[int, int], Case]] = {
    "any_softmax": softmax,
    "any_rms_norm": rms_norm,
    "any_cross_entropy": cross_entropy,
}
WIDTHS = 32, 128, 333, 768, 1024, 3072, 4097, 8192, 12288, 32000, 50257, 131072, 262144
BATCHES = 1, 8, 64, 512
BATCH_WIDTHS = {"any_softmax": 32000, "any_rms_norm": 4096, "any_cross_entropy": 128256}


def at_width(make: Callable[[int, int], Case], width: int) -> Callable[[int], Case]:
    return lambda n: make(n, width)


# OPERATOR or OPERATOR@FORM: the case for a batch, token or edge count, and the count that is timed.
CASES: dict[str, tuple[Callable[[int], Case], int]] = {
    "add_rms_norm": (add_rms_norm, 16384),
    "add_rms_norm@decode": (add_rms_norm, 32),
    "rms_norm_backward": (rms_norm_backward, 16384),
    "layer_norm": (layer_norm, 32768),
    "layer_norm_768": (partial(layer_norm, d=768), 131072),
    "layer_norm_training": (partial(layer_norm, statistics=True), 32768),
    "rope": (rope, 16384),
    "rope@qkv": (partial(rope, packed=True), 16384),
    "rope@decode": (rope, 32),
    "rope_in_place": (rope, 16384),
    "rope_in_place@qkv": (partial(rope, packed=True), 16384),
    "rope_interleaved": (partial(rope, interleaved=True), 16384),
    "swiglu": (swiglu, 8192),
    "swiglu@decode": (swiglu, 32),
    "cross_entropy_50257": (partial(cross_entropy, vocab=50257), 4096),
    "cross_entropy_128256": (partial(cross_entropy, vocab=128256), 2048),
    "cross_entropy_128256@decode": (partial(cross_entropy, vocab=128256), 8),
    "cross_entropy_gradient": (partial(cross_entropy, vocab=128256, gradient=True), 2048),
    "kv_cache_write": (kv_cache_write, 32768),
    "kv_cache_write@qkv": (partial(kv_cache_write, packed=True), 32768),
    "kv_cache_write@decode": (kv_cache_write, 32),
    "quantize_fp8": (partial(quantize, fp8=True), 32768),
    "quantize_fp8@decode": (partial(quantize, fp8=True), 32),
    "quantize_int8": (partial(quantize, fp8=False), 32768),
    "moe_route_permute": (moe_route_permute, 8192),
    "moe_route_permute@decode": (moe_route_permute, 32),
    "jagged_to_padded": (partial(jagged, to_padded=True), 8192),
    "padded_to_jagged": (partial(jagged, to_padded=False), 8192),
    "causal_conv1d": (causal_conv1d, 16),
    "causal_conv1d_nlc": (partial(causal_conv1d, last=True), 16),
    "linear_recurrence": (linear_recurrence, 8),
    "linear_recurrence@16": (linear_recurrence, 16),
    "group_norm_silu_pad": (group_norm_silu_pad, 16),
    "group_norm_silu_pad@one": (group_norm_silu_pad, 1),
    "group_norm_silu_pad_nhwc": (partial(group_norm_silu_pad, last=True), 16),
    "upsample_backward": (upsample_backward, 32),
    "grid_sample_backward": (grid_sample_backward, 64),
    "grid_sample_backward_nhwc": (partial(grid_sample_backward, last=True), 64),
    "edge_softmax": (edge_softmax, 8 * M),
    "edge_softmax_csr": (partial(edge_softmax, csr=True), 8 * M),
    "segment_max": (segment_max, 65536),
    "column_sum": (column_sum, 65536),
    "nhwc_pad": (nhwc_pad, 32),
    "depthwise_conv2d": (depthwise_conv2d, 64),
    "depthwise_conv2d_nhwc": (partial(depthwise_conv2d, last=True), 64),
    "layer_norm_backward": (layer_norm_backward, 16384),
    "l2_normalize": (l2_normalize, 32768),
    "softmax_backward": (softmax_backward, 16384),
    "quantize_blocks": (quantize_blocks, 32768),
    "adamw": (adamw, 16 * M),
    "sum_to_go": (partial(sum_to_go, shape=(2048, 1024)), 64),
    "sum_to_go_rows": (partial(sum_to_go, shape=(2048,)), 65536),
    "channel_moments": (channel_moments, 128),
    "channel_moments_nhwc": (partial(channel_moments, last=True), 128),
    "max_pool2d": (max_pool2d, 128),
    "max_pool2d_nhwc": (partial(max_pool2d, last=True), 128),
    "box_blur": (box_blur, 64),
    "box_blur_nhwc": (partial(box_blur, last=True), 64),
    **{
        f"{name}@{width}": (at_width(make, width), 128 * M // width)
        for name, make in SWEPT.items()
        for width in WIDTHS
    },
    **{
        f"{name}@{rows}x{width}": (at_width(SWEPT[name], width), rows)
        for name, width in BATCH_WIDTHS.items()
        for rows in BATCHES
    },
}
