"""Writes one full run of the benchmark into the manual: its tables, its chart and the headlines.

Each part goes between the lines `<!-- NAME -->` and `<!-- end -->` of its page.
"""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from chart import chart_svg

ROOT = Path(__file__).resolve().parents[1]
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

Row = dict[str, Any]
Rows = dict[str, Row]


def table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *lines))


def time(row: Row, key: str) -> str:
    return f"{row[key]:.{1 if row[key] < 20 else 0}f}" if key in row else ""


def beside_floor(row: Row) -> list[str]:
    return [time(row, "floor"), time(row, "heddle"), f"**{row['heddle'] / row['floor']:.2f}**"]


def is_over(row: Row) -> bool:
    return "target" in row and row["heddle"] > row["target"] * row["floor"]


def results(rows: Rows) -> str:
    def line(name: str, row: Row) -> list[str]:
        target = (
            f"{row['target']:.2f}{', missed' if is_over(row) else ''}" if "target" in row else ""
        )
        others = (time(row, key) for key in ("heddle_symbolic", *PEERS))
        facts = f"{row['error']:.2f}", f"{row['workspace'] / 1e6:.1f}"
        return [f"`{name}`", *beside_floor(row), target, *others, *facts]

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


def origin(run: dict[str, Any]) -> str:
    aimed = [row for row in run["scales"]["1"].values() if "target" in row]
    return (
        f"One run of `{run['command']}`\n"
        f"on an {run['device']}, with CUDA {run['cuda']} and PyTorch {run['pytorch']}.\n"
        f"The copy moved {run['bytes_per_microsecond'] / 1e6:.2f} TB/s. "
        f"{sum(not is_over(row) for row in aimed)} of the {len(aimed)} workloads that have a target"
        " are within it.\n\n"
        "![Each workload's time and its peers', as multiples of the floor](benchmarks.svg)"
    )


def write(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".tmp")
    draft.write_text(text)
    draft.replace(path)


def fill_in(page: Path, parts: dict[str, str]) -> None:
    marked = re.compile(r"^<!-- ([\w ]+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)
    text = marked.sub(lambda m: f"<!-- {m[1]} -->\n{parts[m[1]]}\n\n<!-- end -->", page.read_text())
    write(page, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="from bench/run.py --scales=1,0.01,10 --json")
    path = parser.parse_args().run
    try:
        run = json.loads(path.read_text())
        if run["failed"]:
            sys.exit(f"{path}: these workloads failed: {', '.join(run['failed'])}")
        full, small, large = (run["scales"][scale] for scale in SIZES)
        parts = {
            "origin": origin(run),
            "results": results(full),
            "other sizes": other_sizes(small, large),
            "faster peers": faster_peers(run["scales"]),
            "headlines": f"Microseconds in bf16 on an {run['device']}.\n\n{headlines(full)}",
        }
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"{path} is no full run with peers at the scales {', '.join(SIZES)}: {error!r}")
    aimed = {name: row for name, row in full.items() if "target" in row}
    write(ROOT / "docs/benchmarks.svg", chart_svg(aimed, run["device"]))
    for page in ("README.md", "docs/benchmarks.md"):
        fill_in(ROOT / page, parts)


if __name__ == "__main__":
    main()
