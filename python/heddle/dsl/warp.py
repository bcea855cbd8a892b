"""Warp collectives. Each works along an axis with a constant size of at most 32."""

from __future__ import annotations

from collections.abc import Callable

from .binding import compiler
from .expr import Value
from .tensor import Tensor


def shuffle(x: Tensor, dim: int, source: Callable[..., Value]) -> Tensor:
    """Each lane takes the value of the lane that `source` gives for its coordinates."""
    return compiler.shuffle(x, dim, source)


def broadcast(x: Tensor, dim: int, source: Value) -> Tensor:
    return compiler.broadcast(x, dim, source)


def shuffle_up(x: Tensor, dim: int, distance: Value) -> Tensor:
    return compiler.shuffle_up(x, dim, distance)


def shuffle_down(x: Tensor, dim: int, distance: Value) -> Tensor:
    return compiler.shuffle_down(x, dim, distance)


def shuffle_xor(x: Tensor, dim: int, mask: Value) -> Tensor:
    return compiler.shuffle_xor(x, dim, mask)


def ballot(x: Tensor, dim: int) -> Tensor:
    """In every lane, a u32 whose bit i says whether lane i is not zero."""
    return compiler.ballot(x, dim)


def any_lane(x: Tensor, dim: int) -> Tensor:
    return compiler.any(x, dim)


def all_lanes(x: Tensor, dim: int) -> Tensor:
    return compiler.all(x, dim)
