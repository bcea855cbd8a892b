"""The README's tables: some rows beside their fastest peers, and the mean over all the rows."""

from __future__ import annotations

from statistics import geometric_mean

from pages import Row, Rows, table, time
from peer_names import PEERS, fastest_peer

CLEAR_LEAD = 1.02  # one that is ahead by less is level
# The README has no table of the peers to explain their short names.
NAMES = PEERS | {
    "eager": "Eager PyTorch",
    "compiled": "`torch.compile`",
    "max_autotune": "`torch.compile`, max-autotune",
    "deterministic": "Eager PyTorch, deterministic",
}


def best_peer(row: Row) -> str:
    key = fastest_peer(row)
    if key is None:
        raise ValueError("a workload has no peer's time")
    return key


def speedup(row: Row) -> float:
    return row[best_peer(row)] / row["heddle"]


def is_behind(row: Row) -> bool:
    return speedup(row) * CLEAR_LEAD < 1


def mean_speedup(rows: Rows) -> str:
    return f"{geometric_mean([speedup(row) for row in rows.values()]):.2f}"


def headline_table(first: str, labels: dict[str, str], rows: Rows) -> str:
    def line(label: str, row: Row) -> list[str]:
        peer = best_peer(row)
        times = (
            f"**{time(row, key)}**" if row[key] == min(row["heddle"], row[peer]) else time(row, key)
            for key in ("heddle", peer)
        )
        return [label, time(row, "floor"), *times, NAMES[peer]]

    head = [first, "Floor", "Heddle", "Fastest peer", "Which"]
    return table(head, (line(label, rows[name]) for name, label in labels.items()))


def overall(rows: Rows, page: str) -> str:
    return (
        f"Over [all {len(rows)} workloads]({page}), Heddle is **{mean_speedup(rows)} times** as"
        " fast as the fastest peer of each, as a geometric mean.\n"
        f"A peer is more than 2% ahead in {sum(map(is_behind, rows.values()))} of them."
    )
