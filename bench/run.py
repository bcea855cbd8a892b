"""Checks Heddle's result on each workload, then times it and its peers on the same tensors.

    python bench/run.py [PREFIX ...] --json FILE

Needs PyTorch, a CUDA GPU and a build of Heddle. Times are in microseconds, by workloads.median_us.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accuracy import WrongResultError, check_repeats, checked_error
from bundles import Bundles, Command, compile_command, heddle
from implementations import IMPLEMENTATIONS, Implementation
from jobs import Job, jobs_of
from kernel_times import kernel_times
from pages import Row
from peer_names import PEER_NOTES, PEERS
from peer_pool import PeerPool
from results import report, save, start_results, wait_for_quiet
from targets import aims, verdicts
from workloads import Case, median_us, nbytes


def checked_arguments(
    case: Case, how: Implementation, module: heddle.Module, repeats: bool = False
) -> tuple[dict[str, Any], float]:
    """The arguments of a call, outputs included, and the error of its result."""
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
    error = checked_error(case, how, result)
    if repeats and case.accumulates and how.mode == "deterministic":
        check_repeats(lambda: [run()[how.result]])
    return inputs | tensors, error


def measure(
    case: Case, how: Implementation, module: heddle.Module, args: argparse.Namespace | None = None
) -> dict[str, Any]:
    """With `args`, this is the row's own module, and gets the checks that take longer."""
    arguments, error = checked_arguments(case, how, module, repeats=args is not None)
    call = partial(module, **arguments)
    return {
        "error": error,
        "workspace": module.workspace_size(**how.inputs(case), **how.scalars),
        "heddle": median_us(call),
        "kernels": kernel_times(call) if args and args.kernels else [],
    }


def commands_of(case: Case, how: Implementation, args: argparse.Namespace) -> dict[str, Command]:
    """The bundles of a row: "heddle", "heddle_symbolic", and one for each setting of the knobs."""
    command = partial(compile_command, how, how.inputs(case))
    commands = {"heddle": command(False, {})}
    if not args.no_symbolic:
        commands["heddle_symbolic"] = command(True, {})
    choices = [[(key, v) for v in values.split(",")] for key, values in args.sweep]
    for knobs in filter(None, itertools.product(*choices)):
        commands[" ".join(map("=".join, knobs))] = command(args.sweep_symbolic, dict(knobs))
    return commands


def storing_command(case: Case, earlier: Implementation) -> Command:
    return compile_command(earlier, earlier.inputs(case), False, {})


def stored_tensors(
    case: Case, earlier: Implementation, bundles: Bundles
) -> dict[str, torch.Tensor]:
    module = bundles.load(storing_command(case, earlier))
    outputs = module(**earlier.inputs(case))
    module.check()
    return dict(
        zip((p.name for p in module.parameters if p.role == "output"), outputs, strict=True)
    )


def start_compiling(job: Job, bundles: Bundles, args: argparse.Namespace) -> int:
    """Returns about how much of the GPU's memory the job's peers take while they compile."""
    case, how = job.make()
    for command in commands_of(case, how, args).values():
        bundles.start(command)
    if how.stored_by:
        bundles.start(storing_command(case, how.stored_by))
    return 2 * nbytes(*case.args) + case.least_bytes


def run_heddle(job: Job, bundles: Bundles, bandwidth: float, args: argparse.Namespace) -> Row:
    case, how = job.make()
    commands = commands_of(case, how, args)
    if how.stored_by:
        stored = stored_tensors(case, how.stored_by, bundles)
        how = replace(how, more_tensors=lambda _: stored)
    own = bundles.load(commands.pop("heddle"))
    row = {"floor": case.least_bytes / bandwidth, **measure(case, how, own, args)}
    times = {key: measure(case, how, bundles.load(c))["heddle"] for key, c in commands.items()}
    if "heddle_symbolic" in times:
        row["heddle_symbolic"] = times.pop("heddle_symbolic")
    return row | ({"sweep": times} if times else {})


def earlier_peers(path: Path, jobs: list[Job], results: dict[str, Any]) -> dict[Job, Row]:
    """The peers' fields of those jobs that an earlier run has, which `results` then names."""
    try:
        run = json.loads(path.read_text())
        machines = [f"{r['device']} with PyTorch {r['pytorch']}" for r in (run, results)]
        results["peers_from"] = run.get("peers_from", run["command"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not the --json of a run: {error!r}")
    if machines[0] != machines[1]:
        sys.exit(f"{path} is from an {machines[0]}, but this is an {machines[1]}")
    found = {}
    for job in jobs:
        part, group, key = job.place
        row = run.get(part, {}).get(group, {}).get(key, {})
        if "peer_errors" in row:
            found[job] = {field: row[field] for field in (*PEERS, *PEER_NOTES) if field in row}
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prefixes", nargs="*", help="run only the workloads that start so; a last . ends the name"
    )
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument(
        "--scales",
        type=lambda text: [float(scale) for scale in text.split(",") if scale],
        default=[1],
        metavar="1,0.01",
        help="the sizes to run at; any but 1 takes only the rows of targets.csv",
    )
    parser.add_argument(
        "--entries",
        action="store_true",
        help="also take index_add and scatter_add from 1,000 entries to 100 million",
    )
    parser.add_argument("--no-peers", action="store_true", help="time Heddle alone")
    parser.add_argument(
        "--peers-from",
        type=Path,
        metavar="FILE",
        help="take the peers' times from this earlier --json, where it has them",
    )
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


def summarize(jobs: list[Job], rows: dict[Job, Row]) -> None:
    met = {
        f"{job.label} ({aim})": is_met
        for job, row in rows.items()
        for aim, is_met in verdicts(row).items()
    }
    print(f"{len(rows)} of {len(jobs)} rows ran; {sum(met.values())} of {len(met)} targets are met")
    for aim in (aim for aim, is_met in met.items() if not is_met):
        print(f"    missed: {aim}")


def main() -> int:
    args, start = parse_arguments(), time.monotonic()
    jobs = jobs_of(args.prefixes, args.scales, args.entries)
    if not jobs:
        sys.exit(f"no workload starts so; Heddle runs {', '.join(IMPLEMENTATIONS)}")
    results = start_results("bench/run.py")
    results["scales"] = {f"{scale:g}": {} for scale in args.scales}
    known = earlier_peers(args.peers_from, jobs, results) if args.peers_from else {}
    with_peers = [job for job in jobs if job.has_peers and job not in known and not args.no_peers]
    rows: dict[Job, Row] = {}
    with closing(PeerPool(len(with_peers))) as peers:
        # Everything is compiled first, since busy cores would disturb the short times.
        bundles, bytes_of = Bundles(), dict.fromkeys(jobs, 0)
        for job in jobs:
            with suppress(torch.OutOfMemoryError):  # it is met again below, and reported
                bytes_of[job] = start_compiling(job, bundles, args)
        torch.cuda.empty_cache()
        peers.compile({job: bytes_of[job] for job in with_peers})
        bundles.wait()
        print(f"compiled in {time.monotonic() - start:.0f} s", flush=True)

        for job in jobs:
            part, group, key = job.place
            table = results.setdefault(part, {}).setdefault(group, {})
            try:
                wait_for_quiet(results)
                row = run_heddle(job, bundles, results["bytes_per_microsecond"], args)
            except (WrongResultError, heddle.Error, RuntimeError) as error:
                print(f"{job.label} FAILED: {error}", flush=True)
                results["failed"].append(job.label)
            else:
                row |= known.get(job, {}) | (
                    {} if job.entries else aims(job.name, job.scale, table)
                )
                if job in with_peers:
                    torch.cuda.empty_cache()
                    wait_for_quiet(results)
                    row |= peers.measure(job)
                rows[job] = table[key] = row
                report(job.label, row, args.kernels)
            if args.json:
                save(results, args.json)
    summarize(jobs, rows)
    print(f"done in {time.monotonic() - start:.0f} s")
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
