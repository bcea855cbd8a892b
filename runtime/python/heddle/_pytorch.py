"""PyTorch's stream and allocator. Imported when a call first sees one of its tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

_TYPE_NAMES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}

# The tensor types that the extension reads by itself, as they are met.
direct_types: set[type] = set()
on_device = torch.cuda.device
is_capturing = torch.cuda.is_current_stream_capturing
mark_written = torch.autograd.graph.increment_version
# Unlike __dlpack__, this waits for no stream and takes a tensor that requires grad.
capsule_of = torch.utils.dlpack.to_dlpack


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
    byte: Any
    dtypes: tuple[Any, ...]


def hooks_for(dtypes: list[tuple[int, int]]) -> Hooks:
    own = tuple(getattr(torch, _TYPE_NAMES[code].format(bits)) for code, bits in dtypes)
    functions = _fast_empty, _current_device, current_stream, capsule_of, mark_written
    return Hooks(direct_types, *functions, torch.uint8, own)
