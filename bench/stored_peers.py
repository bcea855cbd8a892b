"""Peers that get a sum's entries already grouped, as a CSR matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import torch
from implementations import Implementation
from indexed_sum import IndexedSum
from torch import Tensor
from torch_peers import Peer
from triton_peers import sum_segments
from workloads import Case


def stored_peers(case: Case, how: Implementation) -> dict[str, list[Peer]]:
    parts, starts = IndexedSum.of(how, case.args).as_csr()
    values = parts.rows.new_ones(len(parts.keys)) if parts.weights is None else parts.weights
    shape = parts.key_count, len(parts.rows)
    matrix = torch.sparse_csr_tensor(starts, parts.picks, values, shape, check_invariants=False)

    def in_triton(step: int, *args: Tensor) -> Tensor:
        return sum_segments(replace(parts, base=IndexedSum.of(how, args).base), None, starts, step)

    def in_cusparse(*args: Tensor) -> Tensor:
        base = IndexedSum.of(how, args).base
        return (
            matrix @ parts.rows if base is None else torch.addmm(base, matrix, parts.rows, out=base)
        )

    return {"cusparse": [in_cusparse], "triton": [partial(in_triton, step) for step in (4, 8, 16)]}
