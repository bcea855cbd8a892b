"""Checks the workloads on the `cpu` target, and times them in turns with eager PyTorch.

    cmake --build build --target heddle_cpu_calls
    cd bench && python -m cpu [PREFIX ...] [--gallery] [--threads N]

Needs PyTorch, but no GPU. It prints a table in Markdown.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from accuracy import checked_error
from bundles import CORES, placeholder_text
from implementations import IMPLEMENTATIONS
from production.cases import CASES
from production.check import check_result, expected_of
from scales import scaled_case
from workloads import WORKLOADS

from cpu.calls import CpuModule

LEAST_RUNS, LEAST_SECONDS = 5, 0.5
# The gallery's cases that differ from another only in their size are left out, but for these.
SIZED_CASES = "any_softmax@333", "any_softmax@32000", "any_rms_norm@128"


@dataclass
class Contest:
    module: CpuModule
    peer: Callable[[], object]
    first_call: float  # seconds, with the build


def first_call(
    make: Callable[[], CpuModule], give: Callable[[CpuModule], None]
) -> tuple[CpuModule, float]:
    """The time of a build and a first call, less that of copying the arguments."""
    start = time.process_time()
    module = make()
    built = time.process_time()
    give(module)
    given = time.process_time()
    module()
    return module, built - start + time.process_time() - given


def of_library(name: str, scale: float, symbolic: bool) -> Contest:
    case, how = scaled_case(name, scale), IMPLEMENTATIONS[name]
    tensors, options = how.inputs(case), dict(how.options)
    if "tokens" in options:
        options["tokens"] = str(int(tensors["token"].max()) + 1)
    placeholders = " ".join(placeholder_text(*each, symbolic) for each in tensors.items())
    settings = " ".join(f"{key}={value}" for key, value in options.items())
    module, seconds = first_call(
        lambda: CpuModule(how.operator, placeholders, settings),
        lambda module: module.give(tensors | how.scalars),
    )
    results = module.results()
    result = results[how.result]
    checked_error(case, how, result[: int(results["count"])] if "count" in results else result)
    return Contest(module, lambda: case.peer(*case.args), seconds)


def of_gallery(name: str, scale: float) -> Contest:
    make, size = CASES[name]
    case = make(max(round(size * scale), 1))

    def give(module: CpuModule) -> None:
        names = [each.name for each in module.parameters if each.role != "output"]
        module.give(dict(zip(names, case.args, strict=True)))

    module, seconds = first_call(lambda: CpuModule(name.split("@")[0]), give)
    for (output, got), want in zip(module.results().items(), expected_of(case), strict=True):
        check_result(output, got, want, case.may_differ)
    peer = case.peer
    try:
        peer(*case.args)
    except RuntimeError:  # some of its fused operators take these types on CUDA alone
        peer = case.compiled_peer or peer
    return Contest(module, lambda: peer(*case.args), seconds)


def least_times(*calls: Callable[[], object]) -> list[float]:
    """In milliseconds. The least of several runs is the one that other programs disturbed least."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < LEAST_RUNS or sum(map(sum, times)) < LEAST_SECONDS:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [min(own) * 1e3 for own in times]


def keep_freed_memory() -> None:
    """Heddle writes to the same outputs each time, so PyTorch must not pay for new pages either."""
    trim_threshold, most_mappings = -1, -4  # glibc's M_TRIM_THRESHOLD and M_MMAP_MAX
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(most_mappings, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefixes", nargs="*", default=[""], help="of the workloads' names")
    parser.add_argument("--gallery", action="store_true", help="take the gallery's operators")
    parser.add_argument("--threads", type=int, default=CORES, help="for each side")
    parser.add_argument("--scale", type=float, default=0.1, help="of the GPU's sizes")
    parser.add_argument("--constant-sizes", action="store_true", help="build for these sizes only")
    args = parser.parse_args()
    os.environ["HL_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    keep_freed_memory()

    cases = [name for name in CASES if "@" not in name or "@qkv" in name or name in SIZED_CASES]
    names = [n for n in (cases if args.gallery else WORKLOADS) if n.startswith((*args.prefixes,))]
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    print(f"{processor}, PyTorch {torch.__version__}, threads: {args.threads}\n")
    print("| Workload | Heddle, ms | PyTorch, ms | Speedup | First call, s |")
    print("| --- | --: | --: | --: | --: |")
    speedups = []
    for name in names:
        torch.manual_seed(0)
        if args.gallery:
            contest = of_gallery(name, args.scale)
        else:
            contest = of_library(name, args.scale, not args.constant_sizes)
        ours, theirs = least_times(contest.module, contest.peer)
        speedups.append(theirs / ours)
        cells = (f"{value:.2f}" for value in (ours, theirs, speedups[-1], contest.first_call))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(speedups):.2f} | |")


if __name__ == "__main__":
    main()
