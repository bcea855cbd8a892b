"""The forward and backward programs of a program whose inputs need gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..dsl.binding import compiler
from ..dsl.define import placeholder
from ..dsl.derivatives import gradients, split_gradients
from ..dsl.tensor import Tensor
from ..dtypes import i32
from .program import Program, as_outputs, position_of

Flags = tuple[bool, ...]


class Backward(NamedTuple):
    program: Program
    reads: list[int]  # its inputs, among the kept inputs, the saved results and the gradients
    sizes: list[str]  # the Sizes that it takes as scalars, after those of the forward pass


class Training:
    """`forward` gives the outputs and then, if it `saves`, what would be dear to compute again."""

    def __init__(self, program: Program, needs: Flags, saves: bool) -> None:
        self.program, self.needs, self._saves = program, needs, saves
        self._wanted = [x for x, is_needed in zip(program.inputs, needs, strict=True) if is_needed]
        self._gradients = {
            at: placeholder(f"grad_{program.output_names[at]}", y.shape, y.dtype, y.layout)
            for at, y in enumerate(program.outputs)
            if y.dtype.is_floating_point
        }
        self.without_gradient = [
            at
            for at in self._gradients
            if not compiler.passes_gradient(program.outputs[at], self._wanted)
        ]
        given = self._given(list(self._gradients))
        split = split_gradients(*given, is_complete=not saves)
        self._saved = split.saved
        more = [x for x in split.saved if position_of(x, program.outputs) is None]
        self.forward = program
        if split.saved:
            origin = *program.origin, ("forward", needs)
            self.forward = Program(
                origin, program.inputs, program.scalars, [*program.outputs, *more]
            )
            self.forward.trainings[needs, False] = self
        self.saved_results = [position_of(x, self.forward.outputs) or 0 for x in split.saved]
        # A gradient that is to be differentiated again takes nothing from the forward pass.
        read = compiler.placeholders_of([*split.gradients, *gradients(*given)])
        self.kept_inputs = [
            at for at, x in enumerate(program.inputs) if position_of(x, read) is not None
        ]
        self._backwards: dict[tuple[Flags, bool], Backward] = {}

    def _given(self, outputs: Sequence[int]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        own = [self.program.outputs[at] for at in outputs]
        return own, [self._gradients[at] for at in outputs], self._wanted

    def backward(self, present: Flags, recomputes: bool) -> Backward:
        """`present` says which outputs have a gradient. One that `recomputes` reads no result."""
        key = present, recomputes
        if key not in self._backwards:
            self._backwards[key] = self._derive(*key)
        return self._backwards[key]

    def _derive(self, present: Flags, recomputes: bool) -> Backward:
        program, given = self.program, self._given([at for at in self._gradients if present[at]])
        of_use = () if recomputes else split_gradients(*given).saved
        saved = [x for x in of_use if position_of(x, self._saved) is not None]
        split = split_gradients(*given, saved=saved, is_complete=True)
        places = (position_of(x, split.saved) for x in self._saved)
        offered: list[Any] = [
            *(program.inputs[at] for at in self.kept_inputs),
            *(None if at is None else split.restored[at] for at in places),
            *map(self._gradients.get, range(len(present))),
        ]
        read = [*compiler.placeholders_of(split.gradients), *given[1]]
        reads = [
            at for at, x in enumerate(offered) if x is not None and position_of(x, read) is not None
        ]
        inputs = [offered[at] for at in reads]
        known = {repr(size) for x in inputs for size in x.shape}
        sizes = [name for name in program.sizes if name not in known]
        origin = *program.origin, ("backward", self.needs, self._saves, present, recomputes)
        scalars = [*program.scalars, *((name, i32) for name in sizes)]
        outputs = as_outputs(split.gradients, inputs)
        return Backward(Program(origin, inputs, scalars, outputs), reads, sizes)


def training_of(program: Program, needs: Flags, saves: bool) -> Training:
    if (needs, saves) not in program.trainings:
        program.trainings[needs, saves] = Training(program, needs, saves)
    return program.trainings[needs, saves]


def derived(program: Program, step: Sequence[Any]) -> Program:
    """The program that one step of an origin leads to."""
    kind, needs, *rest = step
    if kind == "forward":
        return training_of(program, tuple(needs), True).forward
    saves, present, recomputes = rest
    training = training_of(program, tuple(needs), saves)
    return training.backward(tuple(present), recomputes).program
