"""Draws times as multiples of their floors."""

from __future__ import annotations

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from pages import Rows
from peer_names import fastest_like_heddle, fastest_peer

# The key in a row, the label, the colour and the marker.
SERIES = (
    ("eager", "PyTorch", "#d1603d", "s"),
    ("compiled", "torch.compile", "#e0a030", "D"),
    ("deterministic", "PyTorch, deterministic", "#8a5fb0", "^"),
    ("cub", "CUB", "#4c9a5f", "P"),
    ("triton", "Triton", "#2a9d9f", "v"),
    ("heddle", "Heddle", "#1c5fb8", "o"),
)
# Each of these series shows the fastest of several spellings.
SPELLINGS = {
    "eager": ("eager", "scatter_add"),
    "compiled": ("compiled", "max_autotune"),
    "deterministic": ("deterministic", "scatter_add_deterministic"),
    "triton": ("triton", "triton_fp32_atomic", "triton_bf16_atomic"),
}
AIM_FOR_ANY_WIDTH = 1.3


def chart_svg(rows: dict[str, dict[str, Any]], title: str) -> str:
    figure = Figure(figsize=(9.5, 1.5 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    places = list(enumerate(rows.values()))
    for key, label, colour, marker in SERIES:
        dots = [
            (min(times) / row["floor"], y)
            for y, row in places
            if (times := [row[each] for each in SPELLINGS.get(key, [key]) if each in row])
        ]
        axes.plot(*zip(*dots, strict=True), marker, color=colour, label=label, markersize=5.5)
    targets = [(row["target"], y) for y, row in places]
    axes.plot(*zip(*targets, strict=True), "|", color="black", label="Target", markersize=12)
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(rows)), rows)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Time, as a multiple of the floor", title=title)
    axes.grid(color="#e2e6ee")
    axes.legend(loc="upper right")
    return as_svg(figure)


def widths_svg(operators: dict[str, dict[int, dict[str, Any]]], title: str) -> str:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(operators), sharey=True, squeeze=False)[0]
    for axes, (name, rows) in zip(panels, operators.items(), strict=True):
        for key, label, colour, marker in SERIES:
            dots = [(width, row[key] / row["floor"]) for width, row in rows.items() if key in row]
            if dots:
                axes.plot(*zip(*dots, strict=True), marker=marker, color=colour, label=label, ms=4)
        axes.axhline(AIM_FOR_ANY_WIDTH, color="black", linewidth=0.8, label="Target")
        axes.set_xscale("log", base=2)
        axes.set_yscale("log")
        axes.set_yticks([1, 1.3, 2, 3, 5, 10, 20], ["1", "1.3", "2", "3", "5", "10", "20"])
        axes.minorticks_off()
        axes.set(title=name, xlabel="Width")
        axes.grid(color="#e2e6ee")
    panels[0].set_ylabel("Time, as a multiple of the floor")
    panels[0].legend(loc="upper right")
    return as_svg(figure)


def entries_svg(sweeps: dict[str, Rows], title: str) -> str:
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(sweeps), sharey=True, squeeze=False)[0]
    lines = (
        (fastest_peer, "The fastest peer", "#d1603d", "s-"),
        (fastest_like_heddle, "The fastest exact peer", "#8a5fb0", "^-"),
        (lambda _: "heddle_symbolic", "Heddle, symbolic sizes", "#7fa8dd", ".--"),
        (lambda _: "heddle", "Heddle", "#1c5fb8", "o-"),
    )
    for axes, (name, rows) in zip(panels, sweeps.items(), strict=True):
        for pick, label, colour, style in lines:
            dots = [(int(n), row[key]) for n, row in rows.items() if (key := pick(row)) in row]
            if dots:
                axes.loglog(*zip(*dots, strict=True), style, color=colour, label=label, ms=4)
        axes.set(title=name, xlabel="Entries")
        axes.grid(color="#e2e6ee")
    panels[0].set_ylabel("Microseconds")
    panels[0].legend(loc="upper left")
    return as_svg(figure)


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    # Text stays text, and the same run gives the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "heddle"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
