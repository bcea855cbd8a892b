"""Which sizes and numbers of a call are compiled in, and which are left to each call.

The first axis of a tensor is left open from the start, and any other size or number once it has
changed. What the function needs as a Python number, such as an axis, stays a constant.
"""

from __future__ import annotations

import numbers
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from ..dsl.binding import refusal, warn
from ..dtypes import DType, f64, i32, i64
from .trees import Structure

_MOST_FORMS_UNWARNED = 8
T = TypeVar("T")
U = TypeVar("U")


class Unknown(NamedTuple):
    """A size or a number that PyTorch's tracer leaves open."""

    name: str
    example: int | float
    fix: Callable[[], object]


class TensorForm(NamedTuple):
    dtype: DType
    shape: tuple[Any, ...]  # in a form, each is an int or the name of a Size
    layout: tuple[int, ...]


class ScalarForm(NamedTuple):
    dtype: DType


class Form(NamedTuple):
    """A call, whose leaves are TensorForms, ScalarForms and constants."""

    structure: Structure
    leaves: tuple[Any, ...]


Slot = tuple[int, int]  # a leaf and its axis, which is -1 for a number


def tensor_form(dtype: DType, shape: Sequence[Any], strides: Sequence[int]) -> TensorForm:
    """Its layout is the order of its strides. An axis of one element has no say."""
    moving = [axis for axis, size in enumerate(shape) if size != 1]
    layout = list(range(len(shape)))
    if all(strides[axis] for axis in moving) and 0 not in shape:
        for place, axis in zip(moving, sorted(moving, key=lambda a: -abs(strides[a])), strict=True):
            layout[place] = axis
    return TensorForm(dtype, tuple(shape), tuple(layout))


def constant_of(value: Any) -> Any:
    """NumPy's numbers become Python's."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, getattr(sys.modules.get("numpy"), "bool_", ())):
        return bool(value)
    try:
        hash(value)
    except TypeError:
        kind = type(value).__name__
        raise refusal(f"an argument that is no tensor must be hashable, but is a {kind}") from None
    return value


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Unknown) else value


def _identity(value: Any) -> str:
    """It tells 0.0 from -0.0, and takes NaN for NaN."""
    return value.name if isinstance(value, Unknown) else repr(value)


def _slots(call: Form) -> Iterator[tuple[Slot, Any]]:
    for at, leaf in enumerate(call.leaves):
        if isinstance(leaf, TensorForm):
            yield from (((at, axis), size) for axis, size in enumerate(leaf.shape))
        elif isinstance(leaf, ScalarForm) or type(_example(leaf)) in (int, float):
            yield (at, -1), leaf


def _family_key(call: Form) -> object:
    def kind(leaf: Any) -> object:
        if isinstance(leaf, TensorForm):
            return leaf.dtype, leaf.layout
        own = type(_example(leaf))
        return own if own in (int, float) else (own, leaf)

    return call.structure, *map(kind, call.leaves)


# An i64 wraps least, and only an i32 can shape a tensor.
def _scalars_for(number: int | float) -> list[ScalarForm]:
    if isinstance(number, float):
        return [ScalarForm(f64)]
    ranges = (i64, -(2**63), 2**63), (i32, 0, 2**31)
    return [ScalarForm(dtype) for dtype, least, end in ranges if least <= number < end]


def _accepts(form: Form, call: Form, but_for_constant_sizes: bool = False) -> bool:
    sizes: dict[str, str] = {}
    for ((_, axis), wanted), (_, given) in zip(_slots(form), _slots(call), strict=True):
        if isinstance(wanted, ScalarForm):
            fits = wanted in _scalars_for(_example(given))
        elif isinstance(wanted, str):
            # An axis of 1 broadcasts, so it means something else.
            fits = given != 1 and sizes.setdefault(wanted, _identity(given)) == _identity(given)
        else:
            fits = (but_for_constant_sizes and axis >= 0) or _identity(wanted) == _identity(given)
        if not fits:
            return False
    return True


def _with(call: Form, opened: dict[Slot, Any]) -> Form:
    def leaf(at: int, given: Any) -> Any:
        if not isinstance(given, TensorForm):
            return opened.get((at, -1), _example(given))
        sizes = (opened.get((at, axis), _example(size)) for axis, size in enumerate(given.shape))
        return given._replace(shape=tuple(sizes))

    return Form(call.structure, tuple(leaf(at, given) for at, given in enumerate(call.leaves)))


def constant_form(call: Form) -> Form:
    return _with(call, {})


class _Family(Generic[T]):
    """The calls that differ only in their sizes and numbers."""

    def __init__(self, first: Form) -> None:
        self.first = {slot: _identity(value) for slot, value in _slots(first)}
        self.changed: set[Slot] = set()
        self.traced: list[tuple[Form, T]] = []

    def openings(self, call: Form) -> list[list[dict[Slot, Any]]]:
        """For each size or number that should be left open, the ways to do so."""
        equal_sizes: dict[str, list[Slot]] = {}
        ways: list[list[dict[Slot, Any]]] = []
        for slot, value in _slots(call):
            if isinstance(value, Unknown) or _identity(value) != self.first[slot]:
                self.changed.add(slot)
            if slot[1] >= 0 and value != 1:
                equal_sizes.setdefault(_identity(value), []).append(slot)
            elif slot[1] < 0 and slot in self.changed:
                ways.append([{slot: scalar} for scalar in _scalars_for(_example(value))])
        for slots in equal_sizes.values():
            if self.changed.intersection(slots) or all(axis == 0 for _, axis in slots):
                ways.append([dict.fromkeys(slots, "size_{}_{}".format(*slots[0]))])
        return [each for each in ways if each]


class Forms(Generic[T]):
    """What `trace` has made of the calls of one function."""

    def __init__(self, name: str, trace: Callable[[Form], T]) -> None:
        self._name, self._trace = name, trace
        self._families: dict[object, _Family[T]] = {}
        self._lock = threading.RLock()

    def _family(self, call: Form) -> _Family[T]:
        key = _family_key(call)
        if key not in self._families:
            self._families[key] = _Family(call)
        return self._families[key]

    def traced_for(self, call: Form) -> T:
        with self._lock:
            family = self._family(call)
            for form, traced in family.traced:
                if _accepts(form, call):
                    return traced
            form, traced, obstacle = self._most_general(call, family.openings(call))
            family.traced.append((form, traced))
            self._warn_if_many(family, obstacle)
            return traced

    def constant_sizes(self, call: Form, taken: T) -> list[dict[int, int]]:
        """By their places among the call's sizes, for each form that a call of other sizes would
        be offered to. The last is the form of `taken`."""
        found = []
        with self._lock:
            for form, traced in self._family(call).traced:
                if _accepts(form, call, but_for_constant_sizes=True):
                    sizes = enumerate(size for (_, axis), size in _slots(form) if axis >= 0)
                    found.append({at: size for at, size in sizes if isinstance(size, int)})
                if traced is taken:
                    break
        return found

    def retry_with_constants(self, call: Form, use: Callable[[T], U], obstacle: str) -> tuple[T, U]:
        """For a call that its open form refused."""
        traced = self._trace(constant_form(call))
        result = use(traced)
        with self._lock:
            self._family(call).traced.insert(0, (constant_form(call), traced))
            self._warn_if_many(self._family(call), obstacle)
        return traced, result

    def _warn_if_many(self, family: _Family[T], obstacle: str) -> None:
        if obstacle and len(family.traced) == _MOST_FORMS_UNWARNED:
            warn(f"{self._name} is compiled again for each value, since {obstacle}")

    def _most_general(
        self, call: Form, openings: list[list[dict[Slot, Any]]]
    ) -> tuple[Form, T, str]:
        obstacle = ""

        def attempt(opened: dict[Slot, Any]) -> T | None:
            nonlocal obstacle
            try:
                return self._trace(_with(call, opened))
            except Exception as error:  # the user's code may raise anything on a symbol
                obstacle = str(error)
                return None

        opened = {slot: value for ways in openings for slot, value in ways[0].items()}
        traced = attempt(opened) if openings else None
        if traced is None:
            opened, traced = {}, self._trace(constant_form(call))
            for ways in openings:
                for way in ways:
                    if (wider := attempt(opened | way)) is not None:
                        opened, traced = opened | way, wider
                        break
        for slot, value in _slots(call):
            if isinstance(value, Unknown) and slot not in opened:
                value.fix()
        return _with(call, opened), traced, obstacle
