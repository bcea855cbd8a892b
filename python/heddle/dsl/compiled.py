"""Building a schedule for a target, and what that gives."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .. import arrays
from .._module import ROLES, Module, Parameter, is_torch_tensor
from .._native import Error
from ..dtypes import dtype_of
from .binding import compiler, known_to_compiler, refusal, unpacked
from .expr import Scalar
from .pictures import Picture
from .schedule import Schedule
from .tensor import Tensor

_WRITTEN = "output", "in_place"


@known_to_compiler
@dataclass(frozen=True)
class Target:
    kind: Literal["cuda", "cpu", "sim"] = "cuda"
    arch: int = 90
    cubins: tuple[int, ...] = ()  # the architectures for which a bundle also holds machine code
    gpu_name: str = ""

    @classmethod
    def cuda(cls, arch: int = 90) -> Target:
        """PTX for sm_`arch` and later. Building needs no GPU."""
        return cls("cuda", arch)

    @classmethod
    def cpu(cls) -> Target:
        return cls("cpu")

    @classmethod
    def sim(cls, arch: int = 90) -> Target:
        """The CUDA source of `cuda`, run on the CPU a thread at a time. It needs a C++ compiler."""
        return cls("sim", arch)

    @classmethod
    def gpu(cls, device: int | None = None) -> Target:
        """A GPU of this machine: the one of that number, or else the current one."""
        return cls("cuda", *compiler.gpu(-1 if device is None else device))

    @classmethod
    def automatic(cls) -> Target:
        """That GPU, or else the CPU."""
        try:
            return cls.gpu()
        except Error:
            return cls.cpu()


class Kernel(NamedTuple):
    name: str
    variant: str
    threads: int
    block_shape: str
    shared_bytes: int | None
    registers: int
    spilled_bytes: int


class Grade(NamedTuple):
    """How one kernel used memory in a run on `sim`."""

    kernel: str
    bytes_needed: int
    sectors_touched: int
    shared_requests: int
    bank_conflicts: int
    lanes: int
    idle_lanes: int


class Grades(Picture):
    def __init__(self, rows: Sequence[Any], shown: tuple[str, str]) -> None:
        super().__init__(*shown)
        self.kernels = [Grade(*row) for row in rows]


def _converted(value: Any, view_of: Callable[[Any], arrays.View]) -> Any:
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if not arrays.is_array(value):
        raise refusal(f"an argument must be a tensor or a number, but is a {type(value).__name__}")
    return view_of(value)


def on_host(inputs: Sequence[Any]) -> list[Any]:
    return [_converted(value, arrays.host_view_of) for value in inputs]


class Compiled:
    """A built operator. Call it with its inputs and scalars, read its code, or save it."""

    def __init__(self, handle: object, target: Target) -> None:
        self._handle, self.target = handle, target
        declared = compiler.parameters(handle)
        self.parameters = tuple(Parameter(name, ROLES[role], t) for name, role, t, *_ in declared)
        self._dtypes = [dtype_of((code, bits)) for *_, code, bits in declared]

    def __call__(self, *inputs: Any, **outputs: Any) -> Any:
        """The output, or a tuple of the outputs and the tensors that were written in place.

        Outputs that are not given by name are allocated.
        """
        if self.target.kind == "cuda":
            return self._loaded(*inputs, **outputs)
        return self._call_on_host(inputs, outputs)

    @cached_property
    def _loaded(self) -> Module:
        return Module(self.bundle())

    def _call_on_host(self, inputs: Sequence[Any], outputs: dict[str, Any]) -> Any:
        given = [at for at, p in enumerate(self.parameters) if p.role != "output"]
        if len(inputs) != len(given):
            names = ", ".join(self.parameters[at].name for at in given)
            raise refusal(f"the call takes {names}, but got {len(inputs)} arguments")
        values = dict(zip(given, inputs, strict=True))
        places = {p.name: at for at, p in enumerate(self.parameters) if p.role == "output"}
        for name, value in outputs.items():
            if name not in places:
                raise refusal(f"there is no output {name}; the outputs are {', '.join(places)}")
            values[places[name]] = value
        call: list[Any] = [None] * len(self.parameters)
        for at, value in values.items():
            view = call[at] = _converted(value, arrays.view_of)
            name, role = self.parameters[at].name, self.parameters[at].role
            if not isinstance(view, arrays.View):
                continue
            if view.gpu is not None:
                raise refusal(f"{name} is on a GPU, but this was built for {self.target.kind}")
            if view.is_read_only and role in _WRITTEN:
                raise refusal(f"{name} is written, but is read-only")
            if role in _WRITTEN and is_torch_tensor(value):
                from .._pytorch import mark_written

                mark_written([value])
        for at, shape, strides in compiler.missing_outputs(self, call):
            values[at] = arrays.empty_on_host(inputs, shape, strides, self._dtypes[at])
            call[at] = arrays.view_of(values[at])
        compiler.call_on_host(self, call)
        return unpacked([values[at] for at, p in enumerate(self.parameters) if p.role in _WRITTEN])

    def __repr__(self) -> str:
        return compiler.summary(self)

    def _repr_html_(self) -> str:
        return compiler.view_module(self)[0]

    def time(self, *inputs: Any) -> float:
        """The median time of a call in microseconds, on a GPU with a cold L2 cache."""
        return compiler.time(self, on_host(inputs))

    def grade(self, *inputs: Any) -> Grades:
        """On `sim` only: how each kernel used memory."""
        return Grades(*compiler.grades(self, on_host(inputs)))

    def view_threads(self, *inputs: Any, tensor: str) -> Picture:
        """On `sim` only: which block, warp and lane stored each element of an argument."""
        return Picture(*compiler.view_threads(self, on_host(inputs), tensor))

    def view_cuda(self) -> Picture:
        return Picture(*compiler.view_cuda(self))

    def view_ptx(self) -> Picture:
        return Picture(*compiler.view_ptx(self))

    def describe_call(self, *inputs: Any) -> str:
        """The call's variant and kernels, and each reason why it will be slow."""
        return compiler.describe_call(self, on_host(inputs))

    def describe(self) -> str:
        return compiler.describe(self)

    def loops(self) -> str:
        return compiler.loops(self)

    def explain(self) -> str:
        """Why each kernel was mapped as it was."""
        return compiler.explain(self)

    def ir(self, after: str = "", variant: int = 0) -> str:
        return compiler.ir(self, after, variant)

    def cuda_source(self, with_prelude: bool = False) -> str:
        return compiler.cuda_source(self, with_prelude)

    def ptx(self, variant: int = 0) -> str:
        return compiler.ptx(self, variant)

    def variants(self) -> tuple[str, ...]:
        return compiler.variants(self)

    def kernels(self) -> list[Kernel]:
        return [Kernel(*row) for row in compiler.kernels(self)]

    def bundle(self) -> bytes:
        return compiler.bundle(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a bundle, for `heddle.load` or the C runtime."""
        compiler.save(self, os.fspath(path))

    def embed(self, name: str, folder: str | os.PathLike[str] = ".") -> None:
        """Writes NAME.h with a typed C function, and NAME.c with the bundle."""
        for suffix, text in zip("hc", compiler.embedded(self, name), strict=True):
            Path(folder, f"{name}.{suffix}").write_text(text, encoding="utf-8")


class InPlace(NamedTuple):
    """One argument that is read as `input` and overwritten with `output`."""

    input: Tensor
    output: Tensor


in_place = InPlace
Argument = Tensor | Scalar | InPlace | tuple[str, Tensor]


def as_argument(given: Argument) -> object:
    if isinstance(given, Scalar):
        return compiler.scalar_argument(given.name, given.dtype)
    if isinstance(given, InPlace):
        return compiler.in_place(*given)
    return compiler.argument(*(given if isinstance(given, tuple) else (None, given)))


def build(schedule: Schedule, arguments: Sequence[Argument], target: Target) -> Compiled:
    """`arguments` is the signature. A pair of a name and a tensor renames it."""
    return Compiled(compiler.build(schedule, [*map(as_argument, arguments)], target), target)
