"""What each row of the benchmark aims at, and whether it got there."""

from __future__ import annotations

import csv
from pathlib import Path

from pages import Row, Rows

with Path(__file__).with_name("targets.csv").open() as _table:
    TARGETS = {line["workload"]: line for line in csv.DictReader(_table)}

# For the workloads of more_workloads.py, which run at full size only.
MOST_TIMES_FLOOR = {
    **dict.fromkeys(("pad.reflect2d_backward", "pad.circular2d_backward"), 1.25),
    **dict.fromkeys(("user.rms_norm", "user.softmax", "user.transpose"), 1.2),
    **dict.fromkeys(("large.silu_pad3d", "large.silu_pad3d_ndhwc"), 1.25 * 1.15),
}
MOST_US = {"stored.index_add_graph": 175, "stored.message_passing": 190}
MOST_SYMBOLIC = 1.08  # times the time with constant sizes
# Of a derived backward pass, and of both passes beside the faster peer.
MOST_TIMES_BY_HAND, MOST_TIMES_PEER, LEAST_MEAN_SPEEDUP = 1.10, 1.1, 1.4
EVEN_BINS, MOST_TIMES_EVEN_BINS = "accumulate.scatter_add_bins", 2


def aims(name: str, scale: float, earlier: Rows) -> Row:
    """The fields of a row that hold its targets. `earlier` has the rows before it at that scale."""
    line = TARGETS.get(name, {})
    at_a_hundredth = line.get("most_us_at_a_hundredth")
    if scale != 1:
        return {"most_us": float(at_a_hundredth)} if scale == 0.01 and at_a_hundredth else {}
    if line:
        symbolic = {} if ":" in name else {"most_symbolic": MOST_SYMBOLIC}
        return {"target": float(line["most_times_floor"]), **symbolic}
    if name.startswith("skew.scatter_add_bins") and EVEN_BINS in earlier:
        return {"most_us": MOST_TIMES_EVEN_BINS * earlier[EVEN_BINS]["heddle"]}
    if name in MOST_US:
        return {"most_us": MOST_US[name]}
    return {"target": MOST_TIMES_FLOOR[name]} if name in MOST_TIMES_FLOOR else {}


def verdicts(row: Row) -> dict[str, bool]:
    """Each of the row's targets in words, and whether it is met."""
    met = {}
    if "target" in row:
        met[f"{row['target']:.2f}"] = row["heddle"] <= row["target"] * row["floor"]
    if "most_us" in row:
        met[f"{row['most_us']:.4g} us"] = row["heddle"] <= row["most_us"]
    if "most_symbolic" in row and "heddle_symbolic" in row:
        ratio, most = row["heddle_symbolic"] / row["heddle"], row["most_symbolic"]
        met[f"{most} symbolic, at {ratio:.3f}"] = ratio <= most
    if "by_hand" in row:
        ratio = row["backward"] / row["by_hand"]
        met[f"{MOST_TIMES_BY_HAND:.2f} by hand, at {ratio:.3f}"] = ratio <= MOST_TIMES_BY_HAND
    return met
