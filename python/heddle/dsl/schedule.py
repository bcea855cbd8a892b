"""Schedules: how the loops of each stage map onto blocks, warps and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NewType

from .binding import as_tuple, compiler
from .expr import Expr, Value
from .tensor import Tensor

Loop = NewType("Loop", object)
GpuAxis = Literal[
    "block_x", "block_y", "block_z", "thread_x", "thread_y", "thread_z", "warp", "lane",
    "cluster_block",
]  # fmt: skip
Memory = Literal["automatic", "shared", "registers"]
Tail = Literal["guard", "exact", "shift_inwards", "round_up", "one_tile", "align"]


class Stage:
    """The loops that compute one tensor. A directive that splits or fuses a loop uses it up."""

    def __init__(self, schedule: Schedule, tensor: Tensor) -> None:
        self.schedule, self.tensor = schedule, tensor

    def axis(self, index: int) -> Loop:
        return compiler.stage_axis(self, index)

    def reduce_axis(self, index: int = 0) -> Loop:
        return compiler.stage_reduce_axis(self, index)

    def loops(self) -> tuple[Loop, ...]:
        """The current nest, outermost first."""
        return compiler.stage_loops(self)

    def extent(self, loop: Loop) -> Expr:
        return compiler.stage_extent(self, loop)

    def split(self, loop: Loop, factor: Value, tail: Tail = "guard") -> tuple[Loop, Loop]:
        """The outer loop, and an inner one of `factor` iterations."""
        return compiler.stage_split(self, loop, factor, tail)

    def fuse(self, *loops: Loop) -> Loop:
        return compiler.stage_fuse(self, loops)

    def fuse_all(self) -> Loop:
        """Joins all the loops that are not over reduced axes."""
        return compiler.stage_fuse_all(self)

    def tile(
        self, rows: Loop, columns: Loop, height: int, width: int, tail: Tail = "guard"
    ) -> tuple[Loop, Loop, Loop, Loop]:
        """The outer rows, the outer columns, and the rows and columns of a tile."""
        return compiler.stage_tile(self, rows, columns, height, width, tail)

    def grid_stride(self, loop: Loop, blocks: int) -> tuple[Loop, Loop]:
        """The serial loop and, inside it, one that is bound to at most this many blocks."""
        return compiler.stage_grid_stride(self, loop, blocks)

    def reduce_across(self, loop: Loop, axis: GpuAxis, threads: int, vector: int = 1) -> Loop:
        """Shares the terms of `loop` among threads. Returns the serial loop that is left."""
        return compiler.stage_reduce_across(self, loop, axis, threads, vector)

    def _directed(self, directive: str, *arguments: object) -> Stage:
        getattr(compiler, f"stage_{directive}")(self, *arguments)
        return self

    def reorder(self, *loops: Loop) -> Stage:
        return self._directed("reorder", loops)

    def bind(self, loop: Loop, axis: GpuAxis) -> Stage:
        return self._directed("bind", loop, axis)

    def vectorize(self, loop: Loop) -> Stage:
        return self._directed("vectorize", loop)

    def unroll(self, loop: Loop) -> Stage:
        return self._directed("unroll", loop)

    def compute_inline(self) -> Stage:
        return self._directed("compute_inline")

    def compute_root(self) -> Stage:
        return self._directed("compute_root")

    def compute_at(self, loop: Loop) -> Stage:
        return self._directed("compute_at", loop)

    def store_in(self, memory: Memory) -> Stage:
        return self._directed("store_in", memory)

    def row_pitch(self, elements: int) -> Stage:
        return self._directed("row_pitch", elements)

    def broadcast(self) -> Stage:
        return self._directed("broadcast")

    def combine_in_warps(self) -> Stage:
        return self._directed("combine_in_warps")

    def privatize(self) -> Stage:
        return self._directed("privatize")

    def bytes_in_flight(self, count: int) -> Stage:
        return self._directed("bytes_in_flight", count)

    def prefetch(self, tensor: Tensor, loop: Loop, distance: int) -> Stage:
        return self._directed("prefetch", tensor, loop, distance)

    def launch_bounds(self, min_blocks: int) -> Stage:
        return self._directed("launch_bounds", min_blocks)


class Schedule:
    """A mapping of the stages that compute some outputs. Its keyword arguments set knobs."""

    def __init__(self, outputs: Tensor | Sequence[Tensor], /, **knobs: int | str) -> None:
        self._handle = compiler.schedule(as_tuple(outputs), knobs)

    @classmethod
    def _of(cls, handle: object) -> Schedule:
        schedule = cls.__new__(cls)
        schedule._handle = handle
        return schedule

    def copy(self) -> Schedule:
        return self._of(compiler.copy_schedule(self))

    __copy__ = copy

    def __getitem__(self, tensor: Tensor) -> Stage:
        return Stage(self, tensor)

    def __repr__(self) -> str:
        return self.loops()

    def _repr_html_(self) -> str:
        return compiler.view_schedule(self)[0]

    def knob(self, name: str, choices: Sequence[int]) -> int:
        """The value that the tuner or the caller gave for `name`, else the first choice."""
        return compiler.schedule_knob(self, name, list(choices))

    def choice(self, name: str, choices: Sequence[str]) -> str:
        return compiler.schedule_choice(self, name, choices)

    def constrain(self, holds: bool, rule: str) -> None:
        """Refuses the knobs' values unless `holds`. The tuner then skips them."""
        compiler.schedule_constrain(self, holds, rule)

    def cache_read(
        self,
        source: Tensor,
        memory: Memory,
        readers: Sequence[Tensor] = (),
        layout: Sequence[int] | None = None,
    ) -> Tensor:
        return compiler.schedule_cache_read(self, source, memory, readers, layout)

    def cache_write(self, tensor: Tensor, memory: Memory) -> Tensor:
        return compiler.schedule_cache_write(self, tensor, memory)

    def rfactor(self, loop: Loop) -> Tensor:
        return compiler.schedule_rfactor(self, loop)

    def store_with(self, guest: Tensor, host: Tensor, axes: Sequence[int] = ()) -> Tensor:
        return compiler.schedule_store_with(self, guest, host, axes)

    def reduce_together(self, *reductions: Tensor) -> Tensor:
        return compiler.schedule_reduce_together(self, reductions)

    def specialize(self, condition: Value) -> Schedule:
        """A copy of the schedule so far, for the calls whose sizes satisfy `condition`."""
        return self._of(compiler.schedule_specialize(self, condition))

    def loops(self) -> str:
        return compiler.schedule_loops(self)

    def explain(self) -> str:
        return compiler.schedule_explain(self)


def default_schedule(outputs: Tensor | Sequence[Tensor], /, **knobs: int | str) -> Schedule:
    return Schedule._of(compiler.default_schedule(as_tuple(outputs), knobs))
