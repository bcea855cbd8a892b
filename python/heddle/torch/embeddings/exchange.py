"""Sending each rank's batch to the ranks that hold its rows.

First the ranks share a summary of how much will come, and of whether they found a fault. So all of
them raise, or none does, before anything else travels. That is the only wait of the host in a step.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import heddle as hd

from . import arguments
from .batch_operators import SUMMARY_FIELDS, offsets_of, route
from .layout import Layout
from .ranks import Ranks


class Lookups(NamedTuple):
    """All ranks' bags for this rank's shards of a group: by rank, then table, then sample."""

    rows: torch.Tensor
    offsets: torch.Tensor
    weights: torch.Tensor | None
    bags_got: list[int]  # from each rank
    bags_sent: list[int]  # to each rank


class Sent(NamedTuple):
    samples: int
    lookups: list[Lookups]  # for each group
    check: Callable[[], object]  # to call before a result is given out


class _Routed(NamedTuple):
    samples: int
    summary: torch.Tensor
    offsets: torch.Tensor
    rows: torch.Tensor
    weights: torch.Tensor | None


class Exchange:
    def __init__(self, layout: Layout, ranks: Ranks, identity: Any, device: torch.device) -> None:
        """All ranks must have the same `identity`."""
        self._layout, self._ranks = layout, ranks
        self._identity: int | None = zlib.crc32(repr(identity).encode())  # until they agree
        self.move_to(device)

    def move_to(self, device: torch.device) -> None:
        layout, self._device = self._layout, device
        self._slots = torch.tensor(layout.slots(), device=device)
        self._buckets = self._slots.new_tensor(layout.buckets()) if layout.cuts_tables else None
        self._message_slots = self._slots.new_tensor(layout.message_slots())

    def send(self, indices: Any, offsets: Any, weights: Any, trains: bool, fault: str) -> Sent:
        """`fault` is one that this rank has found already."""
        fault = self._ranks.misplacement() or fault
        self._agree()
        try:
            if fault:
                raise hd.Error(fault)
            routed = self._routed(indices, offsets, weights, trains)
        except hd.Error as error:
            routed, fault = self._nothing(True, trains, False), str(error)
        arriving = self._ranks.share(routed.summary)

        def summaries() -> torch.Tensor:
            got = arriving.awaited()
            faults, training = got[:, :2].T.tolist()
            if any(faults):
                if faults[self._ranks.own] and not fault:
                    self._raise(self._first_fault(indices.cpu(), offsets.cpu(), routed.samples))
                self._raise(fault)
            if any(training) and not all(training):
                raise hd.Error(
                    f"rank {training.index(1)} will update the tables, but on rank "
                    f"{training.index(0)} gradients are off or the optimizer is None"
                )
            return got

        if self._ranks.is_alone and len(self._layout.groups) == 1 and routed.samples:
            # There is one message, so no size is needed, and the GPU pools while the host waits.
            bags = [routed.samples * len(self._layout.tables)]
            only = Lookups(routed.rows, routed.offsets, routed.weights, bags, bags)
            return Sent(routed.samples, [only], summaries)
        return Sent(routed.samples, self._exchanged(routed, summaries()), lambda: None)

    def _exchanged(self, routed: _Routed, summaries: torch.Tensor) -> list[Lookups]:
        ranks, groups = self._ranks, self._layout.groups
        _, _, weighted, samples = summaries[:, :SUMMARY_FIELDS].T.tolist()
        sizes = summaries[:, SUMMARY_FIELDS:].diff().view(ranks.count, len(groups), ranks.count)
        entries_sent, entries_got = sizes[ranks.own].tolist(), sizes[..., ranks.own].T.tolist()
        if any(weighted) and routed.weights is None:
            routed = routed._replace(weights=torch.ones_like(routed.rows, dtype=torch.float32))

        lookups, all_lengths, bag, entry = [], routed.offsets.diff(), 0, 0
        for group, sent, got in zip(groups, entries_sent, entries_got, strict=True):
            bags_sent = [len(shards) * routed.samples for shards in group.shards]
            bags_got = [len(group.shards[ranks.own]) * each for each in samples]
            bags, entries = slice(bag, bag + sum(bags_sent)), slice(entry, entry + sum(sent))
            lengths = ranks.all_to_all(all_lengths[bags], bags_sent, bags_got)
            rows, weights = ranks.all_to_all(routed.rows[entries], sent, got), None
            if routed.weights is not None:
                weights = ranks.all_to_all(routed.weights[entries], sent, got)
            starts = offsets_of(lengths) if len(rows) else lengths
            lookups.append(Lookups(rows, starts, weights, bags_got, bags_sent))
            bag, entry = bags.stop, entries.stop
        return lookups

    def _agree(self) -> None:
        """Ranks with other tables would send messages of sizes that the others do not expect."""
        if self._identity is None:
            return
        own = torch.tensor([self._identity], device=self._device)
        first, *others = self._ranks.share(own).awaited().tolist()
        for rank, other in enumerate(others, 1):
            if other != first:
                raise hd.Error(f"ranks 0 and {rank} were given different tables, plans or seeds")
        self._identity = None

    def _nothing(self, has_fault: bool, trains: bool, has_weights: bool) -> _Routed:
        fields = [has_fault, trains, has_weights, 0] + [0] * len(self._message_slots)
        summary = torch.tensor(fields, dtype=torch.int32, device=self._device)
        weights = summary[:0].float() if has_weights else None
        return _Routed(0, summary, summary[-1:], summary[:0], weights)

    def _routed(self, indices: Any, offsets: Any, weights: Any, trains: bool) -> _Routed:
        tables = len(self._layout.tables)
        arguments.check_integers("indices", indices, self._device)
        arguments.check_integers("offsets", offsets, self._device)
        samples, rest = divmod(len(offsets) - 1, tables)
        if rest or samples < 0:
            raise hd.Error(
                f"offsets must have an element for each sample of each of the {tables} tables, "
                f"and one more, but has {len(offsets)}"
            )
        if weights is not None:
            arguments.check_weights("weights", weights, indices)
            if weights.requires_grad and torch.is_grad_enabled():
                raise hd.Error("the weights of sharded tables get no gradient; detach them")
        if not samples:
            return self._nothing(False, trains, weights is not None)
        maps = self._slots, self._buckets, self._message_slots
        return _Routed(samples, *route(indices, offsets, weights, *maps, trains))

    def _raise(self, own_fault: str) -> None:
        found = enumerate(self._ranks.share_text(own_fault, self._device))
        raise hd.Error("; ".join(f"on rank {rank}, {text}" for rank, text in found if text))

    def _first_fault(self, indices: torch.Tensor, offsets: torch.Tensor, samples: int) -> str:
        bounds = offsets.tolist()
        for at, (before, own) in enumerate(itertools.pairwise([0, *bounds])):
            if own < before:
                return f"offsets holds {own} at position {at}, which runs backwards from {before}"
            if own > len(indices):
                return f"offsets holds {own} at position {at}, past the end, {len(indices)}"
        for at, table in enumerate(self._layout.tables):
            begin = bounds[at * samples]
            own = indices[begin : bounds[(at + 1) * samples]].long()
            for bad in ((own < 0) | (own >= table.rows)).nonzero()[:1].flatten().tolist():
                return (
                    f"indices holds {int(own[bad])} at position {begin + bad}, "
                    f"outside the {table.rows} rows of the table {table.name}"
                )
        return "the batch was changed while it was being read"
