"""Tensors of any library, by the DLPack protocol."""

from __future__ import annotations

import math
from typing import Any

from . import _native
from .dtypes import find_dtype

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1  # DLPack's name for stream 0


class DeviceArray:
    """An output of a call that had no PyTorch tensor. Any library's from_dlpack takes it."""

    def __init__(
        self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: tuple[int, int], device: int
    ) -> None:
        self.shape = shape
        self._strides, self._dtype, self._device = strides, dtype, device
        self._owner, _ = _native.allocate(CUDA, device, math.prod(shape) * dtype[1] // 8)
        self._stream: int | None = None  # of the last call that took it, if that did not wait

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a heddle.DeviceArray is shared as it is, never copied")
        is_ordered = stream not in (None, _LEGACY_STREAM) and self._stream in (None, stream)
        if stream != -1 and not is_ordered:
            _native.synchronize(self._device)
        return _native.export(self._owner, self._dtype, self.shape, self._strides)


def device_for(places: list[tuple[int, int]]) -> int:
    """The GPU for tensors in these places. Any reaches managed memory, whose id is usually 0."""
    own = [device for kind, device in places if kind == CUDA]
    named = own or [device for _, device in places if device > 0]
    return int(named[0]) if named else _native.current_device()


def description_of(tensor: Any) -> tuple[int, ...] | None:
    """Its type and shape, for a query. An export would need data, and might wait for a stream."""
    if isinstance(tensor, DeviceArray):
        return *tensor._dtype, *tensor.shape
    dtype = find_dtype(getattr(tensor, "dtype", ""))
    return (*dtype.dlpack, *map(int, tensor.shape)) if dtype and hasattr(tensor, "shape") else None


def capsule_of(tensor: Any, stream: int) -> object:
    """Its library makes `stream` wait for the work that it has queued on the tensor."""
    is_on_gpu = tensor.__dlpack_device__()[0] in (CUDA, MANAGED)
    consumer = (stream or _LEGACY_STREAM) if is_on_gpu else None
    try:
        return tensor.__dlpack__(stream=consumer, max_version=(1, 0))
    except TypeError:  # a library from before DLPack 1.0
        return tensor.__dlpack__(stream=consumer)
