"""The collectives of a process group. Without one, this process is the only rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

import heddle as hd


class Arriving:
    """A tensor on its way to the host. Work that is queued after it does not delay it."""

    def __init__(self, x: torch.Tensor) -> None:
        self._copy = x.to("cpu", non_blocking=True)
        self._event = torch.cuda.current_stream(x.device).record_event() if x.is_cuda else None

    def awaited(self) -> torch.Tensor:
        if self._event is not None:
            self._event.synchronize()
        return self._copy


def _has_default_group() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


class Ranks:
    def __init__(self, group: Any) -> None:
        self._group = group  # None for the default, so that a module on that can be pickled
        self.own, self.count = self._place()
        if self.own < 0:
            raise hd.Error("this process is not in the process group")
        self.is_alone = self.count == 1  # then nothing travels
        self._is_gloo = _has_default_group() and dist.get_backend(group) == "gloo"

    def __deepcopy__(self, memo: dict[int, Any]) -> Ranks:
        return self  # a process group cannot be copied

    def _place(self) -> tuple[int, int]:
        if not _has_default_group():
            return 0, 1
        return dist.get_rank(self._group), dist.get_world_size(self._group)

    def misplacement(self) -> str:
        """The fault of a module that holds another rank's rows. It raises one it cannot share."""
        own, count = self._place()
        if (own, count) == (self.own, self.count):
            return ""
        fault = (
            f"the tables were made for rank {self.own} of {self.count}, but this is rank {own} of "
            f"{count}; make them after init_process_group, and restore them with load_state_dict"
        )
        if count != self.count:
            raise hd.Error(fault)
        return fault

    def _on_wire(self, x: torch.Tensor) -> torch.Tensor:
        """gloo sends from host memory."""
        return x.cpu() if self._is_gloo else x

    def all_to_all(self, x: torch.Tensor, sent: Sequence[int], got: Sequence[int]) -> torch.Tensor:
        """The counts are of the first axis, for each rank."""
        if self.is_alone:
            return x
        given = self._on_wire(x)
        out = given.new_empty((sum(got), *x.shape[1:]))
        dist.all_to_all_single(out, given, [*got], [*sent], group=self._group)
        return out.to(x.device)

    def reduce_scatter(self, x: torch.Tensor, sent: Sequence[int]) -> torch.Tensor:
        if self.is_alone or not len(x):
            return x
        pieces = self._on_wire(x).split([*sent])
        out = torch.empty_like(pieces[self.own])
        dist.reduce_scatter(out, [*pieces], group=self._group)
        return out.to(x.device)

    def share(self, row: torch.Tensor) -> Arriving:
        """Each rank's row, of one length."""
        ones = [1] * self.count
        return Arriving(self.all_to_all(row.expand(self.count, -1).contiguous(), ones, ones))

    def share_text(self, text: str, device: torch.device) -> list[str]:
        own = text.encode()
        longest = int(self.share(torch.tensor([len(own)], device=device)).awaited().max())
        padded = torch.tensor([*own.ljust(longest + 1)], dtype=torch.uint8, device=device)
        return [bytes(row).decode().rstrip() for row in self.share(padded).awaited().tolist()]

    def whole(self, shard: torch.Tensor, rows: int) -> torch.Tensor:
        """The tensor of which each rank has some rows, as checkpoints know it."""
        if not _has_default_group():
            return shard
        from torch.distributed.tensor import DeviceMesh, DTensor, Shard

        mesh = DeviceMesh.from_group(self._group or dist.group.WORLD, shard.device.type)
        whole = torch.empty((rows, *shard.shape[1:]), device="meta")
        return DTensor.from_local(shard, mesh, [Shard(0)], shape=whole.shape, stride=whole.stride())
