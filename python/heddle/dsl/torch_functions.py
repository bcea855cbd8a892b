"""What `torch.exp(x)` or `F.silu(x)` means for a tensor that is being defined."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..arrays import is_array
from . import functions, library, tensor
from .binding import refusal, wrong_type
from .elementwise import where

# Any other is the method of its name.
_NO_METHODS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        *(where, tensor.cat, tensor.stack),
        *(tensor.full_like, tensor.zeros_like, tensor.ones_like),
    )
} | {"pad": library.pad, "pow": functions.pow}


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    for array in filter(is_array, args):
        raise wrong_type("a Tensor or a number", array)
    # The functions that PyTorch writes in Python spell out their defaults.
    given = {key: value for key, value in kwargs.items() if value is not None and key[0] != "_"}
    is_in_place = given.pop("inplace", False)
    own = _NO_METHODS.get(name) or getattr(tensor.Tensor, name, None)
    if not callable(own):
        raise refusal(
            f"Heddle has no {name}; write it with the methods of a Tensor, or call it outside "
            "the operator"
        )
    try:
        inspect.signature(own).bind(*args, **given)
    except TypeError as error:
        raise refusal(f"Heddle's {name} differs from PyTorch's: {error}") from None
    result = own(*args, **given)
    return args[0].copy_(result) if is_in_place else result
