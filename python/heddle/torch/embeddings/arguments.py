"""Checks of what both modules are given."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import torch

import heddle as hd

MOST_ROWS = 2**31 - 2  # that a sort takes as keys
_INTEGERS = torch.int64, torch.int32


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise hd.Error(f"{name} must be an integer from {least} to {most}, but is {value!r}")
    return int(value)


def checked_seed(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**62)


def _check_tensor(name: str, x: Any, device: torch.device) -> None:
    if not isinstance(x, torch.Tensor):
        raise hd.Error(f"{name} must be a tensor, but is a {type(x).__name__}")
    if x.layout is not torch.strided or x.is_nested:
        raise hd.Error(f"{name} must be a dense tensor, but is sparse or nested")
    if x.device != device:
        raise hd.Error(f"{name} is on {x.device}, but the module is on {device}")


def check_integers(name: str, x: Any, device: torch.device, ranks: tuple[int, ...] = (1,)) -> None:
    _check_tensor(name, x, device)
    if x.dtype not in _INTEGERS or x.ndim not in ranks:
        raise hd.Error(
            f"{name} must be int32 or int64 of rank {' or '.join(map(str, ranks))}, "
            f"but is {x.dtype} of rank {x.ndim}"
        )


def check_weights(name: str, weights: Any, indices: torch.Tensor) -> None:
    _check_tensor(name, weights, indices.device)
    if not weights.is_floating_point() or weights.shape != indices.shape:
        raise hd.Error(
            f"{name} must be floats in the shape of the indices, {list(indices.shape)}, "
            f"but is {weights.dtype} in the shape {list(weights.shape)}"
        )


def only_moving(convert: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[Any], Any]:
    """What `Module.to` does to a tensor, without its change of type."""

    def move(x: torch.Tensor) -> torch.Tensor:
        probe = convert(x.new_empty(0))
        return convert(x) if probe.dtype == x.dtype else x.to(probe.device)

    return move
