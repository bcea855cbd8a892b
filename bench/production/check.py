"""Checks an operator of the gallery against PyTorch in fp32."""

from __future__ import annotations

from typing import Any

import torch
from accuracy import WrongResultError
from bundles import heddle
from torch import Tensor
from workloads import BF16

from production.cases import Case, Tensors


def as_tuple(result: Any) -> Tensors:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def expected_of(case: Case) -> Tensors:
    wide = (a.float() if torch.is_tensor(a) and a.dtype == BF16 else a for a in case.args)
    return as_tuple((case.reference or case.peer)(*wide))


def check_result(name: str, got: Tensor, want: Tensor, may_differ: float) -> None:
    if got.shape != want.shape:
        raise WrongResultError(f"{name} has the shape {got.shape}, not {want.shape}")
    if want.dtype != torch.float32:
        share = float((got.double() != want.double()).float().mean())
        if share > may_differ:
            raise WrongResultError(f"{share:.2g} of the elements of {name} differ from PyTorch's")
        return
    # One rounding to bf16, and a little for fp32 sums in another order.
    bound = want.abs() * (1.02 * 2**-8) + 1e-4 * want.abs().mean()
    if not ((got.float() - want).abs() <= bound).all():
        raise WrongResultError(f"{name} is further from PyTorch's than bf16 explains")


def checked_results(module: heddle.Module, case: Case) -> dict[str, Tensor]:
    """What one call writes, by name. A call in place changes the case's own tensors."""
    expected = expected_of(case)
    names = [p.name for p in module.parameters if p.role in ("output", "in_place")]
    results = dict(zip(names, as_tuple(module(*case.args)), strict=True))
    module.check()
    for (name, got), want in zip(results.items(), expected, strict=True):
        check_result(name, got, want, case.may_differ)
    return results
