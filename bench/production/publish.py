"""The tables and the chart of a run of the gallery."""

from __future__ import annotations

from collections import defaultdict
from statistics import geometric_mean
from typing import Any

from chart import widths_svg
from headlines import headline_table, is_behind, overall
from pages import ROOT, Row, Rows, beside_floor, fill_in, origin, table, target, time, write

HEADLINES = {
    "add_rms_norm": "Residual and RMSNorm, [16384, 4096]",
    "cross_entropy_gradient": "Cross-entropy and its gradient, [2048, 128256]",
    "quantize_fp8": "Rows to fp8, [32768, 4096]",
    "causal_conv1d": "Causal convolution and SiLU, [16, 4096, 2048]",
    "linear_recurrence": "A linear recurrence, [8, 4096, 2048]",
    "edge_softmax": "Softmax over the unsorted edges of a graph",
}
PEERS = "eager", "compiled"
Widths = dict[str, dict[int, Row]]


def peers(row: Row) -> list[str]:
    return [time(row, key) for key in PEERS]


def full_size(rows: Rows) -> str:
    head = ["Case", "Floor", "Heddle", "Ratio", "Target", "Eager", "Compiled"]
    return table(
        head, ([f"`{n}`", *beside_floor(r), target(r), *peers(r)] for n, r in rows.items())
    )


def beside_peers(rows: Rows) -> str:
    lines = ([f"`{name}`", f"**{time(row, 'heddle')}**", *peers(row)] for name, row in rows.items())
    return table(["Case", "Heddle", "Eager", "Compiled"], lines)


def batch_invariant(widths: Widths, batches: Rows) -> str:
    def costs(rows: list[Row]) -> str:
        ratios = [row["batch_invariant"] / row["heddle"] for row in rows]
        return f"{geometric_mean(ratios):.2f}, at most {max(ratios):.2f}"

    def line(name: str) -> list[str]:
        even = [row for width, row in widths[name].items() if width % 2 == 0]
        odd = [row for width, row in widths[name].items() if width % 2 == 1]
        few = [row for case, row in batches.items() if case.startswith(f"{name}@")]
        return [f"`{name}`", costs(even), costs(odd), costs(few)]

    return table(["Operator", "Even widths", "Odd widths", "Few rows"], map(line, widths))


def headlines(rows: Rows, device: str) -> str:
    some = headline_table(f"Operators of real models, on an {device}", HEADLINES, rows)
    return f"{some}\n\n{overall(rows, 'docs/gallery.md#at-full-size')}"


def publish_gallery(run: dict[str, Any]) -> None:
    full: Rows = {}
    few: Rows = {}
    widths: Widths = defaultdict(dict)
    for name, row in run["cases"].items():
        operator, _, form = name.partition("@")
        if "batch_invariant" in row and form.isdigit():
            widths[operator][int(form)] = row
        else:
            (few if "batch_invariant" in row or form == "decode" else full)[name] = row
    parts = {
        "gallery origin": origin(run, full),
        "full size": full_size(full),
        "few rows": beside_peers(few),
        "batch invariant": batch_invariant(widths, few),
        "gallery faster peers": beside_peers(
            {n: r for n, r in (full | few).items() if is_behind(r)}
        ),
        "gallery headlines": headlines(full, run["device"]),
    }
    write(ROOT / "docs/widths.svg", widths_svg(widths, run["device"]))
    for page in ("README.md", "docs/gallery.md"):
        fill_in(ROOT / page, parts)
