"""The way into an operator from torch.compile, which must not look at Heddle's own Python."""

from __future__ import annotations

from typing import Any

import torch

from .decorator import by_serial


@torch.compiler.allow_in_graph
def call(serial: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return by_serial[serial]._call(args, kwargs)
