"""Fused, repeatable GPU operators for PyTorch, NumPy, CuPy and JAX.

@heddle.operator
def softmax(x):
    return x.softmax(-1)

pad = heddle.load("pad.heddle")  # or one that was compiled ahead of time
y = softmax(pad(x))
"""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING, Any

from ._dlpack import DeviceArray as DeviceArray
from ._module import Module as Module
from ._module import Parameter as Parameter
from ._module import check as check
from ._native import Error as Error
from ._native import version
from .dtypes import *  # noqa: F403

__version__ = version
# With all the DSL's names, `from heddle import *` would hide Python's abs, pow and round.
__all__ = ["DeviceArray", "Error", "Module", "Parameter", "__version__", "load"]


def load(bundle: str | os.PathLike[str] | bytes) -> Module:
    """Opens a bundle from its path or its bytes. It is executable code: you must trust it."""
    return Module(bundle)


if TYPE_CHECKING:
    from .language import *  # noqa: F403
else:
    # The compiler is large, so a program that only loads bundles does without it.

    def __getattr__(name: str) -> Any:
        if importlib.util.find_spec(f"heddle.{name}"):
            return importlib.import_module(f"heddle.{name}")
        if not name.startswith("_"):
            language = vars(importlib.import_module("heddle.language"))
            globals().update((key, value) for key, value in language.items() if key[0] != "_")
        if name not in globals():
            raise AttributeError(f"module 'heddle' has no attribute '{name}'")
        return globals()[name]

    def __dir__() -> list[str]:
        if importlib.util.find_spec("heddle._compiler"):
            __getattr__("operator")
        return list(globals())
