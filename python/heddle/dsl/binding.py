"""Loads the compiler's extension, and tells it how to raise errors."""

from __future__ import annotations

import importlib.util
import numbers
import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, TypeVar

from .._native import Error
from ..arrays import is_array

if importlib.util.find_spec("heddle._compiler") is None:
    raise ImportError("this Heddle is the runtime alone, which loads bundles but compiles nothing")

from .. import _compiler as compiler

__all__ = ["as_tuple", "compiler", "known_to_compiler", "named", "refusal", "unpacked"]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
T = TypeVar("T")


def _at_users_line(message: str) -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return message if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}: {message}"


def refusal(message: str) -> Error:
    return Error(_at_users_line(message))


def _wrong_type(expected: str, value: object) -> TypeError:
    kind = type(value)
    got = "None" if value is None else kind.__name__
    if is_array(value):
        got = f"a {kind.__module__}.{got}; pass it to the operator as an argument"
    return TypeError(_at_users_line(f"expected {expected}, but got {got}"))


compiler.hooks.update(
    Error=Error,
    refusal=refusal,
    wrong_type=_wrong_type,
    Integral=numbers.Integral,
    Real=numbers.Real,
)


def known_to_compiler(cls: type[T]) -> type[T]:
    compiler.hooks[cls.__name__] = cls
    return cls


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One value may stand for a sequence of one."""
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def unpacked(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def named(name: str | None, kind: str, define: Callable[..., Any], *arguments: Any) -> Any:
    """The tensors that `define` gives. Without a name they take that of their kind."""
    tensors = as_tuple(define(kind if name is None else name, *arguments))
    return unpacked(compiler.unnamed(tensors) if name is None else tensors)
