"""heddle.torch.override: when calls are routed, and the record of them."""

from __future__ import annotations

import atexit
import functools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from .._module import check, raise_visible_fault
from ..dsl.binding import refusal
from . import kernels

_DEVICES = "cpu", "cuda"
_next_node_number = torch._C._autograd._get_sequence_nr
_running_node = torch._C._current_autograd_node


class _Graphs:
    """The autograd nodes of one `with` block. It lives as long as one of them does."""

    def __init__(self, owner: Override, first: int) -> None:
        self.owner, self.numbers = owner, range(first, first)


class _Device:
    """The overrides of one kind of device. Its kernels are registered while any can need them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.open: tuple[Override, ...] = ()
        self.graphs: weakref.WeakSet[_Graphs] = weakref.WeakSet()
        self._routes: kernels.Registration | None = None
        self._claims: kernels.Registration | None = None
        self._lock = threading.RLock()

    def add(self, owner: Override) -> None:
        with self._lock:
            self._routes = self._routes or kernels.register_routes(self.name, self.find_owner)
            self.open = (*self.open, owner)

    def follow(self, graphs: _Graphs) -> None:
        with self._lock:
            self._claims = self._claims or kernels.register_claims(self.name, self.find_owner)
            self.graphs.add(graphs)

    def remove(self, owner: Override) -> None:
        """The kernels stay until a call finds no use for them, so a block in a loop is cheap."""
        with self._lock:
            self.open = tuple(each for each in self.open if each is not owner)

    def find_owner(self) -> Override | None:
        if are_open := self.open:
            return are_open[-1]
        if not self.graphs:
            self._unregister()
        elif (node := _running_node()) is not None:
            # Checkpoints and views have nodes that no claim saw. Those are known by their numbers.
            number = node._sequence_nr()
            with self._lock:
                among = (each for each in self.graphs if number in each.numbers)
                graphs = node.metadata.get("heddle") or next(among, None)
            if graphs is not None and graphs in self.graphs:
                return graphs.owner
        return None

    def _unregister(self) -> None:
        with self._lock:
            if not self.open:
                for registration in filter(None, (self._claims, self._routes)):
                    registration.remove()
                self._claims = self._routes = None

    def forget(self) -> None:
        self.open, self.graphs, self._lock = (), weakref.WeakSet(), threading.RLock()


_devices = {name: _Device(name) for name in _DEVICES}


@functools.cache
def _prepare_process() -> None:
    atexit.register(check)  # a fault in the last calls has no later call to raise it
    for device in _devices.values():
        os.register_at_fork(after_in_child=device.forget)  # a child has none of Heddle's threads


class Override:
    """What `override` returns. Printing it lists what it took and what it left."""

    def __init__(self, devices: Sequence[str], always: bool) -> None:
        self.always = always
        self.taken: Counter[str] = Counter()  # by operator
        self.left: Counter[tuple[str, str]] = Counter()  # by operator and reason
        self._devices = [_devices[name] for name in dict.fromkeys(devices)]
        self._graphs: _Graphs | None = None
        self._last_graphs: Any = lambda: None
        self._blocks = 0  # that it is in
        self._open()

    def __enter__(self) -> Override:
        self._open()
        self._blocks += 1
        if self._graphs is None:
            self._graphs = _Graphs(self, _next_node_number())
            self._last_graphs = weakref.ref(self._graphs)
            for device in self._devices:
                device.follow(self._graphs)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._blocks -= 1
        if not self._blocks:
            self._close()
        if kind is None:
            raise_visible_fault()

    def close(self) -> None:
        """Ends the routing. It raises a fault that is visible by now, and waits for no other."""
        self._close()
        raise_visible_fault()

    def __str__(self) -> str:
        lines = [(name, count, "taken") for name, count in self.taken.items()]
        lines += [(name, count, f"left: {reason}") for (name, reason), count in self.left.items()]
        text = "\n".join(f"{name:30} {count:8}  {what}" for name, count, what in sorted(lines))
        return text or "no operator that Heddle routes was called"

    def _open(self) -> None:
        for device in self._devices:
            if self not in device.open:
                device.add(self)

    def _close(self) -> None:
        if self._graphs is not None:
            self._graphs.numbers = range(self._graphs.numbers.start, _next_node_number())
            self._graphs = None
        for device in self._devices:
            device.remove(self)

    def _count(self, operator: str, reason: str | None) -> None:
        if reason is None:
            self.taken[operator] += 1
        else:
            self.left[operator, reason] += 1

    def _claim(self, node: Any) -> None:
        if (graphs := self._last_graphs()) is not None:
            node.metadata["heddle"] = graphs


def override(devices: str | Sequence[str] | None = None, *, always: bool = False) -> Override:
    """Routes PyTorch's pad, masked, index, scatter, cumsum and embedding operators to Heddle.

    It holds for all threads from now on, or for a `with` block and the backward passes of what that
    computed. `devices` are "cuda" and "cpu"; the default is the first if there is a GPU, else the
    second. `always` also takes the calls on which Heddle would gain neither time nor repeatability.
    """
    if not hasattr(torch.library, "get_kernel"):
        raise refusal(f"override needs PyTorch 2.9 or later, but this is {torch.__version__}")
    if devices is None:
        devices = "cuda" if torch.cuda.is_available() else "cpu"
    names = [devices] if isinstance(devices, str) else list(devices)
    if not names or any(name not in _DEVICES for name in names):
        raise refusal(f"override takes the devices 'cuda' and 'cpu', but got {devices!r}")
    if "cuda" in names and not torch.cuda.is_available():
        raise refusal("override was asked for 'cuda', but PyTorch finds no GPU")
    _prepare_process()
    return Override(names, always)
