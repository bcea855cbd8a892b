"""Checks Heddle's result on each workload, then times it and its peers on the same tensors.

    python bench/run.py [PREFIX ...] --json FILE

Needs PyTorch, a CUDA GPU and a build of Heddle. Times are in microseconds, by workloads.median_us.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accuracy import WrongResultError, check_repeats, error_over_one_rounding
from bundles import compile_bundle, heddle
from cub_peers import cub_time
from implementations import IMPLEMENTATIONS, Implementation
from kernel_times import kernel_times
from more_workloads import MORE_TARGETS, MORE_WORKLOADS
from results import report, save, start_results
from scales import scaled_case
from workloads import WORKLOADS, Case, median_us, peer_times


def targets() -> dict[str, float]:
    with Path(__file__).with_name("targets.csv").open() as table:
        rows = {row["workload"]: float(row["most_times_floor"]) for row in csv.DictReader(table)}
    return rows | MORE_TARGETS


def measure(
    case: Case, how: Implementation, module: heddle.Module, args: argparse.Namespace | None = None
) -> dict[str, Any]:
    """With `args`, this is the row's own module, and gets the checks that take longer."""
    inputs = how.inputs(case) | how.scalars
    written = [p for p in module.parameters if p.role in ("output", "in_place")]

    def run(**outputs: torch.Tensor) -> dict[str, torch.Tensor]:
        copies = {p.name: how.inputs(case)[p.name].clone() for p in written if p.role == "in_place"}
        results = module(**(inputs | copies | outputs))
        results = results if isinstance(results, tuple) else (results,)
        return dict(zip((p.name for p in written), results, strict=True))

    tensors = run()
    if "out" in tensors:  # poisoned, so that an element that is never written shows
        tensors = run(out=tensors["out"].fill_(torch.nan))
    module.check()
    result = tensors[how.result][: tensors["count"].item() if "count" in tensors else None]
    error = error_over_one_rounding(case, how, result)
    if args and case.accumulates and how.mode == "deterministic":
        check_repeats(lambda: run()[how.result])
    call = partial(module, **(inputs | tensors))
    return {
        "error": error,
        "workspace": module.workspace_size(**inputs),
        "heddle": median_us(call),
        "kernels": kernel_times(call) if args and args.kernels else [],
    }


def run_workload(
    name: str, scale: float, bandwidth: float, args: argparse.Namespace
) -> dict[str, Any]:
    torch.manual_seed(0)
    workload, how = name.partition(":")[0], IMPLEMENTATIONS[name]
    if scale == 1:
        case = (WORKLOADS | MORE_WORKLOADS)[workload]()
    else:
        case = scaled_case(workload, scale)
        if "tokens" in how.options:
            how = replace(how, options={"tokens": str(len(case.peer(*case.args)))})
    inputs = how.inputs(case)
    choices = [[(key, v) for v in values.split(",")] for key, values in args.sweep]
    swept = [dict(knobs) for knobs in itertools.product(*choices) if knobs]
    builds = [
        (False, {}),
        (not args.no_symbolic, {}),
        *((args.sweep_symbolic, knobs) for knobs in swept),
    ]
    with ThreadPoolExecutor() as pool:
        static, symbolic, *others = pool.map(lambda b: compile_bundle(how, inputs, *b), builds)

    row = {"floor": case.least_bytes / bandwidth, **measure(case, how, static, args)}
    if scale == 1 and name in targets():
        row["target"] = targets()[name]
    if not args.no_symbolic:
        row["heddle_symbolic"] = measure(case, how, symbolic)["heddle"]
    if swept:
        row["sweep"] = {
            " ".join(f"{k}={v}" for k, v in knobs.items()): measure(case, how, module)["heddle"]
            for knobs, module in zip(swept, others, strict=True)
        }
    if not args.no_peers and ":" not in name:  # last, since they may work in place
        row |= peer_times(case)
        if how.cub:
            row["cub"] = cub_time(how.cub, case)
    return row


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prefixes", nargs="*", help="run only the workloads that start so; a last . ends the name"
    )
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument(
        "--scales",
        type=lambda text: [float(scale) for scale in text.split(",")],
        default=[1],
        metavar="1,0.01",
        help="the sizes to run at; any but 1 takes only the rows of targets.csv",
    )
    parser.add_argument("--no-peers", action="store_true", help="time Heddle alone")
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        type=lambda text: text.partition("=")[::2],
        metavar="KNOB=A,B",
        help="also time every combination of these knob values",
    )
    parser.add_argument("--no-symbolic", action="store_true", help="use constant sizes throughout")
    parser.add_argument("--kernels", action="store_true", help="show the time of each kernel")
    parser.add_argument("--sweep-symbolic", action="store_true", help="sweep with symbolic sizes")
    return parser.parse_args()


def names_at(scale: float, prefixes: list[str]) -> list[str]:
    names = [name for name in IMPLEMENTATIONS if f"{name}.".startswith(tuple(prefixes) or "")]
    return [n for n in names if scale == 1 or (n in targets() and n not in MORE_TARGETS)]


def main() -> int:
    args = parse_arguments()
    work = [(scale, name) for scale in args.scales for name in names_at(scale, args.prefixes)]
    if not work:
        sys.exit(f"no workload starts so; Heddle runs {', '.join(IMPLEMENTATIONS)}")
    results = start_results("bench/run.py")
    results["scales"] = {f"{scale:g}": {} for scale in args.scales}
    bandwidth = results["bytes_per_microsecond"]
    for scale, name in work:
        label = name if scale == 1 else f"{name} x{scale:g}"
        try:
            row = results["scales"][f"{scale:g}"][name] = run_workload(name, scale, bandwidth, args)
            report(label, row, args.kernels)
        except (WrongResultError, heddle.Error, torch.OutOfMemoryError) as error:
            print(f"{label} FAILED: {error}", flush=True)
            results["failed"].append(label)
        if args.json:
            save(results, args.json)
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
