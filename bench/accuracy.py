"""Checks a result before it is timed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from implementations import Implementation
from workloads import Case

MOST_ELEMENTS = 1 << 29  # in fp64 at once


class WrongResultError(Exception):
    pass


def _pieces(
    case: Case, how: Implementation, result: torch.Tensor
) -> Iterator[tuple[Case, torch.Tensor]]:
    """Parts of the workload that do not depend on each other, and that fit the GPU in fp64."""
    count = -(-max(t.numel() for t in (result, *case.args)) // MOST_ELEMENTS)
    if count > 1 and how.result == "table":
        table, moment, index, grad = case.args
        used, slot = index.unique(return_inverse=True)
        if not torch.equal(table.index_copy(0, used, result[used]), result):
            raise WrongResultError("a row that no bag names has changed")
        yield replace(case, args=(table[used], moment[used], slot, grad)), result[used]
    elif count > 1 and result.dim() > 1:
        axis = 0 if how.operator == "cumsum" else 1
        for at, part in enumerate(result.chunk(count, axis)):
            args = (t.chunk(count, axis)[at] if t.dim() > 1 else t for t in case.args)
            yield replace(case, args=tuple(args)), part
    else:
        yield case, result


def squared_errors(
    result: torch.Tensor, exact: torch.Tensor, checks_elements: bool
) -> tuple[float, float]:
    """That of the result, and that of rounding the exact one once."""
    if result.shape != exact.shape:
        raise WrongResultError(f"its shape is {result.shape}, not {exact.shape}")
    # A norm over 10^8 elements would hide a few wrong ones.
    if checks_elements and not torch.allclose(
        result.double(), exact, rtol=2**-7, atol=1e-5 * exact.std().nan_to_num().item()
    ):
        raise WrongResultError("an element is further from the fp64 result than bf16 explains")
    ours, least = (torch.dist(t.double(), exact).item() for t in (result, exact.to(result.dtype)))
    return ours**2, least**2


def ratio_of(ours: float, least: float) -> float:
    if least == 0:  # nothing had to be rounded
        return 1.0 if ours == 0 else math.inf
    return math.sqrt(ours / least)


def error_over_one_rounding(
    case: Case, how: Implementation, result: torch.Tensor, checks_elements: bool = False
) -> float:
    """The error against fp64, as a multiple of the error of rounding the exact result once."""
    if how.exact is None:
        if not torch.equal(result.view(torch.int16), case.peer(*case.args).view(torch.int16)):
            raise WrongResultError("it differs from PyTorch's")
        return 1.0
    errors = [
        squared_errors(part, how.exact(piece), checks_elements)
        for piece, part in _pieces(case, how, result)
    ]
    return ratio_of(*map(sum, zip(*errors, strict=True)))


def at_most(error: float, most: float) -> float:
    if not error <= most:
        raise WrongResultError(f"its error is {error:.2f} times that of one rounding")
    return error


def checked_error(case: Case, how: Implementation, result: torch.Tensor) -> float:
    """The error of Heddle's result, which is refused if its `sum` promises less."""
    if how.mode != "bf16_atomic":
        return at_most(error_over_one_rounding(case, how, result, checks_elements=True), 1.05)
    # It rounds as PyTorch does, but in another order.
    theirs = error_over_one_rounding(case, how, case.peer(*how.fresh_args(case)))
    return at_most(error_over_one_rounding(case, how, result), 1.2 * theirs)


def check_repeats(run: Callable[[], Sequence[torch.Tensor]], runs: int = 100) -> None:
    """The results have 16 bits, or are dense."""
    first = [result.view(torch.int16) for result in run()]
    for _ in range(runs - 1):
        if not all(map(torch.equal, first, (result.view(torch.int16) for result in run()))):
            raise WrongResultError(f"{runs} runs do not give the same bits")
