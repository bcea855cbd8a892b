"""Calls Heddle bundles on PyTorch tensors, without a copy.

pad = heddle.load("pad.heddle")
y = pad(x)          # queued on PyTorch's current stream
pad(x, out=y)       # or into a tensor of yours
"""

from __future__ import annotations

import ctypes
import numbers
import os
import sys
import weakref
from dataclasses import dataclass
from typing import Any

from . import _native
from ._native import Error, library

__all__ = ["Error", "Module", "Parameter", "load"]

_ROLES = ("input", "output", "in_place", "scalar")
_TORCH_TYPES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 6: "bool"}


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str  # "input", "output", "in_place" or "scalar"
    type: str  # such as "bf16[n,64]"


def _is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


class _Arguments:
    """The C array of a call's arguments, and the DLPack capsules that it points into."""

    def __init__(self, parameters: tuple[Parameter, ...], values: dict[str, Any]) -> None:
        self.array = (_native.Arg * len(parameters))()
        self._capsules: list[object] = []
        for index, parameter in enumerate(parameters):
            if parameter.name in values:
                self.set(index, parameter.name, values[parameter.name])

    def set(self, index: int, name: str, value: Any) -> None:
        arg = self.array[index]
        if hasattr(value, "__dlpack__"):
            self._capsules.append(self._capsule_of(name, value))
            arg.kind = _native.ARG_TENSOR
            arg.value.tensor = _native.capsule_pointer(self._capsules[-1], b"dltensor")
        elif isinstance(value, numbers.Integral):
            if not -(2**63) <= int(value) < 2**64:
                raise Error(f"{name} is {value}, which does not fit 64 bits")
            arg.kind, arg.value.integer = _native.ARG_INT, int(value)
        elif isinstance(value, numbers.Real):
            arg.kind, arg.value.real = _native.ARG_FLOAT, float(value)
        else:
            raise Error(f"{name} must be a tensor or a number, but is a {type(value).__name__}")

    @staticmethod
    def _capsule_of(name: str, tensor: Any) -> object:
        if not _is_torch_tensor(tensor):
            return tensor.__dlpack__()
        if tensor.is_neg():
            raise Error(f"{name} is a lazily negated view; call resolve_neg() on it")
        # Unlike __dlpack__, this waits for no stream and takes a tensor that requires grad.
        return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)


class Module:
    """A loaded bundle. Call it with its inputs and scalars, in order or by name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = ctypes.c_void_p()
        library.heddle_load_file(os.fsencode(path), ctypes.byref(self._handle))
        weakref.finalize(self, library.heddle_free, self._handle)
        count, needs_status = ctypes.c_size_t(), ctypes.c_int()
        library.heddle_parameter_count(self._handle, ctypes.byref(count))
        library.heddle_needs_status(self._handle, ctypes.byref(needs_status))
        self._declared = [_native.Parameter() for _ in range(count.value)]
        for index, declared in enumerate(self._declared):
            library.heddle_parameter_at(self._handle, index, ctypes.byref(declared))
        self.parameters = tuple(
            Parameter(p.name.decode(), _ROLES[p.role], p.type_text.decode()) for p in self._declared
        )
        self._needs_status = bool(needs_status.value)
        self._status: Any = None
        self._devices: set[Any] = set()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Queues the kernels, and returns the output, or a tuple of the outputs.

        Outputs that are not given by name are allocated. Nothing waits for the GPU, so a fault in
        the data is raised by check(), or by a later call once it has become visible.
        """
        values = self._bind(args, kwargs)
        arguments = _Arguments(self.parameters, values)
        size = self._workspace_size(arguments)
        device = self._device_of(values)
        torch = sys.modules["torch"]
        with torch.cuda.device(device):
            for index, parameter in enumerate(self.parameters):
                if parameter.name not in values:
                    shape, strides = self._layout_of(arguments, index)
                    dtype = self._declared[index].dtype
                    kind = getattr(torch, _TORCH_TYPES[dtype.code].format(dtype.bits))
                    output = torch.empty_strided(shape, strides, dtype=kind, device=device)
                    values[parameter.name] = output
                    arguments.set(index, parameter.name, output)
            workspace = torch.empty(size, dtype=torch.uint8, device=device) if size else None
            library.heddle_call(
                self._handle,
                arguments.array,
                len(self.parameters),
                workspace.data_ptr() if workspace is not None else None,
                size,
                self._status_address(device),
                torch.cuda.current_stream().cuda_stream,
            )
        written = tuple(values[p.name] for p in self.parameters if p.role in ("output", "in_place"))
        torch.autograd.graph.increment_version(written)
        return written[0] if len(written) == 1 else written

    def output_shapes(self, *args: Any, **kwargs: Any) -> dict[str, tuple[int, ...]]:
        """The shapes that a call would give. The tensors may be any that DLPack can describe."""
        arguments = _Arguments(self.parameters, self._bind(args, kwargs))
        return {
            parameter.name: self._layout_of(arguments, index)[0]
            for index, parameter in enumerate(self.parameters)
            if parameter.role == "output"
        }

    def workspace_size(self, *args: Any, **kwargs: Any) -> int:
        """The bytes of scratch memory that a call would take."""
        return self._workspace_size(_Arguments(self.parameters, self._bind(args, kwargs)))

    def check(self) -> None:
        """Waits for the calls so far, and raises the first fault that they found in the data."""
        for device in self._devices:
            sys.modules["torch"].cuda.synchronize(device)
        if self._status is not None:
            status = self._status.clone()
            self._status.zero_()
            library.heddle_check_status(self._handle, status.data_ptr())

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [p.name for p in self.parameters if p.role != "output"]
        values = dict(zip(names, args, strict=False))
        for name in kwargs:
            if name in values or all(p.name != name for p in self.parameters):
                raise Error(f"the argument {name} is unknown or given twice")
        values |= kwargs
        if len(args) > len(names) or any(name not in values for name in names):
            given = len(args) + len(kwargs)
            raise Error(f"the call takes {', '.join(names)}, but got {given} arguments")
        return values

    def _workspace_size(self, arguments: _Arguments) -> int:
        size = ctypes.c_size_t()
        count = len(self.parameters)
        library.heddle_workspace_size(self._handle, arguments.array, count, ctypes.byref(size))
        return size.value

    def _layout_of(
        self, arguments: _Arguments, index: int
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        shape, strides = ((ctypes.c_int64 * _native.MAX_RANK)() for _ in range(2))
        count, rank = len(self.parameters), self._declared[index].rank
        library.heddle_output_shape(self._handle, arguments.array, count, index, shape, strides)
        return tuple(shape[:rank]), tuple(strides[:rank])

    def _device_of(self, values: dict[str, Any]) -> Any:
        tensors = {name: v for name, v in values.items() if hasattr(v, "__dlpack__")}
        for name, tensor in tensors.items():
            if not _is_torch_tensor(tensor) or not tensor.is_cuda:
                place = f"a {type(tensor).__name__} on {getattr(tensor, 'device', 'the CPU')}"
                raise Error(f"{name} must be a PyTorch tensor on a CUDA device, but is {place}")
        if tensors:
            return next(iter(tensors.values())).device
        import torch

        return torch.device("cuda", torch.cuda.current_device())

    def _status_address(self, device: Any) -> int | None:
        if not self._needs_status:
            return None
        torch = sys.modules["torch"]
        if self._status is None:
            # Pinned, so that the host sees a fault without waiting for the GPU.
            self._status = torch.zeros(_native.STATUS_BYTES, dtype=torch.uint8, pin_memory=True)
        address: int = self._status.data_ptr()
        has_fault = ctypes.c_uint32.from_address(address).value != 0
        if has_fault and not torch.cuda.is_current_stream_capturing():
            self.check()
        self._devices.add(device)
        return address


def load(path: str | os.PathLike[str]) -> Module:
    """Opens a bundle. A bundle is executable code: load only those that you trust."""
    return Module(path)
