from __future__ import annotations

import numbers
import os
import sys
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import _dlpack, _native
from ._native import Error

_ROLES = ("input", "output", "in_place", "scalar")
_STATUS_BYTES = 32


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str  # "input", "output", "in_place" or "scalar"
    type: str  # such as "bf16[n,64]"


def _is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


class Module(_native.Callable):
    """A loaded bundle. Call it with its inputs and scalars, in order or by name.

    A call queues the kernels, and returns the output, or a tuple of the outputs. Those that are not
    given by name are allocated. With PyTorch's tensors nothing waits for the GPU, so a fault in the
    data is raised by check(), or by a later call once it is visible. With any other's the call
    waits, unless it allocates nothing and you name a `stream`.
    """

    def __init__(self, bundle: str | os.PathLike[str] | bytes) -> None:
        self._handle = _native.load(os.fsencode(bundle), not isinstance(bundle, bytes))
        declared, self._needs_status = _native.signature(self._handle)
        self.parameters = tuple(Parameter(name, _ROLES[role], t) for name, role, t, _ in declared)
        self._dtypes = [dtype for *_, dtype in declared]
        self._places = {parameter.name: at for at, parameter in enumerate(self.parameters)}
        self._given, self._written = (
            [at for at, parameter in enumerate(self.parameters) if parameter.role in roles]
            for roles in (("input", "in_place", "scalar"), ("output", "in_place"))
        )
        self._shortcut: tuple[Any, ...] | None = None
        self._hooks: Any = None  # until a call has PyTorch's tensors
        self._status_lock = threading.Lock()
        self._status = 0
        self._devices: set[int] = set()

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        stream = None if "stream" in self._places else kwargs.pop("stream", None)
        values = self._bind(args, kwargs)
        if _native.has_fault(self._status):
            self._raise_unless_capturing()
        given = [values[at] for at in self._written if values[at] is not None]
        self._devices.add(self._convert_and_call(values, stream))
        if given and self._hooks is not None:
            self._torch.mark_written([value for value in given if _is_torch_tensor(value)])
        written = self._written
        return values[written[0]] if len(written) == 1 else tuple(values[at] for at in written)

    def output_shapes(self, /, *args: Any, **kwargs: Any) -> dict[str, tuple[int, ...]]:
        """The shapes of the outputs that a call would allocate. The tensors may be anywhere."""
        _, outputs = _native.query(self._handle, self._converted(self._bind(args, kwargs), -1))
        return {self.parameters[at].name: shape for at, shape, _ in outputs}

    def workspace_size(self, /, *args: Any, **kwargs: Any) -> int:
        """The bytes of scratch memory that a call would take."""
        return _native.query(self._handle, self._converted(self._bind(args, kwargs), -1))[0]

    def check(self) -> None:
        """Waits for the calls so far, and raises the first fault that they found in the data."""
        for device in list(self._devices):
            if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
                sys.modules["torch"].cuda.synchronize(device)
            else:
                _native.synchronize(device)
        if self._status:
            _native.check_status(self._handle, self._status)

    @cached_property
    def _torch(self) -> Any:
        from . import _pytorch

        return _pytorch

    def _raise_unless_capturing(self) -> None:
        if self._hooks is None or not self._torch.is_capturing():
            self.check()

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        values: list[Any] = [None] * len(self.parameters)
        for at, value in zip(self._given, args, strict=False):
            values[at] = value
        for name, value in kwargs.items():
            if name not in self._places or values[self._places[name]] is not None:
                raise Error(f"the argument {name} is unknown or given twice")
            values[self._places[name]] = value
        if len(args) > len(self._given) or any(values[at] is None for at in self._given):
            names = ", ".join(self.parameters[at].name for at in self._given)
            raise Error(f"the call takes {names}, but got {len(args) + len(kwargs)} arguments")
        return values

    def _converted(self, values: list[Any], stream: int) -> list[Any]:
        def convert(name: str, value: Any) -> Any:
            if _is_torch_tensor(value):
                if value.is_neg():
                    raise Error(f"{name} is a lazily negated view; call resolve_neg() on it")
                if not _native.is_exchanged(type(value)):
                    return self._torch.capsule_of(value)
                self._torch.direct_types.add(type(value))
                return value
            if isinstance(value, numbers.Real):
                return int(value) if isinstance(value, numbers.Integral) else float(value)
            if hasattr(value, "__dlpack__"):
                return _dlpack.capsule_of(value, stream)
            if value is not None:
                raise Error(f"{name} must be a tensor or a number, but is a {type(value).__name__}")
            return None

        return [convert(p.name, value) for p, value in zip(self.parameters, values, strict=True)]

    def _convert_and_call(self, values: list[Any], stream: int | None) -> int:
        devices = {
            at: _dlpack.device_of(value)
            for at, value in enumerate(values)
            if hasattr(value, "__dlpack__") and not isinstance(value, numbers.Real)
        }
        for at, device in devices.items():
            if device < 0:
                _native.query(self._handle, self._converted(values, -1))  # may find worse
                raise Error(f"{self.parameters[at].name} must be on a CUDA device, but is not")
        device = next(iter(devices.values()), 0)
        self._make_status()
        foreign = [at for at in devices if not _is_torch_tensor(values[at])]
        if len(foreign) == len(devices) and (devices or "torch" not in sys.modules):
            self._call_alone(values, device, stream)
            return device
        if stream is not None:
            raise Error("PyTorch's tensors take its current stream; use torch.cuda.stream()")
        if not devices:
            device = sys.modules["torch"].cuda.current_device()
        with self._torch.on_device(device):
            converted = self._converted(values, self._torch.current_stream(device))
            if self._hooks is None:
                self._meet_torch()
            _native.call_in_torch(self._handle, self._hooks, values, converted, self._status)
            if foreign:
                _native.synchronize(device)
        return device

    def _meet_torch(self) -> None:
        self._hooks = self._torch.hooks_for(self._dtypes)
        self._shortcut = self._handle, self._hooks, self._status, self._places, self._devices

    def _call_alone(self, values: list[Any], device: int, stream: int | None) -> None:
        converted = self._converted(values, stream or 0)
        size, outputs = _native.query(self._handle, converted)
        for at, shape, strides in outputs:
            values[at] = _dlpack.DeviceArray(shape, strides, self._dtypes[at], device)
            converted[at] = values[at].__dlpack__(stream=-1)
        _owner, address = _native.allocate(_dlpack.CUDA, device, size) if size else (None, 0)
        _native.call(self._handle, converted, stream or 0, address, size, self._status)
        if stream is None or size or outputs:
            _native.synchronize(device)
            self.check()

    def _make_status(self) -> None:
        with self._status_lock:
            if self._needs_status and not self._status:
                # Pinned, so that the host sees a fault without waiting for the GPU.
                self._pinned, self._status = _native.allocate(_dlpack.PINNED, 0, _STATUS_BYTES)
