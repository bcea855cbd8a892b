"""The options and the state of the fused optimizers. docs/operators.md defines their rules."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch

import heddle as hd


@dataclass(slots=True)
class RowwiseAdagrad:
    """Adagrad with one moment for each row. The fields may be changed between steps."""

    lr: float = 0.01
    eps: float = 1e-8
    weight_decay: float = 0.0
    decay: Literal["none", "l2", "decoupled"] = "none"
    stochastic_rounding: bool = True


@dataclass(slots=True)
class EnsembleRowwiseAdagrad:
    """Row-wise Adagrad with a slow average of each row, which at times takes the row's place."""

    lr: float = 0.01
    eps: float = 1e-8
    momentum: float = 0.9
    step_ema: int = 10_000
    step_swap: int = 10_000
    step_start: int = 0
    step_mode: Literal["none", "counter", "iter"] = "iter"
    stochastic_rounding: bool = True


Optimizer = RowwiseAdagrad | EnsembleRowwiseAdagrad


class _Kind(NamedTuple):
    state: tuple[str, ...]
    numbers: tuple[str, ...]  # in the order in which the library's rule takes them
    option: str
    choices: tuple[str, ...]


_KINDS = {
    RowwiseAdagrad: _Kind(
        ("moment",), ("lr", "eps", "weight_decay"), "decay", ("none", "l2", "decoupled")
    ),
    EnsembleRowwiseAdagrad: _Kind(
        ("moment", "average", "row_counter", "prev_iter"),
        ("lr", "eps", "momentum", "step_ema", "step_swap", "step_start"),
        "step_mode",
        ("none", "counter", "iter"),
    ),
}
_FIELDS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    made: operator.attrgetter("__class__", "stochastic_rounding", kind.option, *kind.numbers)
    for made, kind in _KINDS.items()
}
_LARGEST_FP32 = 3.4e38
_RANGES: dict[str, tuple[float, float]] = {
    "eps": (1e-37, _LARGEST_FP32),  # with 0, a row whose gradient is 0 would become NaN
    "momentum": (-1, 1),
    "step_ema": (1, _LARGEST_FP32),
    "step_swap": (1, _LARGEST_FP32),
}


def _kind_of(optimizer: object) -> _Kind:
    if type(optimizer) not in _KINDS:
        raise hd.Error(
            "optimizer must be a RowwiseAdagrad, an EnsembleRowwiseAdagrad or None, "
            f"but is {optimizer!r}"
        )
    return _KINDS[type(optimizer)]


def initial_state(optimizer: Optimizer | None, table: torch.Tensor) -> dict[str, torch.Tensor]:
    def zeros(name: str) -> torch.Tensor:
        if name == "average":
            return torch.zeros_like(table)
        return table.new_zeros(len(table), dtype=torch.float32)

    return {name: zeros(name) for name in (() if optimizer is None else _kind_of(optimizer).state)}


def bytes_of_row(optimizer: Optimizer | None, width: int) -> int:
    """Of a bf16 table, with its state."""
    row = torch.empty(1, width, dtype=torch.bfloat16, device="cpu")
    return sum(x.nbytes for x in (row, *initial_state(optimizer, row).values()))


class Settings(NamedTuple):
    """An optimizer's fields at one moment, checked."""

    rule: str
    numbers: tuple[float, ...]
    is_stochastic: bool

    @staticmethod
    def of(optimizer: Optimizer, state: tuple[str, ...]) -> Settings:
        kind, name = _kind_of(optimizer), type(optimizer).__name__
        if kind.state != state:
            raise hd.Error(f"this module was not made with {name}, so it lacks that state")
        choice = getattr(optimizer, kind.option)
        if choice not in kind.choices:
            raise hd.Error(f"{kind.option} must be one of {kind.choices}, but is {choice!r}")
        if getattr(optimizer, "weight_decay", 0) and choice == "none":
            raise hd.Error("weight_decay needs decay='l2' or decay='decoupled'")
        numbers = tuple(_number(field, getattr(optimizer, field)) for field in kind.numbers)
        return Settings(f"{kind.option}={choice}", numbers, bool(optimizer.stochastic_rounding))


def _number(field: str, value: Any) -> float:
    least, most = _RANGES.get(field, (0, _LARGEST_FP32))
    if not hasattr(value, "__float__") or not least <= float(value) <= most:
        wanted = f"a number from {least} to {most:.3g}"
        raise hd.Error(f"{field} must be {wanted}, but is {value!r}")
    return float(value)


class SettingsCache:
    """Checks an optimizer again only once a field has been assigned."""

    def __init__(self, state: tuple[str, ...]) -> None:
        self._state = state
        self._last: tuple[tuple[Any, ...], Settings] | None = None

    def of(self, optimizer: Optimizer | None) -> Settings | None:
        if optimizer is None:
            return None
        read = _FIELDS.get(type(optimizer))
        fields, last = read(optimizer) if read else (), self._last
        if fields and last and all(map(operator.is_, fields, last[0])):
            return last[1]
        settings = Settings.of(optimizer, self._state)
        # A tensor, say, may change without being assigned.
        if all(isinstance(field, type | int | float | str) for field in fields):
            self._last = fields, settings
        return settings


class Numbers:
    """An optimizer's numbers on the device, so that a new learning rate compiles nothing."""

    def __init__(self) -> None:
        self._values: tuple[float, ...] = ()
        self._tensor: Any = None

    def on(self, device: torch.device, values: tuple[float, ...]) -> torch.Tensor:
        if self._tensor is None or self._tensor.device != device:
            # An operator takes a second axis for a constant.
            self._tensor = torch.empty(1, len(values), dtype=torch.float64, device=device)
            self._values = ()
        if values != self._values:
            given = torch.tensor(values, dtype=torch.float64, device="cpu")
            self._tensor.copy_(given, non_blocking=True)
            self._values = values
        return self._tensor


def rule_of(rule: str, numbers: hd.Tensor, iteration: hd.Expr) -> Callable[[hd.Rows], Any]:
    option, choice = rule.split("=")
    given: list[Any] = [numbers[0, at] for at in range(numbers.shape[1])]
    if option == "decay":
        given.append(choice)
        return hd.rowwise_adagrad(*given)
    given += iteration, choice
    return hd.ensemble_rowwise_adagrad(*given)
