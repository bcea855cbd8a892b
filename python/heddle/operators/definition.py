"""A function on one set of placeholders: its program, its tuning and its whole module."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from ..dsl.binding import compiler
from ..dsl.compiled import Compiled, Target
from ..dsl.expr import Expr
from ..dsl.schedule import Schedule, default_schedule
from ..dsl.tensor import Tensor
from .forms import Form
from .program import Program
from .tracing import trace


class Definition:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        form: Form,
        symbols: Sequence[Any],
        records: str,
    ) -> None:
        self._function, self._form, self._symbols, self._records = function, form, symbols, records
        self.trace = made = trace(function, form.structure, symbols)
        self.scalar_leaves = [at for at, leaf in enumerate(symbols) if isinstance(leaf, Expr)]
        scheduled = self._scheduled if records or made.schedule else None
        self.program = Program(
            (name, form), made.inputs, made.scalars, made.outputs, made.overwritten, scheduled
        )

    def _scheduled(self, target: Target) -> tuple[Schedule | None, Sequence[object]]:
        program = self.program
        if os.path.exists(self._records) and target.kind != "cpu":
            chosen = compiler.choose_schedule(self.tunable(), program.inputs, target, self._records)
            return Schedule._of(chosen[0]), chosen[1]
        if self.trace.schedule is None:
            return None, program.arguments
        schedule = Schedule(program.written)
        self.trace.schedule(schedule)
        return schedule, program.arguments

    def build(self, target: Target) -> Compiled:
        schedule, arguments = self._scheduled(target)
        schedule = schedule or default_schedule(self.program.written)
        return Compiled(compiler.build(schedule, arguments, target), target)

    def tunable(self) -> SimpleNamespace:
        """The tuner defines it again, on placeholders of other sizes too."""

        def define(placeholders: Sequence[Tensor]) -> SimpleNamespace:
            given = iter(placeholders)
            symbols = [next(given) if isinstance(x, Tensor) else x for x in self._symbols]
            other = Definition("", self._function, self._form, symbols, "")
            directives = other.trace.schedule
            return SimpleNamespace(
                arguments=other.program.arguments,
                outputs=other.program.written,
                schedule=directives and (lambda handle: directives(Schedule._of(handle))),
            )

        constants = (x for x in self._symbols if not isinstance(x, Tensor | Expr))
        options = " ".join(f"{at}={getattr(x, '__name__', x)}" for at, x in enumerate(constants))
        return SimpleNamespace(name=self._function.__name__, define=define, options=options)
