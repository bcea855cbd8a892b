"""The calls that were seen before, so that a warm one costs a lookup."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

_MOST_KEYS = 4096
_MOST_FOR_A_KEY = 16
Values = tuple[Any, ...]
Run = Callable[..., Any]


def picker(places: Sequence[int]) -> Callable[[Values], Values]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class ReadyCalls:
    """A key stands for the tensors of a call and for the kinds of its other values."""

    def __init__(self) -> None:
        self._calls: dict[object, list[tuple[Callable[[Values], Values], Values, Run]]] = {}

    def find(self, key: object, values: Values) -> Run | None:
        for pick, expected, run in self._calls.get(key, ()):
            if pick(values) == expected:
                return run
        return None

    def add(self, key: object, values: Values, fixed: Sequence[int], run: Run) -> None:
        """`run` serves the calls that have this key, and these values at the places `fixed`."""
        if len(self._calls) >= _MOST_KEYS:
            self._calls.clear()
        pick = picker(fixed)
        expected = tuple(
            copy.deepcopy(v) if isinstance(v, list | dict) else v for v in pick(values)
        )
        self._calls[key] = [(pick, expected, run), *self._calls.get(key, ())][:_MOST_FOR_A_KEY]
