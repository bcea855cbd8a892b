"""Checks a result before it is timed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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


def error_over_one_rounding(
    case: Case, how: Implementation, result: torch.Tensor, checks_elements: bool = False
) -> float:
    """The error against fp64, as a multiple of the error of rounding the exact result once."""
    if how.exact is None:
        if not torch.equal(result.view(torch.int16), case.peer(*case.args).view(torch.int16)):
            raise WrongResultError("it differs from PyTorch's")
        return 1.0
    ours = least = 0.0
    for piece, part in _pieces(case, how, result):
        exact = how.exact(piece)
        if part.shape != exact.shape:
            raise WrongResultError(f"its shape is {part.shape}, not {exact.shape}")
        ours += torch.dist(part.double(), exact).item() ** 2
        least += torch.dist(exact.to(part.dtype).double(), exact).item() ** 2
        # A norm over 10^8 elements would hide a few wrong ones.
        if checks_elements and not torch.allclose(
            part.double(), exact, rtol=2**-7, atol=1e-5 * exact.std().item()
        ):
            raise WrongResultError("an element is further from the fp64 result than bf16 explains")
    return float((ours / least) ** 0.5)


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


def check_repeats(run: Callable[[], torch.Tensor], runs: int = 100) -> None:
    first = run().view(torch.int16)
    if not all(torch.equal(run().view(torch.int16), first) for _ in range(runs - 1)):
        raise WrongResultError(f"{runs} runs do not give the same bits")
