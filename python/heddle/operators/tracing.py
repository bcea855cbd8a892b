"""Calls a user's function on placeholders."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..dsl.binding import compiler, refusal
from ..dsl.define import compute, materialize, placeholder
from ..dsl.expr import Expr, Number, Scalar, Size
from ..dsl.indexing import assuming_long_enough
from ..dsl.schedule import Schedule
from ..dsl.tensor import Tensor
from ..dtypes import DType
from .forms import Form, ScalarForm, TensorForm
from .program import as_outputs, distinct_name, position_of
from .trees import Structure, count_leaves, flatten, unflatten


class Scheduled(NamedTuple):
    """An operator's result, and a function that gives the directives of its schedule."""

    result: Any
    schedule: Callable[[Schedule], object]


class Trace(NamedTuple):
    inputs: list[Tensor]
    scalars: list[tuple[str, DType]]
    outputs: list[Tensor]
    overwritten: dict[int, Tensor]
    schedule: Callable[[Schedule], object] | None
    returned: Structure
    sources: list[int | None]  # for each leaf of the result, its place among inputs and outputs
    least_sizes: dict[str, int]

    @property
    def is_result_plain(self) -> bool:
        """Whether a module returns just what the function does."""
        count = len(self.outputs)
        plain = None if count == 1 else (tuple, (), (None,) * count)
        return not self.overwritten and self.returned == plain and None not in self.sources

    def result(self, tensors: Sequence[Any], outputs: Sequence[Any]) -> Any:
        both = (*tensors, *outputs)
        return unflatten(self.returned, (None if at is None else both[at] for at in self.sources))


class _Argument(Number):
    """An int or a float that has changed. `isinstance` still says what it did at the first call."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float if self.dtype.is_floating_point else int


def _leaf_names(function: Callable[..., Any], structure: Structure) -> list[str]:
    assert structure is not None
    (_, _, positional), (_, keywords, by_name) = (part for part in structure[2] if part)
    parameters = list(inspect.signature(function).parameters.values())
    leading = [p.name for p in parameters if p.kind <= p.VAR_POSITIONAL] or ["input"]
    owners = [leading[min(at, len(leading) - 1)] for at in range(len(positional))] + [*keywords]
    taken: set[str] = set()
    return [
        distinct_name(re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", owner), taken)
        for owner, part in zip(owners, (*positional, *by_name), strict=True)
        for _ in range(count_leaves(part))
    ]


def symbols_of(function: Callable[..., Any], form: Form, least: dict[str, int]) -> list[Any]:
    """The leaves of a form, as the function gets them."""
    names = _leaf_names(function, form.structure)
    taken, sizes = set(names), dict[str, Size]()

    def size_of(size: Any) -> Any:
        if isinstance(size, str) and size not in sizes:
            name = distinct_name("n", taken)
            sizes[size] = Size(name, least=least.get(name, 0))
        return sizes[size] if isinstance(size, str) else size

    def symbol(name: str, leaf: Any) -> Any:
        if isinstance(leaf, TensorForm):
            return placeholder(name, [*map(size_of, leaf.shape)], leaf.dtype, leaf.layout)
        if not isinstance(leaf, ScalarForm):
            return leaf
        number = _Argument()
        number._handle = Scalar(name, leaf.dtype)._handle
        return number

    return [*map(symbol, names, form.leaves)]


def _alias(x: Tensor) -> Tensor:
    other = Tensor.__new__(Tensor)
    other._handle = x._handle
    return other


def _through_memory(x: Tensor) -> Tensor:
    """One kernel stores it and another copies that, so that no thread overwrites what one reads."""
    stored = materialize(x.shape, lambda *i: x[i])
    return compute(x.shape, lambda *i: stored[i])


def trace(function: Callable[..., Any], structure: Structure, symbols: Sequence[Any]) -> Trace:
    inputs = [leaf for leaf in symbols if isinstance(leaf, Tensor)]
    scalars = [(repr(leaf), leaf.dtype) for leaf in symbols if isinstance(leaf, Expr)]
    # The function may overwrite what it is given.
    leaves = [_alias(leaf) if isinstance(leaf, Tensor) else leaf for leaf in symbols]
    given = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    args, kwargs = unflatten(structure, iter(leaves))
    with assuming_long_enough(inputs) as least_sizes:
        result = function(*args, **kwargs)
    result, schedule = result if isinstance(result, Scheduled) else (result, None)

    changed = [at for at, x in enumerate(given) if not compiler.is_same(x, inputs[at])]
    new_values = as_outputs((given[at] for at in changed), inputs)
    results: list[Any] = []
    returned = flatten(result, results)
    tensors: list[Tensor] = []
    sources: list[int | None] = []
    for leaf in results:
        in_place = next((at for at in changed if leaf is given[at]), None)
        if leaf is None or in_place is not None:
            sources.append(in_place)
        elif isinstance(leaf, Tensor | Expr) and not isinstance(leaf, Number):
            sources.append(len(inputs) + len(tensors))
            tensors.append(leaf if isinstance(leaf, Tensor) else compute((), lambda x=leaf: x))
        else:
            kind = "number" if isinstance(leaf, Number | int | float) else type(leaf).__name__
            raise refusal(f"{function.__name__} must return tensors, but returned a {kind}")
    if not tensors and not changed:
        raise refusal(
            f"{function.__name__} returns no tensor, and overwrites none of its arguments"
        )
    outputs = as_outputs(tensors, [*inputs, *new_values])
    for read in compiler.placeholders_of([*new_values, *outputs]):
        if position_of(read, inputs) is None:
            raise refusal(f"{function.__name__} reads {read.name}, which is none of its arguments")
    overwritten = dict(zip(changed, new_values, strict=True))
    for at, value in overwritten.items():
        if not (schedule or compiler.can_run_in_place(inputs[at], value, [*new_values, *outputs])):
            overwritten[at] = _through_memory(value)
    return Trace(inputs, scalars, outputs, overwritten, schedule, returned, sources, least_sizes)
