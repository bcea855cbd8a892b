"""PyTorch's spellings of a workload. Each takes the workload's arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
import torch.utils.deterministic
from implementations import Implementation
from indexed_sum import SUMS, IndexedSum
from torch import Tensor
from workloads import Case

Peer = Callable[..., Tensor]


def deterministically(peer: Peer, *args: Tensor) -> Tensor:
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(True)
    try:
        return peer(*args)
    finally:
        torch.use_deterministic_algorithms(False)


def by_scatter_add(how: Implementation, *args: Tensor) -> Tensor:
    """With an expanded index, this is about twice as fast as index_add_."""
    parts = IndexedSum.of(how, args)
    terms = parts.rows if parts.picks is None else parts.rows[parts.picks]
    terms = terms if parts.weights is None else terms * parts.weights[:, None]
    return parts.start().scatter_add_(0, parts.keys[:, None].expand_as(terms), terms)


def equal_bags_by_indexing(index: Tensor, table: Tensor, offsets: Tensor) -> Tensor:
    """Inductor compiles this, where for embedding_bag it calls the eager kernel."""
    return table[index.view(len(offsets), -1)].float().sum(1).to(table.dtype)


def compiled(function: Peer, mode: str | None = None) -> Peer:
    # One function serves many workloads, and past the limit it would silently run eagerly.
    torch._dynamo.config.recompile_limit = 256
    return torch.compile(function, mode=mode, dynamic=False)


def torch_peers(case: Case, how: Implementation, autotunes: bool) -> dict[str, Peer]:
    peers = {"eager": case.peer}
    if case.compiles:
        peers["compiled"] = compiled(case.peer)
    if case.compiles and autotunes:
        best = equal_bags_by_indexing if how.operator == "embedding_bag" else case.peer
        peers["max_autotune"] = compiled(best, "max-autotune-no-cudagraphs")
    if case.accumulates:
        peers["deterministic"] = partial(deterministically, case.peer)
    if how.operator in SUMS and how.operator != "scatter_add":
        peers["scatter_add"] = partial(by_scatter_add, how)
        peers["scatter_add_deterministic"] = partial(deterministically, peers["scatter_add"])
    return peers
