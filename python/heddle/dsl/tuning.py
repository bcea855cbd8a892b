"""The options and the result of a search of a schedule's knobs. `Operator.tune` runs one."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .pictures import Picture


@dataclass(frozen=True)
class TuneOptions:
    records: str = ""  # the file that the search resumes from and appends to
    # The search ends at whichever comes first. Trials that the file has already count.
    trials: int = 64
    seconds: float = 1e9
    seconds_per_trial: float = 20
    start: dict[str, int | str] = field(default_factory=dict)  # knobs that are measured first
    fixed: dict[str, int | str] = field(default_factory=dict)  # left out of the search
    search: Literal["model", "random", "exhaustive"] = "model"
    seed: int = 0
    tolerance: float = -1  # of the results; below 0, a few roundings of their type
    replay: str = ""  # takes times from this file of records instead of a GPU
    export_to: str = ""  # only builds the next candidates for `arch` into this folder
    arch: int = 90
    runner: Sequence[str] = ()  # the command that measures, if not Heddle's own
    # It gets the trials so far, the best time in microseconds, and the seconds that are left.
    on_progress: Callable[[tuple[int, float, float]], object] | None = None


class TuneResult(Picture):
    """Each record is the JSON object of one measurement."""

    def __init__(
        self,
        records: Sequence[str],
        best: str | None,
        by_default: str | None,
        pruned: int,
        shown: tuple[str, str],
    ) -> None:
        super().__init__(*shown)
        self.records: list[dict[str, Any]] = [json.loads(line) for line in records]
        self.best: dict[str, Any] | None = json.loads(best or "null")
        self.by_default: dict[str, Any] | None = json.loads(by_default or "null")
        self.pruned = pruned
