"""A rank's fused tensors, and each table's share of them in a state_dict.

They are neither parameters nor buffers, or DistributedDataParallel would copy rank 0's to all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .layout import Layout
from .optimizers import Optimizer, initial_state
from .ranks import Ranks
from .table_operators import BLOCK_ROWS, fill_uniformly, first_key


class Fused:
    """One rank's shards of a group."""

    def __init__(
        self,
        layout: Layout,
        at: int,
        rank: int,
        optimizer: Optimizer | None,
        seed: int,
        device: Any,
    ) -> None:
        self.group = layout.groups[at]
        shards = self.group.shards[rank]
        tables = [layout.tables[shard.table] for shard in shards]
        blocks = torch.tensor([shard.blocks for shard in shards], dtype=torch.int64, device="cpu")

        def for_each_block(values: list[Any], dtype: torch.dtype) -> torch.Tensor:
            return blocks.new_tensor(values, dtype=dtype).repeat_interleave(blocks).to(device)

        shifts = [first_key(seed + s.table) + s.rows.start - s.start for s in shards]
        self.key_shifts = for_each_block(shifts, torch.int64)
        self.first_units = torch.tensor(layout.first_units(self.group), device=device)
        # An operator would take as many rows as columns for a constant, and might then add up a
        # row in another order than on other ranks.
        rows = len(self.key_shifts) * BLOCK_ROWS
        shape = rows + (rows == self.group.width), self.group.width
        weight = torch.empty(shape, dtype=torch.bfloat16, device=device)
        self.state = {"weight": weight, **initial_state(optimizer, weight)}
        if rows:
            bounds = for_each_block([table.rows**-0.5 for table in tables], torch.float32)
            fill_uniformly(weight, self.key_shifts, bounds)

    def move(self, move: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.state = {name: move(x) for name, x in self.state.items()}
        device = self.state["weight"].device
        self.key_shifts, self.first_units = self.key_shifts.to(device), self.first_units.to(device)


class TableShard(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """What this rank holds of one table: `rows`, and for those `weight` and the optimizer's state.

    `rows` is None if another rank holds it all.
    """

    def __init__(self, layout: Layout, table: int, fused: Fused, ranks: Ranks, start: int) -> None:
        super().__init__()
        self._table, self._fused, self._ranks, self._start = (
            layout.tables[table],
            fused,
            ranks,
            start,
        )
        self.rows = self._table.rows_on(ranks.own, ranks.count)

    def _tensors(self) -> dict[str, torch.Tensor]:
        if self.rows is None:
            return {}
        return {
            name: x.narrow(0, self._start, len(self.rows)) for name, x in self._fused.state.items()
        }

    def __getattr__(self, name: str) -> Any:
        if "_fused" not in vars(self) or name not in self._fused.state:
            return super().__getattr__(name)
        if self.rows is None:
            raise AttributeError(f"rank {self._table.place} holds the table {self._table.name}")
        return self._tensors()[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if "_fused" in vars(self) and name in self._fused.state:
            raise AttributeError(f"{name} is a part of a fused tensor; write to it with copy_")
        super().__setattr__(name, value)

    def named_buffers(self, prefix: str = "", *_: Any, **__: Any) -> Iterator[tuple[str, Any]]:
        """`set_model_state_dict` asks each module. DDP asks the root, which leaves these out."""
        dot = "." if prefix else ""
        return ((prefix + dot + name, x) for name, x in self._tensors().items())

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        is_by_rows = self._table.place == "rows"
        for name, x in self._tensors().items():
            destination[prefix + name] = self._ranks.whole(x, self._table.rows) if is_by_rows else x

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """It takes what `state_dict` gave, or whole tables, of which it keeps its own rows."""
        known = {prefix + name for name in self._fused.state}
        unexpected_keys += (k for k in state_dict if k.startswith(prefix) and k not in known)
        for name, own in self._tensors().items():
            if prefix + name not in state_dict:
                missing_keys.append(prefix + name)
            elif error := self._load(own, state_dict[prefix + name]):
                error_msgs.append(f"{prefix}{name} {error}")

    def _load(self, own: torch.Tensor, given: Any) -> str:
        assert self.rows is not None
        shape = [self._table.rows, *own.shape[1:]]
        if not isinstance(given, torch.Tensor):
            return f"must be a tensor, but is a {type(given).__name__}"
        if list(given.shape) != shape:
            return f"must have the shape {shape}, but has {list(given.shape)}"
        if not hasattr(given, "to_local"):
            own.copy_(given.detach()[self.rows.start : self.rows.stop])
            return ""
        mesh = given.device_mesh
        is_alike = mesh.shape == (self._ranks.count,) and mesh.get_local_rank() == self._ranks.own
        if (
            not is_alike
            or not given.placements[0].is_shard(0)
            or given.to_local().shape != own.shape
        ):
            return "is sharded in another way; load it through torch.distributed.checkpoint"
        own.copy_(given.to_local().detach())
        return ""

    def extra_repr(self) -> str:
        return f"{self._table.rows}, {self._table.width}, place={self._table.place!r}"
