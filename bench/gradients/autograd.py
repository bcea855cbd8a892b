"""PyTorch's side: its gradients in fp64, its two passes, and what it saves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from accuracy import WrongResultError, at_most, ratio_of, squared_errors
from peer_names import MOST_ERROR_OF_ONE_ROUNDING
from production.cases import Case, Tensors
from production.check import as_tuple
from torch import Tensor


def is_float(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_floating_point()


def floats_among(results: Any) -> list[Tensor]:
    return list(filter(is_float, as_tuple(results)))


def tracked(case: Case, args: Iterable[Any]) -> tuple[list[Any], list[Tensor]]:
    """The arguments as autograd follows them, and those among them that are learned."""
    followed = [
        a.detach().requires_grad_(at not in case.not_learned) if is_float(a) else a
        for at, a in enumerate(args)
    ]
    return followed, [a for a in followed if is_float(a) and a.requires_grad]


def exact_gradients(case: Case, grads: Sequence[Tensor]) -> Tensors:
    args, learned = tracked(case, (a.double() if is_float(a) else a for a in case.args))
    outputs = floats_among((case.reference or case.peer)(*args))
    wide = [grad.double() for grad in grads]
    return torch.autograd.grad(outputs, learned, wide, materialize_grads=True)


def checked_error(got: dict[str, Tensor], exact: Tensors) -> float:
    """The worst error of the gradients, as a multiple of that of one rounding."""
    errors = []
    for (name, ours), theirs in zip(got.items(), exact, strict=True):
        try:
            error = ratio_of(*squared_errors(ours, theirs, checks_elements=True))
            errors.append(at_most(error, MOST_ERROR_OF_ONE_ROUNDING))
        except WrongResultError as wrong:
            raise WrongResultError(f"{name}: {wrong}") from None
    return max(errors)


def bytes_beyond(saved: Iterable[Tensor], others: Iterable[Any]) -> int:
    """Of the memory that `saved` holds on to, and `others` do not."""

    def sizes(tensors: Iterable[Any]) -> dict[int, int]:
        storages = (t.untyped_storage() for t in tensors if torch.is_tensor(t))
        return {storage.data_ptr(): storage.nbytes() for storage in storages}

    known = sizes(others)
    return sum(size for address, size in sizes(saved).items() if address not in known)


def step_of(forward: Callable[..., Any], case: Case) -> Callable[[], object]:
    """A call that runs both passes."""
    args, learned = tracked(case, case.args)
    grads = [torch.randn_like(y) for y in floats_among(forward(*args))]
    return lambda: torch.autograd.grad(floats_among(forward(*args)), learned, grads)


def saved_bytes(forward: Callable[..., Any], case: Case) -> int:
    saved: list[Tensor] = []

    def pack(tensor: Tensor) -> Tensor:
        saved.append(tensor.detach())  # with its graph, it would never be freed
        return saved[-1]

    args, _ = tracked(case, case.args)
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        outputs = as_tuple(forward(*args))
    count = bytes_beyond(saved, [*args, *outputs])
    saved.clear()
    return count
