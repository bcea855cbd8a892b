from __future__ import annotations

import numbers
import os
import sys
import threading
import warnings
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import _dlpack, _in_flight, _native
from ._native import Error

ROLES = ("input", "output", "in_place", "scalar")
_STATUS_BYTES = 32
_CANNOT_CAPTURE = "this call would wait, so a graph cannot capture it"


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str  # "input", "output", "in_place" or "scalar"
    type: str  # such as "bf16[n,64]"


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


class Fault(Error):
    """What a kernel found in the data. The call that raises it may be a later one."""


_checking: weakref.WeakSet[Module] = weakref.WeakSet()


def check() -> None:
    """Waits for every call so far, and raises the first fault that one found in the data."""
    for module in list(_checking):
        module.check()


def raise_visible_fault() -> None:
    """Like `check`, but it waits only if there is a fault to raise."""
    for module in list(_checking):
        if _native.has_fault(module._status):
            module._raise_unless_capturing(None)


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
        self.parameters = tuple(Parameter(name, ROLES[role], t) for name, role, t, _ in declared)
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
        self._warns_of_gradients = True
        if self._needs_status:
            _checking.add(self)

    def __reduce__(self) -> tuple[type[Module], tuple[bytes]]:
        return type(self), (_native.bundle(self._handle),)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        stream = None if "stream" in self._places else kwargs.pop("stream", None)
        values = self._bind(args, kwargs)
        if self._warns_of_gradients:
            self._warn_of_gradients(values)
        if _native.has_fault(self._status):
            self._raise_unless_capturing(stream)
        given = [values[at] for at in self._written if values[at] is not None]
        self._devices.add(self._convert_and_call(values, stream))
        if given and self._hooks is not None:
            self._torch.mark_written([value for value in given if is_torch_tensor(value)])
        written = self._written
        return values[written[0]] if len(written) == 1 else tuple(values[at] for at in written)

    def output_shapes(self, /, *args: Any, **kwargs: Any) -> dict[str, tuple[int, ...]]:
        """The shapes of the outputs that a call would allocate. The tensors need no data."""
        _, outputs = _native.query(self._handle, self._described(self._bind(args, kwargs)))
        return {self.parameters[at].name: shape for at, shape, _ in outputs}

    def workspace_size(self, /, *args: Any, **kwargs: Any) -> int:
        """The bytes of scratch memory that a call would take."""
        return _native.query(self._handle, self._described(self._bind(args, kwargs)))[0]

    def preload(self, device: int | None = None) -> None:
        """Loads the kernels now, so that no call waits for that. Raises if they cannot run."""
        device = _native.current_device() if device is None else device
        _native.preload(self._handle, device)
        self._make_status(device)

    def check(self) -> None:
        """Waits for the calls so far, and raises the first fault that they found in the data."""
        for device in list(self._devices):
            _native.synchronize(device)
        _in_flight.release_finished()
        if self._status:
            try:
                _native.check_status(self._handle, self._status)
            except Error as error:
                raise Fault(*error.args) from None

    @cached_property
    def _torch(self) -> Any:
        from . import _pytorch

        return _pytorch

    def _warn_of_gradients(self, values: list[Any]) -> None:
        for parameter, value in zip(self.parameters, values, strict=True):
            if is_torch_tensor(value) and self._torch.needs_gradient(value):
                self._warns_of_gradients = False
                warnings.warn(
                    f"{parameter.name} requires a gradient, but a loaded bundle records none; "
                    "use heddle.operator, or call it under torch.no_grad()",
                    stacklevel=3,
                )
                return

    def _raise_unless_capturing(self, stream: int | None) -> None:
        if stream and any(_native.is_capturing(device, stream) for device in list(self._devices)):
            return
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

    def _described(self, values: list[Any]) -> list[Any]:
        return [self._describe(p, value) for p, value in zip(self.parameters, values, strict=True)]

    def _converted(self, values: list[Any], stream: int) -> list[Any]:
        pairs = zip(self.parameters, values, strict=True)
        return [self._convert(parameter, value, stream) for parameter, value in pairs]

    def _describe(self, parameter: Parameter, value: Any) -> Any:
        if isinstance(value, numbers.Real):
            return self._convert(parameter, value, 0)
        if not is_torch_tensor(value):
            return _dlpack.description_of(value) or self._convert(parameter, value, 0)
        tensor = self._torch.plain(value)
        if description := _dlpack.description_of(tensor):
            return description
        raise Error(f"{parameter.name} must be {parameter.type}, but has dtype {tensor.dtype}")

    def _convert(self, parameter: Parameter, value: Any, stream: int) -> Any:
        if is_torch_tensor(value):
            return self._convert_torch_tensor(parameter, value)
        if isinstance(value, numbers.Real):
            return int(value) if isinstance(value, numbers.Integral) else float(value)
        if hasattr(value, "__dlpack__"):
            return _dlpack.capsule_of(value, stream)
        if value is not None:
            kind = type(value).__name__
            raise Error(f"{parameter.name} must be a tensor or a number, but is a {kind}")
        return None

    def _convert_torch_tensor(self, parameter: Parameter, tensor: Any) -> Any:
        is_read_only, plain = self._torch.is_read_only(tensor), self._torch.plain(tensor)
        if is_read_only and parameter.role in ("output", "in_place"):
            raise Error(f"{parameter.name} is written, but is read-only")
        if plain.is_neg():
            raise Error(f"{parameter.name} is a lazily negated view; call resolve_neg() on it")
        if not plain.is_cuda:  # the call is being refused, and a meta tensor has no export
            return self._describe(parameter, plain)
        if not _native.is_exchanged(type(tensor)):
            return self._torch.capsule_of(plain)
        if not is_read_only:
            self._torch.direct_types.add(type(tensor))
        return tensor

    def _place_of(self, tensor: Any) -> tuple[int, int]:
        if is_torch_tensor(tensor):
            return self._torch.place_of(tensor)
        return tensor.__dlpack_device__()

    def _convert_and_call(self, values: list[Any], stream: int | None) -> int:
        places = {
            at: self._place_of(value)
            for at, value in enumerate(values)
            if hasattr(value, "__dlpack__") and not isinstance(value, numbers.Real)
        }
        for at, (kind, _) in places.items():
            if kind not in (_dlpack.CUDA, _dlpack.MANAGED):
                _native.query(self._handle, self._converted(values, 0))  # may find worse
                raise Error(f"{self.parameters[at].name} must be on a CUDA device, but is not")
        device = _dlpack.device_for(list(places.values()))
        foreign = [at for at in places if not is_torch_tensor(values[at])]
        if len(foreign) == len(places) and (places or "torch" not in sys.modules):
            self._call_alone(values, device, stream)
            return device
        if stream is not None:
            raise Error("PyTorch's tensors take its current stream; use torch.cuda.stream()")
        if not places:
            device = sys.modules["torch"].cuda.current_device()
        with self._torch.on_device(device):
            if foreign and self._torch.is_capturing():
                name = self.parameters[foreign[0]].name
                raise Error(f"{_CANNOT_CAPTURE}; pass {name} through torch.from_dlpack first")
            self._make_status(device)
            converted = self._converted(values, self._torch.current_stream(device))
            self._meet_torch()
            _native.call_in_torch(self._handle, self._hooks, values, converted, self._status)
            if foreign:
                _native.synchronize(device)
        return device

    def _meet_torch(self) -> None:
        self._hooks = self._torch.hooks_for(self._dtypes, self._warns_of_gradients)
        self._shortcut = self._handle, self._hooks, self._status, self._places, self._devices

    def _call_alone(self, values: list[Any], device: int, stream: int | None) -> None:
        _in_flight.release_finished()
        converted = self._converted(values, stream or 0)
        size, outputs = _native.query(self._handle, converted)
        is_captured = stream is not None and _native.is_capturing(device, stream)
        if is_captured and (size or outputs):
            cause = "give every output" if outputs else "only PyTorch can lend it a workspace"
            raise Error(f"{_CANNOT_CAPTURE}; {cause}")
        self._make_status(device)
        for at, shape, strides in outputs:
            values[at] = _dlpack.DeviceArray(shape, strides, self._dtypes[at], device)
            converted[at] = values[at].__dlpack__(stream=-1)
        _owner, address = _native.allocate(_dlpack.CUDA, device, size) if size else (None, 0)
        _native.call(self._handle, converted, stream or 0, address, size, self._status)
        waits = stream is None or size or outputs
        for value in values:
            if isinstance(value, _dlpack.DeviceArray):
                value._stream = None if waits else stream
        if waits:
            self._devices.add(device)
            self.check()
        elif not is_captured:
            _in_flight.hold(device, stream or 0, (self, converted))

    def _make_status(self, device: int) -> None:
        with self._status_lock:
            if self._needs_status and not self._status:
                # Pinned, so that the host sees a fault without waiting for the GPU.
                self._pinned, self._status = _native.allocate(_dlpack.PINNED, device, _STATUS_BYTES)
