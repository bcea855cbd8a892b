"""Loads the compiler's extension, and tells it how to raise errors."""

from __future__ import annotations

import importlib.util
import numbers
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

from .._native import Error
from ..arrays import is_array

if importlib.util.find_spec("heddle._compiler") is None:
    raise ImportError("this Heddle is the runtime alone, which loads bundles but compiles nothing")

from .. import _compiler

compiler = _compiler
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
T = TypeVar("T")


# While it is a list, each tensor's name ends in the number of the line in it that defined it.
_sites: ContextVar[list[str] | None] = ContextVar("sites", default=None)
_SITE = re.compile(r"_site(\d+)")


@contextmanager
def locating_definitions() -> Iterator[None]:
    """An error that only a build finds then points at the definition, and not at the build."""
    token = _sites.set([])
    try:
        yield
    finally:
        _sites.reset(token)


def _is_of_library(frame: FrameType) -> bool:
    is_pytorchs = str(frame.f_globals.get("__name__")).startswith("torch.")
    return is_pytorchs or frame.f_code.co_filename.startswith(_PACKAGE)


def _users_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and _is_of_library(frame):
        frame = frame.f_back
    return frame


def _users_line() -> str:
    frame = _users_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn(message: str) -> None:
    frame = _users_frame()
    warnings.warn_explicit(message, UserWarning, frame.f_code.co_filename, frame.f_lineno)


def refusal(message: str) -> Error:
    sites, site = _sites.get(), _SITE.search(message)
    if sites and site:
        return Error(f"{sites[int(site[1])]}: {_SITE.sub('', message)}")
    return Error(f"{_users_line()}: {message}")


def wrong_type(expected: str, value: object) -> TypeError:
    kind = type(value)
    got = "None" if value is None else kind.__name__
    if is_array(value):
        got = f"a {kind.__module__}.{got}; pass it to the operator as an argument"
        got += ", or make it with Heddle's arange or full"
    return TypeError(f"{_users_line()}: expected {expected}, but got {got}")


compiler.hooks.update(
    Error=Error,
    refusal=refusal,
    wrong_type=wrong_type,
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
    chosen = kind if name is None else name
    if (sites := _sites.get()) is not None:
        chosen += f"_site{len(sites)}"
        sites.append(_users_line())
    tensors = as_tuple(define(chosen, *arguments))
    return unpacked(compiler.unnamed(tensors) if name is None else tensors)
