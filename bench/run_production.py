"""Checks each operator of bench/production/ against PyTorch, then times it and its peers.

    python bench/run_production.py [PREFIX ...] --json FILE

Needs PyTorch, a CUDA GPU and a build of Heddle. Times are in microseconds, by workloads.median_us.
"""

from __future__ import annotations

import argparse
import csv
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accuracy import WrongResultError
from bundles import compile_production, heddle
from kernel_times import kernel_times
from production.cases import CASES, Case
from production.check import checked_results
from results import report, save, start_results
from workloads import median_us, nbytes

ODD_COUNT = 3  # each case is also checked at this size


def targets() -> dict[str, float]:
    with (Path(__file__).parent / "production/targets.csv").open() as table:
        rows = csv.DictReader(table)
        return {r["case"]: float(r["most_times_floor"]) for r in rows if r["most_times_floor"]}


def operator_of(name: str) -> str:
    return name.partition("@")[0]


def peer_times(name: str, case: Case) -> dict[str, float]:
    torch.compiler.reset()
    compiled = torch.compile(case.compiled_peer or case.peer, dynamic=False)
    peers: dict[str, Callable[..., Any]] = {"eager": case.peer, "compiled": compiled}
    times = {}
    for kind, peer in peers.items():
        try:
            times[kind] = median_us(partial(peer, *case.args))
        except (RuntimeError, AttributeError) as error:  # some are private to a release of PyTorch
            print(f"{name} has no {kind} peer: {error}", flush=True)
    return times


def run_case(
    name: str, module: heddle.Module, bandwidth: float, args: argparse.Namespace
) -> dict[str, Any]:
    make, count = CASES[name]
    torch.manual_seed(0)
    checked_results(module, make(ODD_COUNT))
    torch.manual_seed(0)
    case = make(count)
    results = checked_results(module, case)
    outputs = {p.name: results[p.name] for p in module.parameters if p.role == "output"}
    least = case.least_bytes or nbytes(*filter(torch.is_tensor, case.args), *outputs.values())
    call = partial(module, *case.args, **outputs)
    row = {
        "floor": least / bandwidth,
        "heddle": median_us(call),
        "workspace": module.workspace_size(*case.args),
        "kernels": kernel_times(call) if args.kernels else [],
    }
    if name in targets():
        row["target"] = targets()[name]
    return row if args.no_peers else row | peer_times(name, case)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prefixes", nargs="*", help="run only the cases that start so; a last . ends the name"
    )
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--no-peers", action="store_true", help="time Heddle alone")
    parser.add_argument("--kernels", action="store_true", help="show the time of each kernel")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    names = [name for name in CASES if f"{name}.".startswith(tuple(args.prefixes) or "")]
    if not names:
        sys.exit(f"no case starts so; the cases are {', '.join(CASES)}")
    results = start_results("bench/run_production.py")
    rows = results["cases"] = {}
    torch.backends.cudnn.allow_tf32 = False  # the references are convolutions in fp32
    with ThreadPoolExecutor() as pool:
        modules = {op: pool.submit(compile_production, op) for op in set(map(operator_of, names))}
    for name in names:
        try:
            module = modules[operator_of(name)].result()
            rows[name] = run_case(name, module, results["bytes_per_microsecond"], args)
            report(name, rows[name], args.kernels)
        except (WrongResultError, heddle.Error, torch.OutOfMemoryError) as error:
            print(f"{name} FAILED: {error}", flush=True)
            results["failed"].append(name)
        if args.json:
            save(results, args.json)
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
