"""The tables of a run of the gradients, and whether it meets their targets."""

from __future__ import annotations

from statistics import geometric_mean
from typing import Any

from pages import ROOT, Row, Rows, fill_in, machine, table, time
from peer_names import fastest_peer
from targets import LEAST_MEAN_SPEEDUP, MOST_TIMES_BY_HAND, MOST_TIMES_PEER

KINDS = "heddle", "eager", "compiled"


def speedup(row: Row) -> float | None:
    peer = fastest_peer(row)
    return row[peer] / row["heddle"] if peer else None


def summary(rows: Rows) -> str:
    compared = {n: r["backward"] / r["by_hand"] for n, r in rows.items() if "by_hand" in r}
    speedups = {n: s for n, r in rows.items() if n not in compared and (s := speedup(r))}
    lines = []
    if compared:
        within = sum(ratio <= MOST_TIMES_BY_HAND for ratio in compared.values())
        lines.append(
            f"{within} of {len(compared)} derived backward passes take at most"
            f" {MOST_TIMES_BY_HAND:.2f} times as long as the one written by hand."
        )
    if speedups:
        slower = [f"`{name}`" for name, each in speedups.items() if each < 1 / MOST_TIMES_PEER]
        lines.append(
            f"Over {len(speedups)} operators of the gallery, both passes are"
            f" {geometric_mean(speedups.values()):.2f} times as fast as with the faster peer, as a"
            f" geometric mean; the target is {LEAST_MEAN_SPEEDUP}."
            f" More than {MOST_TIMES_PEER} times slower: {', '.join(slower) or 'none'}."
        )
    return "\n".join(lines)


def beside_by_hand(rows: Rows) -> str:
    def line(name: str, row: Row) -> list[str]:
        ratio = row["backward"] / row["by_hand"]
        return [f"`{name}`", time(row, "backward"), time(row, "by_hand"), f"**{ratio:.2f}**"]

    lines = (line(name, row) for name, row in rows.items() if "by_hand" in row)
    return table(["Backward pass", "Derived", "By hand", "Ratio"], lines)


def beside_peers(rows: Rows) -> str:
    def line(name: str, row: Row) -> list[str]:
        keys = (f"{kind}_saved" for kind in KINDS)
        saved = [f"{row[key] / 1e6:.1f}" if key in row else "" for key in keys]
        times, ratio = [time(row, kind) for kind in KINDS], speedup(row)
        return [f"`{name}`", *times, f"**{ratio:.2f}**" if ratio else "", *saved]

    head = ["Both passes", "Heddle", "Eager", "Compiled", "Speedup"]
    head += [f"{kind.title()} saves, MB" for kind in KINDS]
    return table(head, (line(name, row) for name, row in rows.items()))


def publish_gradients(run: dict[str, Any]) -> None:
    rows = run["gradients"]
    parts = f"{machine(run)}\n{summary(rows)}", beside_by_hand(rows), beside_peers(rows)
    fill_in(ROOT / "docs/gradients.md", {"gradients": "\n\n".join(parts)})
