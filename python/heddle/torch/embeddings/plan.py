"""Which rank holds which rows."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import heddle as hd

from . import arguments

Place = int | Literal["rows"]  # the rank that holds a table, or that all hold some of its rows
Plan = Literal["tables", "rows"] | Mapping[str, Place]


class Table(NamedTuple):
    name: str
    rows: int
    width: int
    place: Place

    def rows_on(self, rank: int, ranks: int) -> range | None:
        """By rows it is cut as `torch.chunk` does, which is what DTensor and checkpoints expect."""
        if self.place != "rows":
            return range(self.rows) if self.place == rank else None
        most = -(-self.rows // ranks)
        return range(min(rank * most, self.rows), min((rank + 1) * most, self.rows))


def _checked_shapes(tables: Any) -> dict[str, tuple[int, int]]:
    if not isinstance(tables, Mapping) or not tables:
        raise hd.Error(f"tables must map at least one name to (rows, width), but is {tables!r}")
    shapes = {}
    for name, shape in tables.items():
        if not isinstance(name, str) or not name or "." in name:
            raise hd.Error(f"a table's name must be a string with no dot, but one is {name!r}")
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise hd.Error(f"the table {name} must be (rows, width), but is {shape!r}")
        shapes[name] = (
            arguments.whole_number(f"the rows of {name}", shape[0], 1, 2**62),
            arguments.whole_number(f"the width of {name}", shape[1], 1, arguments.MOST_ROWS),
        )
    return shapes


def _given_places(plan: Any, names: list[str], ranks: int) -> dict[str, Place]:
    if plan in ("tables", "rows"):
        return dict.fromkeys(names, "rows") if plan == "rows" else {}
    if not isinstance(plan, Mapping):
        raise hd.Error(f"plan must be 'tables', 'rows' or a dict of places, but is {plan!r}")
    for name, place in plan.items():
        if name not in names:
            raise hd.Error(f"the plan names {name!r}, which is none of the tables")
        if place != "rows" and (type(place) is not int or not 0 <= place < ranks):
            raise hd.Error(
                f"the plan must give {name} 'rows' or a rank below {ranks}, but gives {place!r}"
            )
    return dict(plan)


def planned(tables: Any, plan: Any, ranks: int, bytes_of_row: Callable[[int], int]) -> list[Table]:
    """The tables that the plan leaves open go, largest first, to the rank with the fewest bytes."""
    shapes = _checked_shapes(tables)
    places = _given_places(plan, list(shapes), ranks)
    sizes = {name: rows * bytes_of_row(width) for name, (rows, width) in shapes.items()}
    loads = [
        (sum(sizes[name] for name, place in places.items() if place == rank), rank)
        for rank in range(ranks)
    ]
    heapq.heapify(loads)
    for name in sorted((name for name in shapes if name not in places), key=lambda n: -sizes[n]):
        load, rank = loads[0]
        places[name] = rank
        heapq.heapreplace(loads, (load + sizes[name], rank))
    return [Table(name, *shape, places[name]) for name, shape in shapes.items()]
