"""Checks each operator of bench/production/ against PyTorch, then times it and its peers.

    python bench/run_production.py [PREFIX ...] --json FILE

Needs PyTorch, a CUDA GPU and a build of Heddle. Times are in microseconds, by workloads.median_us.
"""

from __future__ import annotations

import argparse
import csv
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from accuracy import WrongResultError
from bundles import compile_production, heddle
from kernel_times import kernel_times
from production.cases import CASES, SWEPT, Case
from production.check import checked_results
from results import report, save, start_results
from workloads import median_us, nbytes

ODD_COUNT = 3  # each case is also checked at this size
PEER_COMPILERS = 10  # processes, each with a case of a few GB on the GPU


def targets() -> dict[str, float]:
    with (Path(__file__).parent / "production/targets.csv").open() as table:
        rows = csv.DictReader(table)
        return {r["case"]: float(r["most_times_floor"]) for r in rows if r["most_times_floor"]}


def compiled_peer(case: Case) -> Callable[..., Any]:
    torch.compiler.reset()
    return torch.compile(case.compiled_peer or case.peer, dynamic=False)


def fill_compile_cache(name: str) -> None:
    make, count = CASES[name]
    case = make(count)
    with suppress(RuntimeError, AttributeError):  # peer_times reports it
        compiled_peer(case)(*case.args)
    del case
    torch.cuda.empty_cache()


def peer_times(name: str, case: Case) -> dict[str, float]:
    times = {}
    for kind, peer in {"eager": case.peer, "compiled": compiled_peer(case)}.items():
        try:
            times[kind] = median_us(partial(peer, *case.args))
        except (RuntimeError, AttributeError) as error:  # some are private to a release of PyTorch
            print(f"{name} has no {kind} peer: {error}", flush=True)
    return times


def modules_of(name: str) -> dict[str, str]:
    """The operators that a case runs, by the keys of their times."""
    operator = name.partition("@")[0]
    invariant = {"batch_invariant": f"{operator}_invariant"} if operator in SWEPT else {}
    return {"heddle": operator, **invariant}


def run_case(
    name: str, modules: dict[str, heddle.Module], bandwidth: float, args: argparse.Namespace
) -> dict[str, Any]:
    make, count = CASES[name]
    row: dict[str, Any] = {}
    for key, module in reversed(modules.items()):
        torch.manual_seed(0)
        checked_results(module, make(ODD_COUNT))
        case = make(count)
        results = checked_results(module, case)
        outputs = {p.name: results[p.name] for p in module.parameters if p.role == "output"}
        call = partial(module, *case.args, **outputs)
        row[key] = median_us(call)
    least = case.least_bytes or nbytes(*filter(torch.is_tensor, case.args), *outputs.values())
    row |= {
        "floor": least / bandwidth,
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
    operators = {operator for name in names for operator in modules_of(name).values()}
    with ThreadPoolExecutor() as pool:
        built = {operator: pool.submit(compile_production, operator) for operator in operators}
        if not args.no_peers:
            os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # else each starts a pool of its own
            with ProcessPoolExecutor(PEER_COMPILERS, get_context("spawn")) as compilers:
                list(compilers.map(fill_compile_cache, names))
    for name in names:
        try:
            modules = {key: built[op].result() for key, op in modules_of(name).items()}
            rows[name] = run_case(name, modules, results["bytes_per_microsecond"], args)
            report(name, rows[name], args.kernels)
        except (WrongResultError, heddle.Error, RuntimeError) as error:
            print(f"{name} FAILED: {error}", flush=True)
            results["failed"].append(name)
        if args.json:
            save(results, args.json)
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
