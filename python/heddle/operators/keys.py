"""A text for each program, by which PyTorch's graphs name it.

It says how to make the program again, so that an exported graph runs in another process, and it
ends in a hash of the definition, so that no cache serves a function that has changed.
"""

from __future__ import annotations

import functools
import json
import weakref
from typing import Any

from ..dsl.binding import compiler, refusal
from ..dtypes import dtype_of
from .forms import Form, ScalarForm, TensorForm
from .program import Program
from .training import derived
from .trees import Structure

# By their names. One that is defined again replaces the earlier one.
operators: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_programs: dict[str, Program] = {}
_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, dict)}


def _tagged(leaf: Any) -> list[Any]:
    return [type(leaf).__name__, *leaf] if isinstance(leaf, TensorForm | ScalarForm) else ["", leaf]


def _leaf(kind: str, *fields: Any) -> Any:
    if kind == "TensorForm":
        return TensorForm(dtype_of(fields[0]), tuple(fields[1]), tuple(fields[2]))
    return ScalarForm(dtype_of(fields[0])) if kind else fields[0]


def _structure(given: Any) -> Structure:
    if given is None:
        return None
    kind, names, parts = given
    return _CONTAINERS.get(kind, tuple), tuple(names), tuple(map(_structure, parts))


@functools.cache
def key_of(program: Program) -> str:
    name, form, *steps = program.origin
    parts = name, form.structure, [*map(_tagged, form.leaves)], steps
    key = json.dumps(
        [*parts, compiler.definition_hash(program.arguments)],
        default=lambda value: getattr(value, "__name__", None) or str(value),
        separators=(",", ":"),
    )
    _programs[key] = program
    return key


def program_of(key: str) -> Program:
    if key not in _programs:
        name, structure, leaves, steps, definition = json.loads(key)
        if name not in operators:
            raise refusal(
                f"this graph calls the operator {name}; import the module that defines it"
            )
        form = Form(_structure(structure), tuple(_leaf(*leaf) for leaf in leaves))
        program = functools.reduce(derived, steps, operators[name]._define(form).program)
        if compiler.definition_hash(program.arguments) != definition:
            raise refusal(f"{name} is not what it was when this graph was made; export it again")
        _programs[key] = program
    return _programs[key]
