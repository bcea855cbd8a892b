"""Writes a full run of the benchmark, or of the gallery, into the manual and the README."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from chart import chart_svg
from pages import ROOT, Row, Rows, beside_floor, fill_in, origin, table, target, time, write
from publish_gallery import publish_gallery

PEERS = {"eager": "Eager", "compiled": "Compiled", "deterministic": "Deterministic", "cub": "CUB"}
SIZES = {"1": "Full", "0.01": "1/100", "10": "10 times"}
HEADLINES = {
    "pad.replicate2d": "Replicate pad, [32, 64, 256, 256]",
    "fused.silu_pad3d": "SiLU and a 3-D pad, fused",
    "scatter.masked_flat": "`masked_scatter`, 2^27 elements",
    "accumulate.index_add_graph": "`index_add`, 2^21 rows of 128, rounded once and repeatable",
    "accumulate.embedding_bag": "`embedding_bag`, 65,536 bags of 32",
    "accumulate.rowwise_adagrad": "Row-wise Adagrad on those bags, fused",
    "fused.moe_combine": "A user's mixture-of-experts combine",
    "user.softmax": "A user's softmax, [32768, 4096]",
}


def results(rows: Rows) -> str:
    def line(name: str, row: Row) -> list[str]:
        others = (time(row, key) for key in ("heddle_symbolic", *PEERS))
        facts = f"{row['error']:.2f}", f"{row['workspace'] / 1e6:.1f}"
        return [f"`{name}`", *beside_floor(row), target(row), *others, *facts]

    head = ["Workload", "Floor", "Heddle", "Ratio", "Target", "Symbolic", *PEERS.values()]
    return table([*head, "Error", "Workspace, MB"], (line(*item) for item in rows.items()))


def other_sizes(small: Rows, large: Rows) -> str:
    def cells(row: Row) -> list[str]:
        return [*beside_floor(row), time(row, "eager")]

    rest = ["Heddle", "Ratio", "Eager"]
    head = ["Workload", "Floor at 1/100", *rest, "Floor at 10 times", *rest]
    return table(head, ([f"`{n}`", *cells(small[n]), *cells(large[n])] for n in small))


def faster_peers(scales: dict[str, Rows]) -> str:
    lines = []
    for scale, rows in scales.items():
        for name, row in rows.items():
            peers = rows[name.partition(":")[0]]
            best = min((key for key in PEERS if key in peers), key=peers.__getitem__)
            if peers[best] < row["heddle"]:
                lead = f"{row['heddle'] / peers[best]:.2f}"
                lines.append([f"`{name}`", SIZES[scale], PEERS[best], lead])
    return table(["Workload", "Size", "Fastest peer", "Heddle's time over the peer's"], lines)


def headlines(rows: Rows) -> str:
    def line(label: str, row: Row) -> list[str]:
        ours = f"**{time(row, 'heddle')}**"
        return [label, time(row, "floor"), ours, time(row, "eager"), time(row, "compiled")]

    head = ["Operator", "Floor", "Heddle", "PyTorch", "`torch.compile`"]
    return table(head, (line(label, rows[name]) for name, label in HEADLINES.items()))


def publish_library(run: dict[str, Any]) -> None:
    full, small, large = (run["scales"][scale] for scale in SIZES)
    chart = "![Each workload's time and its peers', as multiples of the floor](benchmarks.svg)"
    parts = {
        "origin": f"{origin(run, full)}\n\n{chart}",
        "results": results(full),
        "other sizes": other_sizes(small, large),
        "faster peers": faster_peers(run["scales"]),
        "headlines": f"Microseconds in bf16 on an {run['device']}.\n\n{headlines(full)}",
    }
    aimed = {name: row for name, row in full.items() if "target" in row}
    write(ROOT / "docs/benchmarks.svg", chart_svg(aimed, run["device"]))
    for page in ("README.md", "docs/benchmarks.md"):
        fill_in(ROOT / page, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", type=Path, help="the --json of run.py --scales=1,0.01,10, or of run_production.py"
    )
    path = parser.parse_args().run
    try:
        run = json.loads(path.read_text())
        if run["failed"]:
            sys.exit(f"{path}: these workloads failed: {', '.join(run['failed'])}")
        (publish_gallery if "cases" in run else publish_library)(run)
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"{path} is no full run with peers: {error!r}")


if __name__ == "__main__":
    main()
