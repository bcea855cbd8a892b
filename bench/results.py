"""Prints and saves what a run measures."""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import torch
from peer_names import PEERS
from targets import verdicts
from workloads import copy_bytes_per_us

QUIET_SHARE, MOST_PROBES = 0.98, 40


def start_results(script: str) -> dict[str, Any]:
    """What a run records of its machine, with the bandwidth that sets the floors."""
    if not torch.cuda.is_available():
        sys.exit("the benchmark needs a CUDA GPU, and PyTorch finds none")
    bandwidth, device = copy_bytes_per_us(), torch.cuda.get_device_name()
    print(f"{device}, PyTorch {torch.__version__}, copy {bandwidth / 1e6:.2f} TB/s")
    return {
        "command": shlex.join(["python", script, *sys.argv[1:]]),
        "device": device,
        "pytorch": torch.__version__,
        "cuda": torch.version.cuda,
        "bytes_per_microsecond": bandwidth,
        "failed": [],
    }


def wait_for_quiet(results: dict[str, Any]) -> None:
    """After much memory was freed, even a copy is a tenth slower for a fraction of a second."""
    for _ in range(MOST_PROBES):
        if copy_bytes_per_us() >= QUIET_SHARE * results["bytes_per_microsecond"]:
            return
    print("    a copy stays slower than at the start, so the next times may be too", flush=True)


def report(name: str, row: dict[str, Any], kernels: bool) -> None:
    said = "; ".join(f"{'within' if met else 'OVER'} {aim}" for aim, met in verdicts(row).items())
    error = f"  error {row['error']:.2f}" if "error" in row else ""
    others = ("heddle_symbolic", "batch_invariant", "backward", "by_hand", *PEERS)
    peers = "".join(f"  {k} {row[k]:.1f}" for k in others if k in row)
    print(
        f"{name:40} floor {row['floor']:6.1f}  heddle {row['heddle']:6.1f}"
        f" = {row['heddle'] / row['floor']:.3f}x{f' ({said})' if said else ''}{error}"
        f"  workspace {row['workspace']}{peers}",
        flush=True,
    )
    for peer, reason in row.get("peer_failures", {}).items():
        print(f"    the peer {peer} failed: {reason}", flush=True)
    if kernels:
        print("   ", ", ".join(f"{kernel[-14:]} {time:.1f}" for kernel, time in row["kernels"]))
    for knobs, time in sorted(row.get("sweep", {}).items(), key=lambda item: item[1])[:8]:
        print(f"    {time / row['floor']:.3f}x  {knobs}")


def save(results: dict[str, Any], path: Path) -> None:
    draft = path.with_name(path.name + ".tmp")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(path)
