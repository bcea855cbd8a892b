"""PyTorch's stream and allocator. Imported when a call first sees one of its tensors."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch

from . import _dlpack
from ._native import Error
from .dtypes import dtype_of

_LEAST_VERSION = (2, 1)
_version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
if _version < _LEAST_VERSION:
    raise Error(
        "Heddle needs PyTorch {}.{} or later, but this is {}".format(
            *_LEAST_VERSION, torch.__version__
        )
    )

# The tensor types that the extension reads by itself, as they are met.
direct_types: set[type] = set()
on_device = torch.cuda.device
is_capturing = torch.cuda.is_current_stream_capturing
# Unlike __dlpack__, this waits for no stream and takes a tensor that requires grad.
capsule_of = torch.utils.dlpack.to_dlpack


def _mark_each(tensors: list[Any]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


# It takes a list from 2.5 on.
mark_written = torch.autograd.graph.increment_version if _version >= (2, 5) else _mark_each


def is_read_only(tensor: Any) -> bool:
    return isinstance(tensor, getattr(torch.utils.dlpack, "ReadOnlyTensorWrapper", ()))


def plain(tensor: Any) -> Any:
    """The tensor itself, since its read-only wrapper refuses everything but an export."""
    if not is_read_only(tensor):
        return tensor
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.as_subclass(torch.Tensor)


def needs_gradient(tensor: Any) -> bool:
    return torch.is_grad_enabled() and plain(tensor).requires_grad


def place_of(tensor: Any) -> tuple[int, int]:
    device = plain(tensor).device
    return (_dlpack.CUDA, device.index) if device.type == "cuda" else (_dlpack.CPU, 0)


def _current_stream(device: int) -> int:
    return torch.cuda.current_stream(device).cuda_stream


def _empty(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cuda")


# torch.compile's own code calls these. The public forms, which stand in if they go, would take
# longer than the launch.
_current_device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _current_stream)
_fast_empty = getattr(getattr(torch._C._dynamo, "guards", None), "_empty_strided_cuda", _empty)


class Hooks(NamedTuple):
    """What the extension needs of PyTorch for one module."""

    direct_types: set[type]
    empty: Any
    current_device: Any
    current_stream: Any
    capsule_of: Any
    mark_written: Any
    loses_gradient: Any  # None once that needs no warning
    byte: Any
    dtypes: tuple[Any, ...]


def hooks_for(dtypes: list[tuple[int, int]], warns: bool) -> Hooks:
    # Before 2.3 it has no wide unsigned types, which a scalar such as a seed may have.
    own = tuple(getattr(torch, dtype_of(dtype).library_name, None) for dtype in dtypes)
    functions = _fast_empty, _current_device, current_stream, capsule_of, mark_written
    return Hooks(
        direct_types, *functions, torch.is_grad_enabled if warns else None, torch.uint8, own
    )
