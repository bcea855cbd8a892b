"""heddle.operator."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, overload

from .. import arrays
from .._module import is_torch_tensor
from .._native import Error
from ..dsl.binding import compiler, locating_definitions, refusal
from ..dsl.compiled import Compiled, Target, on_host
from ..dsl.expr import Expr
from ..dsl.tensor import Tensor
from ..dsl.tuning import TuneOptions, TuneResult
from . import keys
from .definition import Definition
from .forms import Form, Forms, TensorForm, constant_form, constant_of, tensor_form
from .program import Program, Runner
from .ready import ReadyCalls, Run, Values, picker
from .tracing import Scheduled, symbols_of
from .trees import Structure, count_leaves, flatten

Path = str | os.PathLike[str]
by_serial: weakref.WeakValueDictionary[str, Operator] = weakref.WeakValueDictionary()
_serials = itertools.count()


@functools.cache
def _torch_op() -> Any:
    from . import torch_op

    return torch_op


def _leaf_form(leaf: Any) -> Any:
    if is_torch_tensor(leaf):
        return _torch_op().form_of(leaf)
    if arrays.is_array(leaf):
        view = arrays.view_of(leaf)
        return tensor_form(view.dtype, view.shape, view.strides)
    if "torch" in sys.modules and isinstance(leaf, _torch_op().SYMBOLS):
        return _torch_op().known_or_unknown(leaf)
    return constant_of(leaf)


def _has_symbols(leaves: Sequence[Any]) -> bool:
    return any(isinstance(leaf, Tensor | Expr) for leaf in leaves)


def _places_among_values(structure: Structure) -> dict[int, int]:
    """For each leaf that is a whole argument, that argument's place."""
    assert structure is not None
    parts = [each for part in structure[2] if part for each in part[2]]
    starts = itertools.accumulate(map(count_leaves, parts), initial=0)
    return {
        start: at for at, (part, start) in enumerate(zip(parts, starts, strict=False)) if not part
    }


def _runner_for(
    program: Program, tensors: Sequence[Any], numbers: Sequence[Any], is_torch: bool
) -> Runner | None:
    """A call that needs a gradient gets none, since autograd must see it."""
    if is_torch and (needs := _torch_op().needs_of(program, tensors)):
        _torch_op().training_for(program, needs).forward.runner_for(tensors, numbers)
        return None
    return program.runner_for(tensors, numbers)


def _entry(definition: Definition, runner: Runner | None, is_torch: bool) -> Callable[..., Any]:
    """From the tensors and then the scalars, to the function's result."""
    trace, program, count = definition.trace, definition.program, len(definition.trace.inputs)
    if runner is None:
        return lambda *given: trace.result(
            given[:count], _torch_op().call(program, given[:count], given[count:])
        )
    if is_torch and trace.is_result_plain:
        return runner.call
    if is_torch and not program.outputs and trace.returned is None and trace.sources == [None]:

        def overwrite(*given: Any) -> None:
            runner.call(*given)

        return overwrite

    def run(*given: Any) -> Any:
        outputs = program.outputs_among(runner.call(*given))
        return trace.result(given[:count], [arrays.in_library_of(given[0], y) for y in outputs])

    return run


class Operator:
    """A function of tensors that runs as fused kernels. `heddle.operator` makes one."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], records: Path = "") -> None:
        if not isinstance(inspect.unwrap(function), FunctionType | MethodType):
            raise refusal(
                f"an operator is made of a Python function, not of a {type(function).__name__}; "
                "write a function that calls it"
            )
        functools.update_wrapper(self, function)
        self.function, self.records = function, os.fspath(records)
        self._name = f"{self.__module__}.{self.__qualname__}"
        self._serial = str(next(_serials))  # torch.compile would make an int a symbol
        by_serial[self._serial] = keys.operators[self._name] = self
        self._forget()
        if "torch" in sys.modules:
            _torch_op()  # an exported graph can then be loaded

    def _forget(self) -> None:
        self._forms = Forms(self.__name__, self._define)
        self._ready = ReadyCalls()
        self._outlines = ReadyCalls()  # which make a call of new sizes ready, without tracing

    def __set_name__(self, owner: type, name: str) -> None:
        # The attributes of `self` would be compiled in, and never read again.
        if next(iter(inspect.signature(self.function).parameters), None) == "self":
            raise refusal(
                f"{name} cannot be a method; make it a function, and pass it the tensors "
                "and the numbers that it needs"
            )

    def __repr__(self) -> str:
        return f"<heddle.operator {self._name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By its name, as a function is."""
        found: Any = sys.modules.get(self.__module__)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        return self.__qualname__ if found is self else (Operator, (self.function, self.records))

    def __deepcopy__(self, memo: dict[int, Any]) -> Operator:
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None:
            return self._call(args, kwargs)
        if torch.compiler.is_dynamo_compiling():
            from . import dynamo

            return dynamo.call(self._serial, args, kwargs)
        values = args + tuple(kwargs.values()) if kwargs else args
        key: Values = ()
        if of_values := _torch_op().key_of(values):
            key = (of_values, *kwargs)
            if run := self._ready.find(key, values) or self._with_new_sizes(key, values):
                return run(values)
        return self._call(args, kwargs, key)

    def build(self, /, *args: Any, target: Target, **kwargs: Any) -> Compiled:
        """A module with every variant, to look at or to save as a bundle.

        Give it placeholders and Scalars, or tensors as in a first call.
        """
        return self._definition_of(args, kwargs).build(target)

    def tune(self, /, *args: Any, options: TuneOptions | None = None, **kwargs: Any) -> TuneResult:
        """Measures schedules on these arguments. Later calls take the best from `records`."""
        options = options or TuneOptions()
        options = dataclasses.replace(options, records=options.records or self.records)
        leaves: list[Any] = []
        flatten((args, kwargs), leaves)
        definition = self._definition_of(args, kwargs)
        inputs = on_host([*filter(arrays.is_array, leaves)])
        found = compiler.tune(definition.tunable(), definition.program.inputs, inputs, options)
        self._forget()
        return TuneResult(*found)

    def _define(self, form: Form) -> Definition:
        def with_sizes_of(least: dict[str, int]) -> Definition:
            symbols = symbols_of(self.function, form, least)
            return Definition(self._name, self.function, form, symbols, self.records)

        # A call with a shorter axis is then refused, and falls back on constant sizes.
        definition = with_sizes_of({})
        least = definition.trace.least_sizes
        return with_sizes_of(least) if any(least.values()) else definition

    def _definition_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Definition:
        leaves: list[Any] = []
        structure = flatten((args, kwargs), leaves)
        if _has_symbols(leaves):
            return Definition(self._name, self.function, Form(structure, ()), leaves, self.records)
        call = Form(structure, tuple(map(_leaf_form, leaves)))
        return Forms(self.__name__, self._define).traced_for(call)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Values = ()) -> Any:
        leaves: list[Any] = []
        structure = flatten((args, kwargs), leaves)
        if _has_symbols(leaves):  # from another definition, into which it fuses
            result = self.function(*args, **kwargs)
            return result.result if isinstance(result, Scheduled) else result
        call = Form(structure, tuple(map(_leaf_form, leaves)))
        tensors = [*filter(arrays.is_array, leaves)]
        is_torch = bool(tensors) and all(map(is_torch_tensor, tensors))
        definition = self._forms.traced_for(call)
        if is_torch and _torch_op().is_traced(tensors):
            numbers = [leaves[at] for at in definition.scalar_leaves]
            return _entry(definition, None, is_torch)(*tensors, *numbers)
        if not is_torch and any(getattr(x, "requires_grad", False) for x in tensors):
            raise refusal(f"{self.__name__} has a gradient only if all its tensors are PyTorch's")
        definition, runner = self._compiled(definition, call, tensors, is_torch)
        if key and is_torch:
            self._remember(key, args + tuple(kwargs.values()), call, definition)
        run = _entry(definition, runner, is_torch)
        return run(*tensors, *(call.leaves[at] for at in definition.scalar_leaves))

    def _compiled(
        self, definition: Definition, call: Form, tensors: Sequence[Any], is_torch: bool
    ) -> tuple[Definition, Runner | None]:
        def runner_of(definition: Definition) -> Runner | None:
            numbers = [call.leaves[at] for at in definition.scalar_leaves]
            return _runner_for(definition.program, tensors, numbers, is_torch)

        try:
            return definition, runner_of(definition)
        except Error as error:
            obstacle = str(error)
        try:
            return self._forms.retry_with_constants(call, runner_of, obstacle)
        except Error as error:
            obstacle = str(error)
        with locating_definitions():
            runner_of(self._define(constant_form(call)))
        raise Error(obstacle)

    def _with_new_sizes(self, key: Values, values: Values) -> Run | None:
        outline, sizes = _torch_op().outline_of(values)
        make_ready = self._outlines.find((outline, *key[1:]), values + sizes)
        return make_ready(key, values, sizes) if make_ready else None

    def _remember(self, key: Values, values: Values, call: Form, definition: Definition) -> None:
        tensors = [at for at, leaf in enumerate(call.leaves) if isinstance(leaf, TensorForm)]
        places, leaves = _places_among_values(call.structure), tensors + definition.scalar_leaves
        if not all(at in places for at in leaves):
            return
        taken, count = [places[at] for at in leaves], len(tensors)
        fixed, pick = [at for at in range(len(values)) if at not in taken], picker(taken)
        *earlier, own = self._forms.constant_sizes(call, definition)

        def make_ready(key: Values, values: Values, sizes: Values) -> Run | None:
            if any(all(sizes[at] == size for at, size in form.items()) for form in earlier):
                return None
            given = pick(values)
            try:
                runner = _runner_for(definition.program, given[:count], given[count:], True)
            except Error:
                return None
            entry = _entry(definition, runner, True)

            def run(values: Values) -> Any:
                return entry(*pick(values))

            read_by_host = [taken[count + at] for at in (runner.fixed_scalars if runner else ())]
            self._ready.add(key, values, fixed + read_by_host, run)
            return run

        outline, sizes = _torch_op().outline_of(values)
        constants = fixed + [len(values) + at for at in own]
        self._outlines.add((outline, *key[1:]), values + sizes, constants, make_ready)


@overload
def operator(function: Callable[..., Any], /, *, records: Path = "") -> Operator: ...
@overload
def operator(*, records: Path = "") -> Callable[[Callable[..., Any]], Operator]: ...
def operator(function: Callable[..., Any] | None = None, /, *, records: Path = "") -> Any:
    """Makes a function of Heddle's tensors into one of PyTorch's, NumPy's, CuPy's or JAX's.

    `records` names a file of tuning records, which `Operator.tune` writes.
    """
    return Operator(function, records) if function else functools.partial(Operator, records=records)
