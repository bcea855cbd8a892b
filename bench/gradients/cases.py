"""The operators that are trained, each as a case of its forward pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
import workloads
from production import cases as gallery
from production.cases import Case, widened
from torch import Tensor
from workloads import M

Maker = Callable[[int], Case]


def of_the_library(workload: workloads.Case) -> Case:
    return Case(workload.args, workload.peer)


def pad(n: int, mode: str, by: int) -> Case:
    return of_the_library(workloads.pad((n, 64, 256, 256), (by,) * 4, mode))


def masked_scatter(n: int, tokens: bool) -> Case:
    shape, mask_shape = ((n, 4096), (n, 1)) if tokens else ((n,), (n,))
    return of_the_library(workloads.masked_scatter(shape, mask_shape, density=0.5))


def embedding_bag(n: int) -> Case:
    return of_the_library(workloads.embedding_bag(16 * n, 128, n, 32))


def moe_combine(n: int) -> Case:
    workload = workloads.moe_combine(n, 2048, 8)
    return Case((*workload.args, n), lambda *args: workload.peer(*args[:3]))


def rope(n: int, interleaved: bool = False) -> Case:
    return replace(gallery.rope(n, interleaved), not_learned=(3,))


# PyTorch's own operators between jagged and padded rows have no gradient.
def jagged_to_padded(n: int) -> Case:
    case = gallery.jagged(n, to_padded=True)
    return replace(case, peer=case.reference or case.peer)


def padded_to_jagged(n: int) -> Case:
    def peer(padded: Tensor, offsets: Tensor, total: int) -> Tensor:
        at = torch.arange(total, device=padded.device)
        owner = torch.searchsorted(offsets, at, right=True) - 1
        return padded.flatten(0, 1).index_select(0, owner * 256 + at - offsets[owner])

    return replace(gallery.jagged(n, to_padded=False), peer=peer)


def linear_recurrence(n: int) -> Case:
    """The gradient of PyTorch's associative scan takes over a second, so doubling is compiled."""
    return replace(gallery.linear_recurrence(n), compiled_peer=None)


# The next two share a gradient among ties, as `amax` does. `max_pool2d` gives all to the first,
# and `segment_reduce` shares only a positive gradient.
def max_pool2d(n: int, last: bool = False) -> Case:
    def reference(x: Tensor) -> Tensor:
        return F.pad(x, (1, 1, 1, 1), "replicate").unfold(2, 3, 2).unfold(3, 3, 2).amax((4, 5))

    return replace(gallery.max_pool2d(n, last), reference=reference)


def segment_max(n: int) -> Case:
    def reference(x: Tensor, offsets: Tensor) -> Tensor:
        owner = torch.repeat_interleave(offsets.diff())[:, None].expand_as(x)
        return x.new_full((n, 128), -torch.inf).scatter_reduce(0, owner, x, "amax")

    return replace(gallery.segment_max(n), reference=reference)


def from_the_gallery(name: str, make: Maker | None = None) -> tuple[str, tuple[Maker, int]]:
    own, count = gallery.CASES[name]
    return name, (make or own, count)


# Every operator of the gallery that a model trains through.
GALLERY = dict(
    [
        from_the_gallery("add_rms_norm"),
        from_the_gallery("layer_norm"),
        from_the_gallery("layer_norm_768"),
        from_the_gallery("l2_normalize"),
        from_the_gallery("group_norm_silu_pad"),
        from_the_gallery("group_norm_silu_pad_nhwc"),
        from_the_gallery("channel_moments"),
        from_the_gallery("channel_moments_nhwc"),
        from_the_gallery("column_sum"),
        from_the_gallery("swiglu"),
        from_the_gallery("cross_entropy_50257"),
        from_the_gallery("cross_entropy_128256"),
        from_the_gallery("any_softmax@3072"),
        from_the_gallery("any_rms_norm@3072"),
        from_the_gallery("any_cross_entropy@32000"),
        from_the_gallery("rope", rope),
        from_the_gallery("rope_interleaved", partial(rope, interleaved=True)),
        from_the_gallery("moe_route_permute"),
        from_the_gallery("jagged_to_padded", jagged_to_padded),
        from_the_gallery("padded_to_jagged", padded_to_jagged),
        from_the_gallery("segment_max", segment_max),
        from_the_gallery("edge_softmax"),
        from_the_gallery("edge_softmax_csr"),
        from_the_gallery("causal_conv1d"),
        from_the_gallery("causal_conv1d_nlc"),
        from_the_gallery("depthwise_conv2d"),
        from_the_gallery("depthwise_conv2d_nhwc"),
        from_the_gallery("max_pool2d", max_pool2d),
        from_the_gallery("max_pool2d_nhwc", partial(max_pool2d, last=True)),
        from_the_gallery("box_blur"),
        from_the_gallery("box_blur_nhwc"),
        from_the_gallery("nhwc_pad"),
        from_the_gallery("linear_recurrence", linear_recurrence),
        from_the_gallery("sum_to_go"),
        from_the_gallery("sum_to_go_rows"),
    ]
)

# The operators of by_hand.h.
WITH_A_BACKWARD: dict[str, tuple[Maker, int]] = {
    "pad_constant": (partial(pad, mode="constant", by=1), 32),
    "pad_replicate": (partial(pad, mode="replicate", by=1), 32),
    "pad_reflect": (partial(pad, mode="reflect", by=3), 32),
    "pad_circular": (partial(pad, mode="circular", by=2), 32),
    "masked_scatter_flat": (partial(masked_scatter, tokens=False), 128 * M),
    "masked_scatter_tokens": (partial(masked_scatter, tokens=True), 32768),
    "embedding_bag": (embedding_bag, 65536),
    "moe_combine": (moe_combine, 16384),
    "rms_norm": (partial(gallery.rms_norm, width=4096), 16384),
    "cross_entropy": gallery.CASES["cross_entropy_128256"],
}
# What those backward passes expect their forward pass to have saved, from its first argument.
SAVED_BY_HAND: dict[str, Callable[[Tensor], Tensor]] = {
    "rstd": lambda x: (widened(x).square().mean(1) + 1e-6).rsqrt(),
    "log_total": lambda x: widened(x).logsumexp(1),
}

CASES = GALLERY | WITH_A_BACKWARD
