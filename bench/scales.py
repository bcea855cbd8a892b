"""The yardstick's workloads at other sizes. Rows keep their length, and bags their size."""

from __future__ import annotations

import inspect
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from workloads import WORKLOADS, Case

COUNTS = {"count", "rows", "bins", "bags", "tokens", "nodes", "edges"}


def with_slack(tensor: torch.Tensor) -> torch.Tensor:
    """PyTorch 2.11's flat scan of more than 2^30 values reads one past their end, and may crash."""
    if tensor.dim() > 1 or len(tensor) <= 1 << 30:
        return tensor
    return tensor.new_empty(len(tensor) + 1)[:-1].copy_(tensor)


def scaled_shape(shape: tuple[int, ...], factor: float) -> tuple[int, ...]:
    """An axis that would become too short to take the factor becomes 1, and passes it on."""
    if len(shape) == 1 or shape[0] * factor >= 10:
        return (max(round(shape[0] * factor), 1), *shape[1:])
    return (1, *scaled_shape(shape[1:], factor * shape[0]))


def scaled_case(name: str, factor: float) -> Case:
    make = cast(partial[Case], WORKLOADS[name])
    bound = inspect.signature(make.func).bind(*make.args)
    for key, value in bound.arguments.items():
        if key in COUNTS:
            bound.arguments[key] = max(round(value * factor), 1)
        elif key.endswith("shape"):
            bound.arguments[key] = scaled_shape(value, factor)
    case = make.func(*bound.args)
    return replace(case, args=tuple(map(with_slack, case.args)))
