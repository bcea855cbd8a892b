"""A traced function, or one of its gradients: a definition that is compiled as calls come."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from .. import arrays
from .._module import Module
from ..dsl.binding import as_tuple, compiler, refusal
from ..dsl.compiled import Compiled, Target
from ..dsl.define import compute
from ..dsl.schedule import Schedule
from ..dsl.tensor import Tensor
from ..dtypes import DType
from .ready import ReadyCalls


class Runner(NamedTuple):
    call: Callable[..., Any]  # as a Module's
    fixed_scalars: tuple[int, ...]  # it may refuse a call with other values of these


def distinct_name(wanted: str, taken: set[str]) -> str:
    name = wanted
    for number in range(2, len(taken) + 3):
        if name not in taken:
            break
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


def position_of(tensor: Tensor, among: Iterable[Tensor]) -> int | None:
    return next((at for at, each in enumerate(among) if compiler.is_same(each, tensor)), None)


def as_outputs(tensors: Iterable[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
    """Each needs memory of its own, so one that is among `others`, or came before, is copied."""
    outputs: list[Tensor] = []
    for x in tensors:
        is_taken = position_of(x, [*others, *outputs]) is not None
        outputs.append(compute(x.shape, lambda *i, x=x: x[i], layout=x.layout) if is_taken else x)
    return outputs


@functools.cache
def _target_of(gpu: int | None) -> Target:
    return Target.cpu() if gpu is None else Target.gpu(gpu)


class Program:
    """Its arguments are its inputs, then its scalars, then its outputs."""

    def __init__(
        self,
        origin: tuple[Any, ...],
        inputs: Sequence[Tensor],
        scalars: Sequence[tuple[str, DType]],
        outputs: Sequence[Tensor],
        overwritten: dict[int, Tensor] | None = None,
        scheduled: Callable[[Target], tuple[Schedule | None, Sequence[object]]] | None = None,
    ) -> None:
        self.origin = origin  # the operator's name, the form of its call, and the steps from there
        self.inputs, self.scalars, self.outputs = inputs, scalars, outputs
        self.overwritten = overwritten or {}  # the new values of inputs, by their places
        self.scheduled = scheduled  # a schedule other than the default, and its arguments
        taken = {name for name, _ in scalars}
        self.input_names = [distinct_name(x.name, taken) for x in inputs]
        self.output_names = [distinct_name("out", taken) for _ in outputs]
        self.trainings: dict[object, Any] = {}
        self.ready = ReadyCalls()
        self._on_demand: dict[Target, object] = {}
        self._runners: dict[int, tuple[Compiled, Runner]] = {}

    @cached_property
    def arguments(self) -> list[object]:
        def given(at: int, x: Tensor) -> object:
            if at in self.overwritten:
                return compiler.in_place(x, self.overwritten[at])
            return compiler.argument(self.input_names[at], x)

        return [
            *(given(at, x) for at, x in enumerate(self.inputs)),
            *(compiler.scalar_argument(*scalar) for scalar in self.scalars),
            *map(compiler.argument, self.output_names, self.outputs),
        ]

    @property
    def written(self) -> list[Tensor]:
        return [*self.overwritten.values(), *self.outputs]

    @cached_property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """The input and the axis that each Size is read off."""
        scalars = {name for name, _ in self.scalars}
        return {
            repr(size): (at, axis)
            for at, x in enumerate(self.inputs)
            for axis, size in enumerate(x.shape)
            if repr(size).isidentifier() and repr(size) not in scalars
        }

    def runner_for(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> Runner:
        """Compiles the variant that this call takes, unless an earlier call took it."""
        if not tensors:
            raise refusal(
                f"{self.origin[0]} needs a tensor among its arguments, to know where to run"
            )
        views = [arrays.view_of(tensor) for tensor in tensors]
        target = _target_of(arrays.gpu_of(views, self.input_names))
        if target not in self._on_demand:
            schedule, arguments = (
                self.scheduled(target) if self.scheduled else (None, self.arguments)
            )
            self._on_demand.setdefault(target, compiler.on_demand(arguments, schedule, target))
        call = [*views, *numbers, *(None for _ in self.outputs)]
        handle = compiler.module_for(self._on_demand[target], call)
        identity = compiler.identity(handle)
        if identity not in self._runners:
            compiled = Compiled(handle, target)
            self._runners.setdefault(identity, (compiled, self._runner_of(compiled)))
        return self._runners[identity][1]

    def _runner_of(self, compiled: Compiled) -> Runner:
        are_read = compiler.scalars_read_by_host(compiled)[len(self.inputs) :]
        fixed = tuple(at for at, is_read in enumerate(are_read) if is_read)
        if compiled.target.kind != "cuda":
            return Runner(compiled, fixed)
        module = Module(compiled.bundle())
        module._warns_of_gradients = False
        return Runner(module, fixed)

    def outputs_among(self, written: Any) -> tuple[Any, ...]:
        """Of what a runner returned."""
        return as_tuple(written)[len(self.overwritten) :]
