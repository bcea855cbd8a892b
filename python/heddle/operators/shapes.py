"""The shapes of a program's outputs, from those of its inputs. These may be symbols."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

# The opcodes of a bundle's programs.
_EXTENT, _SCALAR, _SELECT = 3, 8, 18


def evaluate(formula: Any, arguments: Sequence[Any], least: Any, greatest: Any) -> Any:
    """A formula is an int, or an opcode and its operands. `arguments` are tensors and numbers."""
    operations: dict[int, Callable[[Any, Any], Any]] = {
        9: operator.add,
        10: operator.sub,
        11: operator.mul,
        12: lambda a, b: 0 if b == 0 else a // b if b > 0 else -(a // -b),
        13: lambda a, b: 0 if b == 0 else a % (b if b > 0 else -b),
        14: least,
        15: greatest,
        16: lambda a, b: 1 if a < b else 0,
        17: lambda a, b: 1 if a == b else 0,
    }

    def value(part: Any) -> Any:
        if isinstance(part, int):
            return part
        code, a, b, *rest = part
        if code == _EXTENT:
            return arguments[a].shape[b]
        if code == _SCALAR:
            return arguments[a]
        if code == _SELECT:
            return value(b if value(a) != 0 else rest[0])
        return operations[code](value(a), value(b))

    return value(formula)
