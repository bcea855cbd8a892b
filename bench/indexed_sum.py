"""The workloads that add rows at indices, in one form for their peers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from implementations import Implementation
from torch import Tensor

SUMS = ("index_add", "scatter_add", "message_passing", "moe_combine")


@dataclass
class IndexedSum:
    """Entry e adds rows[picks[e]] * weights[e] to row keys[e] of `base`, or of zeros."""

    rows: Tensor
    keys: Tensor
    key_count: int
    base: Tensor | None = None
    picks: Tensor | None = None
    weights: Tensor | None = None

    @staticmethod
    def of(how: Implementation, args: tuple[Tensor, ...]) -> IndexedSum:
        if how.operator.endswith("message_passing"):
            x, weight, tail, head = args
            return IndexedSum(x, head, len(x), picks=tail, weights=weight)
        if how.operator == "moe_combine":
            source, weight, token = args
            return IndexedSum(source, token, int(how.options["tokens"]), weights=weight)
        base, index, source = args
        return IndexedSum(source, index, len(base), base)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.key_count, *self.rows.shape[1:]

    def grouped(self) -> tuple[Tensor, Tensor]:
        """The entries in the stable order of their keys, and the CSR offsets of the keys."""
        keys, order = self.keys.int().sort(stable=True)
        return order, torch._convert_indices_from_coo_to_csr(keys, self.key_count, out_int32=True)

    def as_csr(self) -> tuple[IndexedSum, Tensor]:
        """The same sum with its entries in that order, and those starts."""
        order, starts = self.grouped()
        picks = order if self.picks is None else self.picks[order]
        weights = None if self.weights is None else self.weights[order]
        return replace(self, keys=self.keys[order], picks=picks.int(), weights=weights), starts

    def start(self) -> Tensor:
        return self.rows.new_zeros(self.shape) if self.base is None else self.base
