"""How Heddle computes each workload, and what its result is checked against."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from workloads import Case


def peer_in_fp64(case: Case) -> torch.Tensor:
    return case.peer(*(t.double() if t.is_floating_point() else t for t in case.args))


@dataclass(frozen=True)
class Implementation:
    operator: str
    options: dict[str, str] = field(default_factory=dict)
    tensors: tuple[str, ...] = ("x",)  # the operator's names for the workload's first arguments
    # None where the operator only moves data, and so must match the peer bit for bit.
    exact: Callable[[Case], torch.Tensor] | None = None
    cub: str | None = None  # the function of cub_peers.cu that does the same


def pad(pads: str, mode: str = "replicate") -> Implementation:
    return Implementation("pad", {"pads": pads, "mode": mode})


SILU_PAD = Implementation("silu_pad", {"pads": "1,1,1,1,2,0"}, exact=peer_in_fp64)
MASKED_SCATTER = Implementation("masked_scatter", tensors=("x", "mask", "source"))
MASKED_SELECT = Implementation("masked_select", tensors=("x", "mask"), cub="select")
CUMSUM = Implementation("cumsum", {"dim": "-1"}, exact=peer_in_fp64)

IMPLEMENTATIONS = {
    "pad.replicate1d": pad("5,6"),
    "pad.replicate2d": pad("1,1,1,1"),
    "pad.replicate3d": pad("1,1,1,1,2,0"),
    "pad.replicate2d_nhwc": pad("1,1,1,1"),
    "pad.replicate2d_short_rows": pad("1,1,1,1"),
    "pad.reflect2d": pad("3,3,3,3", "reflect"),
    "pad.circular2d": pad("2,2,2,2", "circular"),
    "pad.replicate2d_backward": Implementation(
        "pad_backward", {"pads": "1,1,1,1", "mode": "replicate"}, ("grad",), peer_in_fp64
    ),
    "scatter.masked_flat": MASKED_SCATTER,
    "scatter.masked_tokens": MASKED_SCATTER,
    "scatter.masked_select": MASKED_SELECT,
    "accumulate.cumsum_rows": CUMSUM,
    "accumulate.cumsum_flat": replace(CUMSUM, cub="scan"),
    "density.masked_flat_0.001": MASKED_SCATTER,
    "density.masked_flat_0.999": MASKED_SCATTER,
    "density.masked_select_0.001": MASKED_SELECT,
    "density.masked_select_0.999": MASKED_SELECT,
    "fused.silu_pad3d": SILU_PAD,
    "fused.silu_pad3d_ndhwc": SILU_PAD,
    "large.silu_pad3d": SILU_PAD,
    "large.silu_pad3d_ndhwc": SILU_PAD,
    "user.rms_norm": Implementation("rms_norm", tensors=("x", "weight"), exact=peer_in_fp64),
    "user.softmax": Implementation("softmax", exact=peer_in_fp64),
    "user.transpose": Implementation("transpose"),
}
