"""How Heddle computes each workload, and what its result is checked against."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from scales import with_slack
from workloads import DEVICE, Case


def peer_in_fp64(case: Case) -> torch.Tensor:
    return case.peer(*(with_slack(t.double()) if t.is_floating_point() else t for t in case.args))


def adagrad_in_fp64(case: Case) -> torch.Tensor:
    table, moment, index, grad = case.args
    used, slot = index.unique(return_inverse=True)
    total = grad.new_zeros(len(used), grad.shape[1], dtype=torch.float64)
    total.index_add_(0, slot, grad.double().repeat_interleave(len(index) // len(grad), 0))
    rate = 0.01 / ((moment[used] + total.square().mean(1)).sqrt() + 1e-8)
    return table.double().index_add_(0, used, -rate[:, None] * total)


def moe_in_fp64(case: Case) -> torch.Tensor:
    source, weight, token = case.args
    terms = source.double() * weight[:, None]
    return terms.new_zeros(int(token.max()) + 1, terms.shape[1]).index_add_(0, token, terms)


def equal_bags(case: Case) -> dict[str, torch.Tensor]:
    index, grad = case.args[2:]
    return {"offsets": torch.arange(len(grad), device=DEVICE) * (len(index) // len(grad))}


def ensemble_state(case: Case) -> dict[str, torch.Tensor]:
    table, moment = case.args[:2]
    counters = {name: torch.zeros_like(moment) for name in ("row_counter", "prev_iter")}
    return equal_bags(case) | counters | {"average": table.clone()}


def index_grouping(case: Case) -> dict[str, torch.Tensor]:
    rows, entries = len(case.args[0]), len(case.args[1])
    shapes = {
        "keys": [entries],
        "order": [entries],
        "starts": [min(rows, entries) + 1],
        "count": [],
        "range": [rows, 0],
    }
    return {
        f"grouping_{part}": torch.empty(shape, dtype=torch.int32, device=DEVICE)
        for part, shape in shapes.items()
    }


def grouped_edges(case: Case) -> dict[str, torch.Tensor]:
    x, weight = case.args[:2]
    sizes = {"offsets": len(x) + 1, "heads": len(weight), "tails": len(weight)}
    numbers = {name: x.new_empty(size, dtype=torch.int32) for name, size in sizes.items()}
    return numbers | {"weights": torch.empty_like(weight)}


@dataclass(frozen=True)
class Implementation:
    operator: str
    options: dict[str, str] = field(default_factory=dict)
    tensors: tuple[str, ...] = ("x",)  # the operator's names for the workload's first arguments
    # None where the operator only moves data, and so must match the peer bit for bit.
    exact: Callable[[Case], torch.Tensor] | None = None
    cub: str | None = None  # the function of cub_peers.cu that does the same
    more_tensors: Callable[[Case], dict[str, torch.Tensor]] = lambda _: {}
    scalars: dict[str, float] = field(default_factory=dict)
    result: str = "out"
    # An earlier call, which is not timed, whose outputs take the place of `more_tensors`.
    stored_by: Implementation | None = None

    def inputs(self, case: Case) -> dict[str, torch.Tensor]:
        return dict(zip(self.tensors, case.args, strict=False)) | self.more_tensors(case)

    def fresh_args(self, case: Case) -> tuple[torch.Tensor, ...]:
        """The workload's arguments, with copies of those that its peers overwrite."""
        overwritten = {"x": 1, "table": 2}.get(self.result, 0)
        return (*(t.clone() for t in case.args[:overwritten]), *case.args[overwritten:])

    @property
    def mode(self) -> str:
        return self.options.get("sum", "deterministic")


def pad(pads: str, mode: str = "replicate") -> Implementation:
    return Implementation("pad", {"pads": pads, "mode": mode})


def pad_backward(pads: str, mode: str) -> Implementation:
    return Implementation("pad_backward", {"pads": pads, "mode": mode}, ("grad",), peer_in_fp64)


def adding(operator: str, mode: str = "deterministic") -> Implementation:
    options = {"dim": "0", "sum": mode, "in_place": "true"}
    return Implementation(operator, options, ("x", "index", "source"), peer_in_fp64, result="x")


def in_every_mode(workload: str, operator: str) -> dict[str, Implementation]:
    atomic = {f"{workload}:{m}": adding(operator, m) for m in ("fp32_atomic", "bf16_atomic")}
    return {workload: adding(operator), **atomic}


ADAGRAD = Implementation(
    "rowwise_adagrad",
    tensors=("table", "moment", "index", "grad"),
    exact=adagrad_in_fp64,
    more_tensors=equal_bags,
    scalars={"lr": 0.01, "eps": 1e-8},
    result="table",
)
# Step 1 of 10,000 neither averages nor swaps, so the table changes as under Adagrad.
ENSEMBLE = replace(
    ADAGRAD,
    operator="ensemble_rowwise_adagrad",
    more_tensors=ensemble_state,
    scalars=ADAGRAD.scalars
    | {"momentum": 0.9, "step_ema": 10_000, "step_swap": 10_000, "step_start": 0, "iter": 1},
)
BAG = Implementation("embedding_bag", {"mode": "sum"}, ("index", "table", "offsets"), peer_in_fp64)
SILU_PAD = Implementation("silu_pad", exact=peer_in_fp64)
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
    "pad.replicate2d_backward": pad_backward("1,1,1,1", "replicate"),
    "pad.reflect2d_backward": pad_backward("3,3,3,3", "reflect"),
    "pad.circular2d_backward": pad_backward("2,2,2,2", "circular"),
    "scatter.masked_flat": MASKED_SCATTER,
    "scatter.masked_tokens": MASKED_SCATTER,
    "scatter.masked_select": MASKED_SELECT,
    "accumulate.cumsum_rows": CUMSUM,
    "accumulate.cumsum_flat": replace(CUMSUM, cub="scan"),
    "scatter.index_select": Implementation("index_select", {"dim": "0"}, ("x", "index")),
    **in_every_mode("accumulate.index_add_graph", "index_add"),
    **in_every_mode("accumulate.index_add_tokens", "index_add"),
    **in_every_mode("accumulate.scatter_add_bins", "scatter_add"),
    "accumulate.embedding_bag": BAG,
    "accumulate.rowwise_adagrad": ADAGRAD,
    "accumulate.rowwise_adagrad:ensemble": ENSEMBLE,
    "skew.index_add_graph_half": adding("index_add"),
    "skew.index_add_graph_all": adding("index_add"),
    "skew.index_add_small_zipf": adding("index_add"),
    "skew.index_add_small_all": adding("index_add"),
    "skew.embedding_bag_one_bag": BAG,
    "skew.rowwise_adagrad_one_row": ADAGRAD,
    "skew.scatter_add_bins_zipf": adding("scatter_add"),
    "skew.scatter_add_bins_one": adding("scatter_add"),
    "skew.scatter_add_bins_spread": adding("scatter_add"),
    "fused.message_passing": Implementation(
        "message_passing", tensors=("x", "weight", "tail", "head"), exact=peer_in_fp64
    ),
    "fused.moe_combine": Implementation(
        "moe_combine", {"tokens": "16384"}, ("source", "weight", "token"), moe_in_fp64
    ),
    "stored.index_add_graph": replace(
        adding("index_add"),
        more_tensors=index_grouping,
        stored_by=Implementation("group_index_add", {"dim": "0"}, ("x", "index")),
    ),
    "stored.message_passing": Implementation(
        "grouped_message_passing",
        exact=peer_in_fp64,
        more_tensors=grouped_edges,
        stored_by=Implementation("group_edges", tensors=("x", "weight", "tail", "head")),
    ),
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
