"""Sending each rank's batch to the ranks that hold its rows.

First the ranks share a summary of how much will come, and of whether they found a fault. So all of
them raise, or none does, before anything else travels. That is the only wait of the host in a step.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Sequence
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
    stayed: bool  # the only lookups are this rank's batch, whose tables keep their order


class _Routed(NamedTuple):
    samples: int
    summary: torch.Tensor
    bags: torch.Tensor  # offsets if the batch stays, and else lengths
    rows: torch.Tensor
    weights: torch.Tensor | None = None


def _pieces(x: torch.Tensor, sizes: list[list[int]]) -> Sequence[torch.Tensor]:
    """For each group, what goes to all ranks. The end of `x` may be in no message."""
    ends = [*itertools.accumulate(map(sum, sizes))]
    return (x,) if ends == [x.shape[0]] else x.tensor_split(ends)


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

    def send(
        self, indices: Any, offsets: Any, weights: Any, trains: bool, fault: str
    ) -> tuple[Sent, Callable[[], object]]:
        """`fault` is one that this rank has found already.

        The function that it gives must be called before a result is given out.
        """
        fault = self._ranks.misplacement() or fault
        self._agree()
        stays = self._ranks.is_alone and len(self._layout.groups) == 1
        try:
            if fault:
                raise hd.Error(fault)
            routed = self._routed(indices, offsets, weights, trains, stays)
        except hd.Error as error:
            routed, fault = self._nothing(True, trains, False), str(error)
        arriving = self._ranks.share(routed.summary)

        def summaries() -> list[list[int]]:
            got = arriving.awaited()
            faults, training = [each[0] for each in got], [each[1] for each in got]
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

        if stays and routed.samples:
            # There is one message, so no size is needed, and the GPU pools while the host waits.
            bags = [routed.samples * len(self._layout.tables)]
            only = Lookups(routed.rows, routed.bags, routed.weights, bags, bags)
            return Sent(routed.samples, [only], True), summaries
        return Sent(routed.samples, self._exchanged(routed, summaries()), False), lambda: None

    def _exchanged(self, routed: _Routed, summaries: list[list[int]]) -> list[Lookups]:
        ranks, groups, own = self._ranks, self._layout.groups, self._ranks.own
        _, _, weighted, samples = zip(*(each[:SUMMARY_FIELDS] for each in summaries), strict=True)
        firsts = range(SUMMARY_FIELDS, len(summaries[own]) - 1, ranks.count)  # of each group
        starts = summaries[own]
        sent = [[starts[k + 1] - starts[k] for k in range(at, at + ranks.count)] for at in firsts]
        bags_sent = [[len(shards) * routed.samples for shards in each.shards] for each in groups]
        all_lengths, all_rows = _pieces(routed.bags, bags_sent), _pieces(routed.rows, sent)
        if any(weighted) and routed.weights is None:
            routed = routed._replace(weights=torch.ones_like(routed.rows, dtype=torch.float32))
        all_weights = () if routed.weights is None else _pieces(routed.weights, sent)

        lookups = []
        for k, (group, at) in enumerate(zip(groups, firsts, strict=True)):
            got = [each[at + own + 1] - each[at + own] for each in summaries]
            bags_got = [len(group.shards[own]) * each for each in samples]
            lengths = ranks.all_to_all(all_lengths[k], bags_sent[k], bags_got)
            rows = ranks.all_to_all(all_rows[k], sent[k], got)
            weights = ranks.all_to_all(all_weights[k], sent[k], got) if all_weights else None
            offsets = offsets_of(lengths) if any(got) else lengths
            lookups.append(Lookups(rows, offsets, weights, bags_got, bags_sent[k]))
        return lookups

    def _agree(self) -> None:
        """Ranks with other tables would send messages of sizes that the others do not expect."""
        if self._identity is None:
            return
        own = torch.tensor([self._identity], device=self._device)
        first, *others = self._ranks.share(own).awaited()
        for rank, other in enumerate(others, 1):
            if other != first:
                raise hd.Error(f"ranks 0 and {rank} were given different tables, plans or seeds")
        self._identity = None

    def _nothing(self, has_fault: bool, trains: bool, has_weights: bool) -> _Routed:
        fields = [has_fault, trains, has_weights, 0] + [0] * len(self._message_slots)
        summary = torch.tensor(fields, dtype=torch.int32, device=self._device)
        weights = summary[:0].float() if has_weights else None
        return _Routed(0, summary, summary[:0], summary[:0], weights)

    def _routed(
        self, indices: Any, offsets: Any, weights: Any, trains: bool, stays: bool
    ) -> _Routed:
        tables = len(self._layout.tables)
        arguments.check_integers("indices", indices, self._device)
        arguments.check_integers("offsets", offsets, self._device)
        samples, rest = divmod(offsets.shape[0] - 1, tables)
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
        return _Routed(samples, *route(indices, offsets, weights, *maps, trains, not stays))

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
