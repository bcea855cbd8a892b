"""Times the library's workloads as this build and another compile them, in turns on one GPU.

    python bench/against.py OTHER/bin/heddle_bench [PREFIX ...]

Both get the same tensors. The `stored` rows are left out, since the first release has none.
"""

from __future__ import annotations

import argparse
import statistics
from functools import partial

from bundles import Bundles, Command, compile_command
from implementations import IMPLEMENTATIONS, Implementation
from jobs import jobs_of
from run import checked_arguments
from workloads import Case, median_us

ROUNDS = 5
MOST_SLOWDOWN = 1.02
SIZES = {"constant": False, "symbolic": True}


def commands_of(case: Case, how: Implementation, symbolic: bool, other: str) -> list[Command]:
    own = compile_command(how, how.inputs(case), symbolic, {})
    return [(other, *own[1:]), own]


def times_of(
    case: Case, how: Implementation, commands: list[Command], bundles: Bundles
) -> list[float]:
    modules = [bundles.load(command) for command in commands]
    for module in modules:
        arguments, _ = checked_arguments(case, how, module)
    rounds = [[median_us(partial(m, **arguments)) for m in modules] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", help="the heddle_bench of the other build")
    parser.add_argument("prefixes", nargs="*", help="run only the workloads that start so")
    args = parser.parse_args()
    jobs = jobs_of(args.prefixes, [1, 0.01], sweeps_entries=False)
    jobs = [job for job in jobs if not IMPLEMENTATIONS[job.name].stored_by]
    if not jobs:
        parser.error(f"no workload starts so; Heddle runs {', '.join(IMPLEMENTATIONS)}")

    bundles = Bundles()
    for job in jobs:
        case, how = job.make()
        for symbolic in SIZES.values():
            for command in commands_of(case, how, symbolic, args.other):
                bundles.start(command)
    bundles.wait()

    ratios = []
    print(f"{'microseconds':56}{'other':>9}{'this':>9}")
    for job in jobs:
        case, how = job.make()
        for sizes, symbolic in SIZES.items():
            other, own = times_of(case, how, commands_of(case, how, symbolic, args.other), bundles)
            ratios.append(own / other)
            verdict = "  slower" if own > other * MOST_SLOWDOWN else ""
            print(f"{job.label:47} {sizes}{other:9.2f}{own:9.2f}{verdict}", flush=True)
    slower = sum(ratio > MOST_SLOWDOWN for ratio in ratios)
    print(
        f"{1 / statistics.geometric_mean(ratios):.2f} times as fast in the geometric mean;"
        f" {slower} of {len(ratios)} times are over {MOST_SLOWDOWN - 1:.0%} slower"
    )


if __name__ == "__main__":
    main()
