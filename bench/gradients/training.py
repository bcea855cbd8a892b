"""Heddle's side: runs the modules of passes.h, checks their gradients and times them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from accuracy import check_repeats
from bundles import heddle
from pages import Row
from production.cases import Case, Tensors
from production.check import as_tuple
from torch import Tensor
from workloads import median_us, nbytes

from gradients.autograd import bytes_beyond, checked_error, exact_gradients, is_float
from gradients.cases import CASES, SAVED_BY_HAND, WITH_A_BACKWARD


def modules_of(name: str) -> dict[str, str]:
    passes = ["forward", "backward", *(["by_hand"] if name in WITH_A_BACKWARD else [])]
    return {each: f"{name.partition('@')[0]}.{each}" for each in passes}


def names_in(module: heddle.Module, is_output: bool) -> list[str]:
    return [p.name for p in module.parameters if (p.role == "output") == is_output]


class Pass:
    """A module that has run once on its own among some named values."""

    def __init__(self, module: heddle.Module, values: dict[str, Any]) -> None:
        self.module = module
        self.args = [values[name] for name in names_in(module, is_output=False)]
        self.results = dict(zip(names_in(module, is_output=True), self.run(), strict=True))
        module.check()
        self.rerun: Callable[[], object] = partial(module, *self.args, **self.results)

    def run(self) -> Tensors:
        """Into new tensors."""
        return as_tuple(self.module(*self.args))


class Training:
    """The passes of a case, for random gradients of its outputs. A wrong one is refused."""

    def __init__(self, modules: dict[str, heddle.Module], case: Case) -> None:
        values = dict(zip(names_in(modules["forward"], is_output=False), case.args, strict=True))
        self.forward = Pass(modules["forward"], values)
        results = self.forward.results
        self.outputs = {name: y for name, y in results.items() if not name.startswith("saved_")}
        grads = {f"grad_{n}": torch.randn_like(y) for n, y in self.outputs.items() if is_float(y)}
        self.grads = list(grads.values())
        values |= results | grads
        exact = exact_gradients(case, self.grads)
        self.backward = Pass(modules["backward"], values)
        self.error = checked_error(self.backward.results, exact)
        self.by_hand = None
        if "by_hand" in modules:
            wanted = SAVED_BY_HAND.keys() & names_in(modules["by_hand"], is_output=False)
            values |= {name: SAVED_BY_HAND[name](case.args[0]) for name in wanted}
            self.by_hand = Pass(modules["by_hand"], values)
            checked_error(self.by_hand.results, exact)
        check_repeats(self.repeat)

    def step(self) -> None:
        self.forward.rerun()
        self.backward.rerun()

    def repeat(self) -> Tensors:
        self.forward.rerun()
        return self.backward.run()


def measure(name: str, modules: dict[str, heddle.Module]) -> tuple[Row, Case, Callable[[], object]]:
    make, count = CASES[name]
    torch.manual_seed(0)
    case = make(count)
    training = Training(modules, case)
    forward, backward = training.forward, training.backward
    given: list[Tensor] = [*filter(torch.is_tensor, case.args), *training.outputs.values()]
    row = {
        "heddle": median_us(training.step),
        "backward": median_us(backward.rerun),
        "heddle_saved": bytes_beyond(forward.results.values(), given),
        "error": training.error,
        "least_bytes": nbytes(*given, *training.grads, *backward.results.values()),
        "workspace": max(each.module.workspace_size(*each.args) for each in (forward, backward)),
    }
    if training.by_hand:
        row["by_hand"] = median_us(training.by_hand.rerun)
    return row, case, training.step
