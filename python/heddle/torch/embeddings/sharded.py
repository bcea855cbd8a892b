"""A collection of tables over the ranks of a process group."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

import heddle as hd

from . import arguments
from .batch_operators import put_columns, take_columns
from .exchange import Exchange, Sent
from .layout import Layout
from .optimizers import Numbers, Optimizer, Settings, SettingsCache, bytes_of_row
from .plan import Place, Plan, planned
from .ranks import Ranks
from .storage import Fused, TableShard
from .table_operators import pool_shards, update_shards

_Grouping = list[torch.Tensor]


class ShardedEmbeddingBags(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """bf16 tables of sum-pooled bags, whose backward pass updates the rows that any rank named.

    `tables` maps names to (rows, width). `plan` is "tables", "rows", or a dict that gives some
    tables a rank or "rows". The others go whole to the ranks that hold the fewest bytes. Table k
    trains as an EmbeddingBag with the seed `seed + k` would on all ranks' batches, in their order.

    Every rank makes each forward and each backward call, even with an empty batch.
    """

    step: torch.Tensor  # the updates so far, which all ranks count alike

    def __init__(
        self,
        tables: Mapping[str, tuple[int, int]],
        *,
        optimizer: Optimizer | None,
        plan: Plan = "tables",
        process_group: torch.distributed.ProcessGroup | None = None,
        seed: int = 0,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        self.optimizer, self._ranks = optimizer, Ranks(process_group)
        own, count, seed = self._ranks.own, self._ranks.count, arguments.checked_seed(seed)
        placed = planned(tables, plan, count, functools.partial(bytes_of_row, optimizer))
        self._layout = layout = Layout(placed, count)
        self.register_buffer("step", torch.zeros((), dtype=torch.int64, device=device))
        device = self.step.device
        if self.step.is_meta:
            raise hd.Error("the tables cannot be on the meta device; each rank makes only its rows")
        self._fused = [
            Fused(layout, at, own, optimizer, seed, device) for at in range(len(layout.groups))
        ]
        _, *state = self._fused[0].state
        self._numbers, self._settings = Numbers(), SettingsCache(tuple(state))
        self._settings.of(optimizer)
        self._exchange = Exchange(layout, self._ranks, (placed, seed), device)

        shards = {}
        for fused in self._fused:
            starts = {shard.table: shard.start for shard in fused.group.shards[own]}
            for at in {shard.table for each in fused.group.shards for shard in each}:
                shards[at] = TableShard(layout, at, fused, self._ranks, starts.get(at, 0))
        self.tables = torch.nn.ModuleDict()
        for at, table in enumerate(placed):
            if hasattr(self.tables, table.name):
                raise hd.Error(f"a table cannot be named {table.name!r}, which ModuleDict uses")
            self.tables[table.name] = shards[at]

    @property
    def plan(self) -> dict[str, Place]:
        return {table.name: table.place for table in self._layout.tables}

    def forward(
        self, indices: torch.Tensor, offsets: torch.Tensor, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Gives a row for each of this rank's B samples, with the tables' columns side by side.

        Sample b's bag of table k is indices[offsets[k * B + b] : offsets[k * B + b + 1]].
        """
        if torch.compiler.is_compiling():  # the sizes of what travels depend on the data
            return torch.compiler.disable(self._forward)(indices, offsets, weights)
        return self._forward(indices, offsets, weights)

    def _forward(self, indices: Any, offsets: Any, weights: Any) -> torch.Tensor:
        trains, settings, fault = self.optimizer is not None and torch.is_grad_enabled(), None, ""
        try:
            settings = self._settings.of(self.optimizer)
        except hd.Error as error:
            fault = str(error)
        sent, check = self._exchange.send(indices, offsets, weights, trains, fault)
        # Autograd calls a backward pass only for an input that needs a gradient.
        anchor = torch.empty(0, device=indices.device, requires_grad=trains)
        pooled = _Lookup.apply(anchor, self, sent, settings)
        check()
        return pooled

    def _in_units(self, x: torch.Tensor) -> torch.Tensor:
        return x.view(x.shape[0], -1, self._layout.unit)

    def _pooled(self, sent: Sent, trains: bool) -> tuple[torch.Tensor, list[_Grouping]]:
        """The result, and for each group its entries by row."""
        layout, samples, groupings = self._layout, sent.samples, []
        if sent.stayed and sent.lookups[0].rows.shape[0]:
            given = self._fused[0].state["weight"], *sent.lookups[0][:3]
            out, *grouping = pool_shards(*given, len(layout.tables), True, trains)
            return out, [grouping]
        out = self.step.new_empty((samples, layout.units * layout.unit), dtype=torch.bfloat16)
        for fused, lookups in zip(self._fused, sent.lookups, strict=True):
            (width, is_by_rows, _), first_units = fused.group, fused.first_units
            if lookups.rows.shape[0]:
                given = fused.state["weight"], *lookups[:3]
                pooled, *grouping = pool_shards(*given, None, not is_by_rows, trains)
            else:
                dtype = torch.float32 if is_by_rows else torch.bfloat16
                pooled, grouping = out.new_zeros((sum(lookups.bags_got), width), dtype=dtype), []
            groupings.append(grouping)
            if is_by_rows:
                pooled = self._ranks.reduce_scatter(pooled, lookups.bags_got)
                first_units = first_units[: first_units.shape[0] // self._ranks.count]
            else:
                pooled = self._ranks.all_to_all(pooled, lookups.bags_got, lookups.bags_sent)
            if samples:
                put_columns(self._in_units(out), self._in_units(pooled), first_units)
        return out, groupings

    def _update(
        self, grad: torch.Tensor, sent: Sent, groupings: list[_Grouping], settings: Settings
    ) -> None:
        (rule, numbers, is_stochastic), step = settings, self.step
        how = step, self._numbers.on(grad.device, numbers), rule, is_stochastic
        side_by_side = len(self._layout.tables) if sent.stayed else None
        for fused, lookups, grouping in zip(self._fused, sent.lookups, groupings, strict=True):
            width = fused.group.width
            if sent.stayed or not sent.samples:
                by_bag = grad.view(-1, width)
            else:
                units = width // self._layout.unit
                by_bag = take_columns(self._in_units(grad), fused.first_units, units).flatten(1)
            got = self._ranks.all_to_all(by_bag, lookups.bags_sent, lookups.bags_got)
            if grouping:
                given = *lookups[:3], *grouping, side_by_side, got, fused.key_shifts
                update_shards(*given, *how, *fused.state.values())
        step.add_(1)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
        move = arguments.only_moving(fn)
        self.step = move(self.step)
        for fused in self._fused:
            fused.move(move)
        self._exchange.move_to(self.step.device)
        return self

    def extra_repr(self) -> str:
        return f"rank {self._ranks.own} of {self._ranks.count}, optimizer={self.optimizer}"


class _Lookup(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    @staticmethod
    def forward(ctx: Any, _: Any, bags: ShardedEmbeddingBags, sent: Sent, settings: Any) -> Any:
        pooled, groupings = bags._pooled(sent, ctx.needs_input_grad[0])
        ctx.bags, ctx.kept = bags, (sent, groupings, settings)
        return pooled

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[None, ...]:
        # With create_graph=True a gradient has a history, which an update must not add to.
        ctx.bags._update((grad.detach() if grad.requires_grad else grad).contiguous(), *ctx.kept)
        return None, None, None, None
