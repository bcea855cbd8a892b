"""Checks each operator of bench/production/ against PyTorch, then times it and its peers.

    python bench/run_production.py [PREFIX ...] [--gradients] --json FILE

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
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from accuracy import WrongResultError
from bundles import compile_production, heddle
from gradients import autograd, cases, training
from gradients.publish import summary
from kernel_times import kernel_times
from pages import Row
from production.cases import CASES, SWEPT, Case
from production.check import checked_results
from results import report, save, start_results, wait_for_quiet
from workloads import median_us, nbytes

ODD_COUNT = 3  # each case is also checked at this size
PEER_COMPILERS = 10  # processes, each with a case of a few GB on the GPU

Modules = dict[str, heddle.Module]
Peer = Callable[..., Any]
Call = Callable[[], object]


def targets() -> dict[str, float]:
    with (Path(__file__).parent / "production/targets.csv").open() as table:
        rows = csv.DictReader(table)
        return {r["case"]: float(r["most_times_floor"]) for r in rows if r["most_times_floor"]}


def modules_of(name: str) -> dict[str, str]:
    operator = name.partition("@")[0]
    invariant = {"batch_invariant": f"{operator}_invariant"} if operator in SWEPT else {}
    return {"heddle": operator, **invariant}


def measure(name: str, modules: Modules) -> tuple[Row, Case, Call]:
    make, count = CASES[name]
    row: Row = {"target": targets()[name]} if name in targets() else {}
    for key, module in reversed(modules.items()):
        torch.manual_seed(0)
        checked_results(module, make(ODD_COUNT))
        case = make(count)
        results = checked_results(module, case)
        outputs = {p.name: results[p.name] for p in module.parameters if p.role == "output"}
        call = partial(module, *case.args, **outputs)
        row[key] = median_us(call)
    least = case.least_bytes or nbytes(*filter(torch.is_tensor, case.args), *outputs.values())
    return row | {"least_bytes": least, "workspace": module.workspace_size(*case.args)}, case, call


def call_of(peer: Peer, case: Case) -> Call:
    return partial(peer, *case.args)


@dataclass(frozen=True)
class Suite:
    key: str  # of its rows in the results
    cases: dict[str, tuple[Callable[[int], Case], int]]
    modules_of: Callable[[str], dict[str, str]]  # the operators that a case runs, each under a key
    measure: Callable[[str, Modules], tuple[Row, Case, Call]]  # checks and times those
    call_of: Callable[[Peer, Case], Call]  # what is timed of a peer
    saved_bytes: Callable[[Peer, Case], int] | None = None


FORWARD = Suite("cases", CASES, modules_of, measure, call_of)
GRADIENTS = Suite(
    "gradients",
    cases.CASES,
    training.modules_of,
    training.measure,
    autograd.step_of,
    autograd.saved_bytes,
)


def compiled_peer(case: Case) -> Peer:
    torch.compiler.reset()
    return torch.compile(case.compiled_peer or case.peer, dynamic=False)


def fill_compile_cache(is_gradient: bool, name: str) -> None:
    suite = GRADIENTS if is_gradient else FORWARD
    make, count = suite.cases[name]
    torch.manual_seed(0)  # some shapes are drawn
    case = make(count)
    with suppress(Exception):  # peer_times reports it
        suite.call_of(compiled_peer(case), case)()
    del case
    torch.cuda.empty_cache()


def peer_times(suite: Suite, name: str, case: Case) -> Row:
    row: Row = {}
    for kind, peer in {"eager": case.peer, "compiled": compiled_peer(case)}.items():
        try:
            row[kind] = median_us(suite.call_of(peer, case))
            if suite.saved_bytes:
                row[f"{kind}_saved"] = suite.saved_bytes(peer, case)
        except Exception as error:  # some are private to a release of PyTorch, and fail in any way
            print(f"{name} has no {kind} peer: {error}", flush=True)
    return row


def run_case(
    suite: Suite, name: str, modules: Modules, bandwidth: float, args: argparse.Namespace
) -> Row:
    row, case, call = suite.measure(name, modules)
    row["floor"] = row.pop("least_bytes") / bandwidth
    row["kernels"] = kernel_times(call) if args.kernels else []
    return row if args.no_peers else row | peer_times(suite, name, case)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prefixes", nargs="*", help="run only the cases that start so; a last . ends the name"
    )
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--gradients", action="store_true", help="take both passes of training")
    parser.add_argument("--no-peers", action="store_true", help="time Heddle alone")
    parser.add_argument("--kernels", action="store_true", help="show the time of each kernel")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    suite = GRADIENTS if args.gradients else FORWARD
    names = [name for name in suite.cases if f"{name}.".startswith(tuple(args.prefixes) or "")]
    if not names:
        sys.exit(f"no case starts so; the cases are {', '.join(suite.cases)}")
    results = start_results("bench/run_production.py")
    rows = results[suite.key] = {}
    torch.backends.cudnn.allow_tf32 = False  # the references are convolutions in fp32
    operators = {operator for name in names for operator in suite.modules_of(name).values()}
    with ThreadPoolExecutor() as pool:
        built = {operator: pool.submit(compile_production, operator) for operator in operators}
        if not args.no_peers:
            os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # else each starts a pool of its own
            with ProcessPoolExecutor(PEER_COMPILERS, get_context("spawn")) as compilers:
                list(compilers.map(partial(fill_compile_cache, args.gradients), names))
    wait_for_quiet(results)
    for name in names:
        try:
            modules = {key: built[op].result() for key, op in suite.modules_of(name).items()}
            rows[name] = run_case(suite, name, modules, results["bytes_per_microsecond"], args)
            report(name, rows[name], args.kernels)
        except (WrongResultError, heddle.Error, RuntimeError) as error:
            print(f"{name} FAILED: {error}", flush=True)
            results["failed"].append(name)
        if args.json:
            save(results, args.json)
    if args.gradients:
        print(summary(rows))
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
