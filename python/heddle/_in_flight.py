"""Keeps a call's tensors alive until the GPU has run it.

A library reuses freed memory at once on its own stream, knowing nothing of the call's.
"""

from __future__ import annotations

import threading
from collections import deque

from . import _native

_lock = threading.RLock()  # a finalizer may make a call
_queues: dict[tuple[int, int], deque[tuple[object, object]]] = {}


def hold(device: int, stream: int, owners: object) -> None:
    event = _native.record_event(device, stream)
    with _lock:
        _queues.setdefault((device, stream), deque()).append((event, owners))


def release_finished() -> None:
    finished = []  # freed after the lock, since a free may wait
    with _lock:
        for key, queue in list(_queues.items()):
            while queue and _native.has_happened(queue[0][0]):
                finished.append(queue.popleft())
            if not queue:
                _queues.pop(key, None)
