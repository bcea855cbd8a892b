"""The collectives of a process group. Without one, this process is the only rank."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

import heddle as hd

# Pinned memory and an event cost the host more to get than to use. One call at a time has each.
_idle: defaultdict[object, deque[tuple[torch.Tensor, Any]]] = defaultdict(deque)


class Arriving:
    """Rows on their way to the host. Work that is queued after them does not delay them."""

    def __init__(self, x: torch.Tensor) -> None:
        """`x` is a matrix, or its only row."""
        self._copy = x
        self._event: Any = None
        if not x.is_cuda:
            return
        device = x.get_device()
        self._idle = _idle[device, x.dtype, x.shape]
        try:
            self._copy, event = self._idle.pop()
        except IndexError:
            with torch.inference_mode(False):  # or only that mode could write to it
                self._copy = torch.empty(x.shape, dtype=x.dtype, device="cpu", pin_memory=True)
            event = torch.cuda.Event()
        self._copy.copy_(x, non_blocking=True)
        event.record(torch.cuda.current_stream(device))
        self._event = event

    def awaited(self) -> list[list[int]]:
        """To call once."""
        if self._event is not None:
            self._event.synchronize()
        values: list[Any] = self._copy.tolist()
        if self._event is not None:
            self._idle.append((self._copy, self._event))
        return values if self._copy.ndim == 2 else [values]


def _has_default_group() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


class Ranks:
    def __init__(self, group: Any) -> None:
        self._group = group  # None for the default, so that a module on that can be pickled
        if _has_default_group() and dist.get_rank(group) < 0:
            raise hd.Error("this process is not in the process group")
        self.own, self.count = self._place()
        self.is_alone = self.count == 1  # then nothing travels
        self._is_gloo = _has_default_group() and dist.get_backend(group) == "gloo"

    def __deepcopy__(self, memo: dict[int, Any]) -> Ranks:
        return self  # a process group cannot be copied

    def _place(self) -> tuple[int, int]:
        if not _has_default_group():
            return 0, 1
        group = self._group or dist.group.WORLD
        return group.rank(), group.size()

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
        return out if given is x else out.to(x.device)

    def reduce_scatter(self, x: torch.Tensor, sent: Sequence[int]) -> torch.Tensor:
        if self.is_alone or not x.shape[0]:
            return x
        pieces = self._on_wire(x).split([*sent])
        out = torch.empty_like(pieces[self.own])
        dist.reduce_scatter(out, [*pieces], group=self._group)
        return out.to(x.device)

    def share(self, row: torch.Tensor) -> Arriving:
        """Each rank's row, of one length."""
        if self.is_alone:
            return Arriving(row)
        given = self._on_wire(row).expand(self.count, -1).contiguous()
        out = torch.empty_like(given)
        dist.all_to_all_single(out, given, group=self._group)
        return Arriving(out)

    def share_text(self, text: str, device: torch.device) -> list[str]:
        own = text.encode()
        (longest,) = max(self.share(torch.tensor([len(own)], device=device)).awaited())
        padded = torch.tensor([*own.ljust(longest + 1)], dtype=torch.uint8, device=device)
        return [bytes(row).decode().rstrip() for row in self.share(padded).awaited()]

    def whole(self, shard: torch.Tensor, rows: int) -> torch.Tensor:
        """The tensor of which each rank has some rows, as checkpoints know it."""
        if not _has_default_group():
            return shard
        from torch.distributed.tensor import DeviceMesh, DTensor, Shard

        mesh = DeviceMesh.from_group(self._group or dist.group.WORLD, shard.device.type)
        whole = torch.empty((rows, *shard.shape[1:]), device="meta")
        return DTensor.from_local(shard, mesh, [Shard(0)], shape=whole.shape, stride=whole.stride())
