"""Puts the routes into PyTorch's dispatcher, in place of a device's kernels, and takes them out.

No other operator passes through them. They lie below autograd, autocast and the tracers, so
PyTorch derives each gradient as ever, and the operators that it calls for that are routed in turn.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import torch

from .._module import Fault, raise_visible_fault
from .._native import Error
from ..operators.torch_state import PLAIN, forward_mode, jit_trace, modes, transforms
from .routes import ROUTES, WITH_OWN_GRADIENT, WITH_ROUTED_GRADIENT, Route

_MOST_REFUSALS = 256
# An operator raises its own faults at its next call, but it may have none.
_CALLS_BETWEEN_POLLS = 64
_is_time_to_poll = itertools.cycle([True, *[False] * (_CALLS_BETWEEN_POLLS - 1)]).__next__
_set_grad_enabled = torch._C._set_grad_enabled


class Owner(Protocol):
    """The override that a call belongs to."""

    always: bool

    def _count(self, operator: str, reason: str | None) -> None: ...
    def _claim(self, node: Any) -> None: ...


FindOwner = Callable[[], Owner | None]


def _signature(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride()
    return tuple(map(_signature, value)) if isinstance(value, list | tuple) else value


def _routed(name: str, route: Route, original: Any, find_owner: FindOwner) -> Callable[..., Any]:
    # A refusal may have cost a compilation, so it is not asked for twice.
    refusals: dict[object, str] = {}
    label, has_own_gradient = name.partition(".")[0], name in WITH_OWN_GRADIENT

    def attempt(always: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if forward_mode._current_level >= 0 or transforms():
            return "in forward mode, or in a transform of torch.func"
        if refusals and (known := refusals.get(_signature((args, *kwargs.values())))):
            return known
        if has_own_gradient or not torch.is_grad_enabled():
            return route(always, *args, **kwargs)
        _set_grad_enabled(False)  # autograd has seen this call already
        try:
            return route(always, *args, **kwargs)
        finally:
            _set_grad_enabled(True)

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner = find_owner()
        if owner is None or (has_own_gradient and _is_traced(args[0])):
            return original(keys, *args, **kwargs)
        if _is_time_to_poll():
            raise_visible_fault()
        try:
            outcome = attempt(owner.always, args, kwargs)
        except Fault:
            raise
        except Error as error:
            reason = f"Heddle refuses it: {str(error).partition(': ')[2] or error}"
        else:
            is_left = type(outcome) is str
            owner._count(label, outcome if is_left else None)
            return original(keys, *args, **kwargs) if is_left else outcome
        result = original(keys, *args, **kwargs)  # of a bad call, the error is PyTorch's
        if len(refusals) >= _MOST_REFUSALS:
            refusals.clear()
        refusals[_signature((args, *kwargs.values()))] = reason
        owner._count(label, reason)
        return result

    return kernel


def _is_traced(x: Any) -> bool:
    return bool(type(x) not in PLAIN or modes() or jit_trace())


def _claiming(original: Any, find_owner: FindOwner) -> Callable[..., Any]:
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(keys, *args, **kwargs)
        y = result[0] if type(result) is tuple else result
        if type(y) in PLAIN and (node := y.grad_fn) is not None and (owner := find_owner()):
            owner._claim(node)
        return result

    return kernel


class Registration:
    """Kernels under one dispatch key."""

    # A kernel may be running while it is taken out, so those of the last time are kept.
    _retired: dict[tuple[str, str], object] = {}  # noqa: RUF012

    def __init__(self) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        self._own: dict[tuple[str, str], object] = {}

    def add(self, name: str, key: str, kernel: Callable[..., Any]) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            self._library.impl(name, torch.compiler.disable(kernel), key, with_keyset=True)
        self._own[name, key] = _kernel_of(name, key)

    def remove(self) -> None:
        self._retired.update(self._own)
        self._library._destroy()


def _kernel_of(name: str, key: str) -> Any:
    return torch.library.get_kernel(f"aten::{name}", key).call_boxed


def register_routes(device: str, find_owner: FindOwner) -> Registration:
    registration, key = Registration(), device.upper()
    for name, route in ROUTES.items():
        keys = [key, f"Autograd{key}"] if name in WITH_OWN_GRADIENT else [key]
        originals = [_kernel_of(name, each) for each in keys]
        for each, original in zip(keys, originals, strict=True):
            registration.add(name, each, _routed(name, route, original, find_owner))
    return registration


def register_claims(device: str, find_owner: FindOwner) -> Registration:
    """Shows the owner each node that autograd makes for an operator with a routed gradient."""
    registration, key = Registration(), f"Autograd{device.upper()}"
    for name in (*ROUTES, *WITH_ROUTED_GRADIENT):
        if name not in WITH_OWN_GRADIENT and not name.endswith(("_backward", "_forward_only")):
            registration.add(name, key, _claiming(_kernel_of(name, key), find_owner))
    return registration
