"""Writes a full run of the benchmark or the gallery into the manual and the README."""

from __future__ import annotations

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

from chart import chart_svg, entries_svg
from gradients.publish import publish_gradients
from headlines import CLEAR_LEAD, headline_table, mean_speedup, overall
from pages import (
    ROOT,
    Row,
    Rows,
    beside_floor,
    fill_in,
    origin,
    table,
    target,
    time,
    without_paths,
    write,
)
from peer_names import PEERS, fastest_like_heddle, fastest_peer
from production.publish import publish_gallery
from targets import verdicts

SIZES = {"1": "Full", "0.01": "1/100", "10": "10 times"}
HEADLINES = {
    "pad.replicate2d": "Replicate pad, [32, 64, 256, 256]",
    "fused.silu_pad3d": "SiLU and a 3-D pad, fused",
    "scatter.masked_flat": "`masked_scatter`, 2^27 elements",
    "accumulate.index_add_graph": "`index_add`, 2^21 rows of 128",
    "accumulate.embedding_bag": "`embedding_bag`, 65,536 bags of 32",
    "accumulate.rowwise_adagrad": "Row-wise Adagrad on those bags",
    "fused.moe_combine": "A mixture-of-experts combine",
    "user.rms_norm": "RMSNorm, [32768, 4096]",
}


def peer_cells(row: Row, key: str | None) -> list[str]:
    return [time(row, key), PEERS[key]] if key else ["", ""]


def peers_of(name: str, rows: Rows) -> Row:
    return rows[name.partition(":")[0]]


def most_us(row: Row) -> str:
    if "most_us" not in row:
        return ""
    return f"{row['most_us']:.4g} us{'' if row['heddle'] <= row['most_us'] else ', missed'}"


def symbolic(row: Row) -> str:
    is_over = row["heddle_symbolic"] / row["heddle"] > row.get("most_symbolic", math.inf)
    return time(row, "heddle_symbolic") + (", missed" if is_over else "")


def results(rows: Rows) -> str:
    def line(name: str, row: Row) -> list[str]:
        peers = peers_of(name, rows)
        ours = *beside_floor(row), target(row) or most_us(row), symbolic(row)
        facts = f"{row['error']:.2f}", f"{row['workspace'] / 1e6:.1f}"
        return [f"`{name}`", *ours, *peer_cells(peers, fastest_peer(peers)), *facts]

    head = ["Workload", "Floor", "Heddle", "Ratio", "Target", "Symbolic", "Fastest peer", "Which"]
    return table([*head, "Error", "Workspace, MB"], (line(*item) for item in rows.items()))


def every_peer(rows: Rows) -> str:
    def cell(row: Row, key: str) -> str:
        return "failed" if key in row["peer_failures"] else time(row, key)

    lines = (
        [f"`{name}`", f"**{time(row, 'heddle')}**", *(cell(row, key) for key in PEERS)]
        for name, row in rows.items()
        if ":" not in name
    )
    return table(["Workload", "Heddle", *PEERS.values()], lines)


def other_sizes(small: Rows, large: Rows) -> str:
    def best(name: str, rows: Rows) -> list[str]:
        peers = peers_of(name, rows)
        return peer_cells(peers, fastest_peer(peers))

    def line(name: str) -> list[str]:
        at_a_hundredth = time(small[name], "heddle"), most_us(small[name]), *best(name, small)
        return [f"`{name}`", *at_a_hundredth, *beside_floor(large[name]), *best(name, large)]

    peer = "Fastest peer", "Which"
    head = ["Workload", "Heddle at 1/100", "Target", *peer, "Floor at 10 times", "Heddle", "Ratio"]
    return table([*head, *peer], map(line, small))


AGAINST_PEERS = ["Heddle", "Fastest peer", "Which", "Fastest exact peer", "Which"]


def against_peers(row: Row, peers: Row) -> list[str]:
    best, exact = (peer_cells(peers, pick(peers)) for pick in (fastest_peer, fastest_like_heddle))
    return [f"**{time(row, 'heddle')}**", *best, *exact]


def faster_peers(scales: dict[str, Rows]) -> str:
    lines = []
    for scale, size in SIZES.items():
        for name, row in scales[scale].items():
            peers = peers_of(name, scales[scale])
            best = fastest_peer(peers)
            if best and peers[best] * CLEAR_LEAD < row["heddle"]:
                lines.append([f"`{name}`", size, *against_peers(row, peers)])
    return table(["Workload", "Size", *AGAINST_PEERS], lines)


def by_entries(sweeps: dict[str, Rows]) -> str:
    lines = (
        [f"`{name}`", f"{int(entries):,}", *against_peers(row, row)]
        for name, rows in sweeps.items()
        for entries, row in rows.items()
    )
    chart = "![The time of two sums and of their fastest peers, by their entries](entries.svg)"
    return f"{chart}\n\n{table(['Workload', 'Entries', *AGAINST_PEERS], lines)}"


def headlines(rows: Rows, device: str) -> str:
    workloads = {name: row for name, row in rows.items() if ":" not in name}
    even = {name: row for name, row in workloads.items() if not name.startswith("skew.")}
    return (
        f"{headline_table(f'The library, on an {device}', HEADLINES, rows)}\n\n"
        f"{overall(workloads, 'docs/benchmarks.md#every-peer')} Without the"
        f" {len(workloads) - len(even)} whose indices or values are skewed, the mean is"
        f" {mean_speedup(even)}."
    )


def library_origin(run: dict[str, Any]) -> str:
    rows = [row for rows in run["scales"].values() for row in rows.values()]
    met = [is_met for row in rows for is_met in verdicts(row).values()]
    text = (
        f"{origin(run, run['scales']['1'])}\n"
        f"Counting also the targets in microseconds and for symbolic sizes, {sum(met)} of"
        f" {len(met)} are met."
    )
    if "peers_from" in run:
        earlier = without_paths(run["peers_from"])
        text += f"\nPeers' times are from an earlier run on that kind of card: `{earlier}`."
    return text


def publish_library(run: dict[str, Any]) -> None:
    full, small, large = (run["scales"][scale] for scale in SIZES)
    chart = "![Each workload's time and its peers', as multiples of the floor](benchmarks.svg)"
    parts = {
        "origin": f"{library_origin(run)}\n\n{chart}",
        "results": results(full),
        "every peer": every_peer(full),
        "other sizes": other_sizes(small, large),
        "entries": by_entries(run["entries"]),
        "faster peers": faster_peers(run["scales"]),
        "headlines": headlines(full, run["device"]),
    }
    aimed = {name: row for name, row in full.items() if "target" in row}
    write(ROOT / "docs/benchmarks.svg", chart_svg(aimed, run["device"]))
    write(ROOT / "docs/entries.svg", entries_svg(run["entries"], run["device"]))
    for page in ("README.md", "docs/benchmarks.md"):
        fill_in(ROOT / page, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run",
        type=Path,
        help="the --json of run.py --scales=1,0.01,10 --entries, or of run_production.py with or"
        " without --gradients",
    )
    path = parser.parse_args().run
    try:
        run = json.loads(path.read_text())
        if run["failed"]:
            sys.exit(f"{path}: these workloads failed: {', '.join(run['failed'])}")
        if "gradients" in run:
            publish_gradients(run)
        else:
            (publish_gallery if "cases" in run else publish_library)(run)
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"{path} is no full run with peers: {error!r}")


if __name__ == "__main__":
    main()
