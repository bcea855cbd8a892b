"""Times an operator's first call in a new process on two cores: cold, and from the disk cache.

    python bench/first_call.py [--device cpu] [NAME ...]

Importing and starting the GPU are not counted.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from bundles import heddle as hd

CORES, RUNS = 2, 3


@hd.operator
def add_rms_norm(x: Any, residual: Any, w: Any) -> Any:
    h = x + residual
    f = h.to(hd.f32)
    return (f * hd.rsqrt((f * f).mean(-1, keepdim=True) + 1e-6) * w).to(x.dtype), h


@hd.operator
def softmax(x: Any) -> Any:
    return x.softmax(-1)


@hd.operator
def column_sum(x: Any) -> Any:
    return x.sum(0)


@hd.operator
def cumsum(x: Any) -> Any:
    return x.cumsum(-1)


@hd.operator
def index_add(x: Any, index: Any, source: Any) -> Any:
    return x.index_add(0, index, source)


def calls_on(device: str) -> dict[str, Callable[[], object]]:
    x = torch.randn(256, 1024, device=device, dtype=torch.bfloat16)
    source = torch.randn(16384, 64, device=device, dtype=torch.bfloat16)
    index = torch.randint(1000, (len(source),), device=device)
    large = torch.ones(1 << 20, 64, device=device, dtype=torch.bfloat16)
    large_index = torch.randint(100_000, (len(large),), device=device)
    return {
        "add_rms_norm": lambda: add_rms_norm(x, x, x[0]),
        "softmax": lambda: softmax(x),
        "column_sum": lambda: column_sum(x),
        "cumsum": lambda: cumsum(x),
        "index_add": lambda: index_add(source[:1000], index, source),
        "index_add_large": lambda: index_add(large[:100_000], large_index, large),
    }


def seconds_here(name: str, device: str) -> float:
    call = calls_on(device)[name]
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def cold_and_cached(name: str, device: str) -> list[float]:
    command = [sys.executable, __file__, "--here", f"--device={device}", name]
    with tempfile.TemporaryDirectory() as cache:
        caches = {"HEDDLE_CACHE": f"{cache}/heddle", "CUDA_CACHE_PATH": f"{cache}/driver"}
        return [float(subprocess.check_output(command, env=os.environ | caches)) for _ in range(2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="of the operators")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--here", action="store_true", help="time one call in this process")
    args = parser.parse_args()
    if args.here:
        print(seconds_here(args.names[0], args.device))
        return
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    print("| Operator | Cold, s | From the disk cache, ms |\n| --- | --: | --: |")
    for name in args.names or calls_on("meta"):
        runs = [cold_and_cached(name, args.device) for _ in range(RUNS)]
        cold, cached = map(statistics.median, zip(*runs, strict=True))
        print(f"| `{name}` | {cold:.2f} | {cached * 1e3:.0f} |", flush=True)


if __name__ == "__main__":
    main()
