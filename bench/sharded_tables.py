"""Times a training step over 64 tables on one GPU, beside one table with the same rows and lookups.

    python bench/sharded_tables.py [--json FILE] [--kernels]

A step is the forward and the backward pass, with the update. Steps follow each other, so the time
includes what the host adds. `--device cpu --shrink 512` tries it without a GPU.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from bundles import heddle as hd
from kernel_times import kernel_times

import heddle.torch as ht  # isort: skip

TABLES, WIDTH, LENGTH = 64, 128, 32
ROWS, SAMPLES = 131_072, 1024  # of each table, so that all are the library's embedding_bag workload
RATE, TARGET = 0.01, 1.25
BATCHES, STEPS_IN_ROUND, ROUNDS = 4, 20, 9


class Batch(NamedTuple):
    indices: torch.Tensor  # in each table
    fused_indices: torch.Tensor
    offsets: torch.Tensor
    grad: torch.Tensor  # a row for each sample
    fused_grad: torch.Tensor  # a row for each bag


Step = Callable[[Batch], torch.Tensor]


def make_batch(rows: int, samples: int, is_skewed: bool) -> Batch:
    drawn = torch.rand(TABLES, samples * LENGTH, dtype=torch.float64)
    # Row r comes up in proportion to 1 / r, and an odd factor spreads the popular rows.
    indices = (rows**drawn).long() * 40_503 % rows if is_skewed else (drawn * rows).long()
    fused = indices + torch.arange(TABLES)[:, None] * rows
    offsets = torch.arange(TABLES * samples + 1) * LENGTH
    grad = torch.randn(samples, TABLES, WIDTH, dtype=torch.bfloat16)
    fused_grad = grad.transpose(0, 1).reshape(-1, WIDTH)
    return Batch(indices.flatten(), fused.flatten(), offsets, grad.flatten(1), fused_grad)


def sharded(rows: int, plan: Any, calls_collectives: bool) -> tuple[Step, torch.Tensor]:
    """Its step, and a copy of its tables as one."""
    tables = {f"t{k}": (rows, WIDTH) for k in range(TABLES)}
    bags = ht.ShardedEmbeddingBags(tables, optimizer=ht.RowwiseAdagrad(RATE), plan=plan)
    bags._ranks.is_alone = not calls_collectives

    def step(batch: Batch) -> torch.Tensor:
        pooled = bags(batch.indices, batch.offsets)
        pooled.backward(batch.grad)
        return pooled

    return step, torch.cat([table.weight for table in bags.tables.values()])


def of_one_table(bag: Any, finish: Callable[[], None] = lambda: None) -> Step:
    def step(batch: Batch) -> torch.Tensor:
        pooled = bag(batch.fused_indices, batch.offsets)
        pooled.backward(batch.fused_grad.to(pooled.dtype))
        finish()
        return pooled

    return step


def fused(weight: torch.Tensor) -> Step:
    options: Any = {"mode": "sum", "include_last_offset": True}
    bag = ht.EmbeddingBag(len(weight), WIDTH, optimizer=ht.RowwiseAdagrad(RATE), **options)
    bag.weight.copy_(weight)
    return of_one_table(bag)


@hd.operator
def library_pool(table: Any, index: Any, offsets: Any) -> Any:
    return hd.embedding_bag(table, hd.Bags(index, offsets, include_last_offset=True), "sum")


@hd.operator
def library_update(table: Any, moment: Any, index: Any, offsets: Any, grad: Any, step: Any) -> None:
    bags, rule = hd.Bags(index, offsets, include_last_offset=True), hd.rowwise_adagrad(RATE)
    new = hd.update_rows((table, moment), bags, grad, rule, stochastic_rounding=True, iter=step[()])
    table.copy_(new[0])
    moment.copy_(new[1])


def library(weight: torch.Tensor) -> Step:
    """With no module and no autograd, and with sums whose order depends on the whole batch."""
    table, moment, count = weight.clone(), torch.zeros(len(weight)), torch.tensor(0)

    def step(batch: Batch) -> torch.Tensor:
        bags = batch.fused_indices, batch.offsets
        pooled = library_pool(table, *bags)
        library_update(table, moment, *bags, batch.fused_grad, count.add_(1))
        return pooled

    return step


def pytorch(weight: torch.Tensor) -> Step:
    """In fp32, since its Adagrad keeps the sums of squares in the type of the table."""
    options = {"freeze": False, "mode": "sum", "sparse": True, "include_last_offset": True}
    bag = torch.nn.EmbeddingBag.from_pretrained(weight.float(), **options)
    with torch.device("cpu"):  # or each step would wait to read its count from the GPU
        optimizer = torch.optim.Adagrad(bag.parameters(), RATE)

    def finish() -> None:
        optimizer.step()
        optimizer.zero_grad()

    return of_one_table(bag, finish)


def all_steps(rows: int) -> dict[str, Step]:
    of_64, weight = sharded(rows, "tables", calls_collectives=False)
    return {
        "One table": fused(weight),
        "64 tables": of_64,
        "64 tables, with collectives": sharded(rows, "tables", calls_collectives=True)[0],
        "64 tables by rows, with collectives": sharded(rows, "rows", calls_collectives=True)[0],
        "Library": library(weight),
        "PyTorch": pytorch(weight),
    }


def check(steps: dict[str, Step], batch: Batch) -> None:
    """All must pool alike, and Heddle's must then have moved the rows alike."""
    results = {}
    for name, step in steps.items():
        both = torch.stack([step(batch).detach().float() for _ in range(2)])
        if both.shape[2] != WIDTH:
            both = both.unflatten(2, (TABLES, WIDTH)).transpose(1, 2).flatten(1, 2)
        results[name] = both
    for name, (before, after) in results.items():
        wanted = results["PyTorch"][0], results["Library"][1]
        errors = [(x - y).norm() / y.norm() for x, y in zip((before, after), wanted, strict=True)]
        if not errors[0] < 0.01 or not (name == "PyTorch" or errors[1] < 0.01):
            raise SystemExit(f"{name} is wrong: its relative errors are {errors}")


def times_us(steps: dict[str, Step], batches: list[Batch]) -> dict[str, float]:
    """The median of rounds that take turns."""
    wait = torch.cuda.synchronize if batches[0].grad.is_cuda else lambda: None
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _, (name, step) in itertools.product(range(ROUNDS), steps.items()):
        wait()
        start = time.perf_counter()
        for batch in itertools.islice(itertools.cycle(batches), STEPS_IN_ROUND):
            step(batch)
        wait()
        times[name].append((time.perf_counter() - start) * 1e6 / STEPS_IN_ROUND)
    return {name: statistics.median(each) for name, each in times.items()}


def measure(args: argparse.Namespace, is_skewed: bool) -> dict[str, float]:
    rows, samples = ROWS // args.shrink, SAMPLES // args.shrink
    with torch.device(args.device):  # it slows each call of PyTorch, so no step is inside it
        batches = [make_batch(rows, samples, is_skewed) for _ in range(BATCHES)]
        steps = all_steps(rows)
    check(steps, batches[0])
    times = times_us(steps, batches)
    hd.check()
    for name, step in steps.items():
        print(f"  {name:36} {times[name]:9.0f} us {times[name] / times['One table']:7.2f}")
        if args.kernels and name != "PyTorch":
            for kernel, microseconds in kernel_times(functools.partial(step, batches[0])):
                print(f"      {kernel[:50]:50} {microseconds:7.1f}")
    if args.device == "cuda" and args.shrink == 1:
        is_met = times["64 tables"] <= TARGET * times["One table"]
        print(f"  The target of {TARGET} for 64 tables is {'met' if is_met else 'missed'}.")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path)
    parser.add_argument("--kernels", action="store_true", help="list the kernels of a step")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the rows and the samples")
    args = parser.parse_args()

    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    backend = "nccl" if args.device == "cuda" else "gloo"
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    torch.manual_seed(0)
    device = torch.cuda.get_device_name() if args.device == "cuda" else "CPU"
    results: dict[str, Any] = {"device": device, "torch": torch.__version__, "shrink": args.shrink}
    for name in "uniform", "skewed":
        print(f"{device}, {name} indices")
        results[name] = measure(args, name == "skewed")
    dist.destroy_process_group()
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
