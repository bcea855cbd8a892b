"""What every rank works out alike from a plan: how tables are fused, and the order of what travels.

A shard is what one rank holds of one table. The tables that have one width, and are sharded in one
way, are a group, and a rank's shards of a group lie in one tensor. A batch is sent in the order of
its slots, of which there is one for each shard: by group, then by rank, then by table.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import heddle as hd

from .arguments import MOST_ROWS
from .plan import Table
from .table_operators import BLOCK_ROWS


class Shard(NamedTuple):
    table: int
    rows: range  # of the table
    start: int  # in the rank's tensor

    @property
    def blocks(self) -> int:
        return -(-len(self.rows) // BLOCK_ROWS)


class Group(NamedTuple):
    width: int
    is_by_rows: bool
    shards: list[list[Shard]]  # for each rank


def _group(tables: list[Table], members: list[int], ranks: int) -> Group:
    first = tables[members[0]]
    group = Group(first.width, first.place == "rows", [[] for _ in range(ranks)])
    for rank, shards in enumerate(group.shards):
        start = 0
        for at in members:
            if (rows := tables[at].rows_on(rank, ranks)) is not None:
                shards.append(Shard(at, rows, start))
                start += shards[-1].blocks * BLOCK_ROWS
        if start > MOST_ROWS:
            raise hd.Error(
                f"rank {rank} would hold {start} rows of width {group.width}; "
                f"the most is {MOST_ROWS}"
            )
    return group


class Layout:
    def __init__(self, tables: list[Table], ranks: int) -> None:
        members: dict[tuple[int, bool], list[int]] = {}
        for at, table in enumerate(tables):
            members.setdefault((table.width, table.place == "rows"), []).append(at)
        self.tables, self.ranks = tables, ranks
        self.groups = [_group(tables, each, ranks) for each in members.values()]
        self.cuts_tables = ranks > 1 and any(group.is_by_rows for group in self.groups)
        # The output's columns move in runs of this many, which every table starts at.
        self.unit = math.gcd(*(table.width for table in tables))
        *self._first_units, self.units = itertools.accumulate(
            (table.width // self.unit for table in tables), initial=0
        )

    def _messages(self) -> list[list[Shard]]:
        return [shards for group in self.groups for shards in group.shards]

    def slots(self) -> list[tuple[int, int, int]]:
        """Each one's table, the rows of that, and what turns an index into a row of the tensor."""
        return [
            (shard.table, self.tables[shard.table].rows, shard.start - shard.rows.start)
            for shard in itertools.chain(*self._messages())
        ]

    def message_slots(self) -> list[int]:
        """The first slot of each group's message to each rank, and the end of the last."""
        return [*itertools.accumulate(map(len, self._messages()), initial=0)]

    def buckets(self) -> list[tuple[int, int, int]]:
        """For each table: its first slot, the distance to its next, and the rows of a shard."""
        found: dict[int, tuple[int, int, int]] = {}
        for shards, first in zip(self._messages(), self.message_slots(), strict=False):
            for slot, shard in enumerate(shards, first):
                found.setdefault(shard.table, (slot, len(shards), len(shard.rows)))
        return [found[at] for at in range(len(self.tables))]

    def first_units(self, group: Group) -> list[int]:
        """Where each of a group's slots has its columns in the output."""
        return [self._first_units[shard.table] for shard in itertools.chain(*group.shards)]
