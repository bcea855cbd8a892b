"""Measures the tuner, and makes the records that ship with Heddle.

    python bench/tuning.py search|defaults|shipped [NAME ...] --folder FOLDER

`search` compares 64 trials from a poor start with an exhaustive search. `defaults` compares the
default schedule with a tuned one on other shapes than the benchmark's. `shipped` tunes the
benchmark's own. The records go into FOLDER.
"""

from __future__ import annotations

import argparse
import json
import os
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import more_workloads as more
import torch
import workloads as w
from bundles import BUILD, placeholder_text
from implementations import IMPLEMENTATIONS, Implementation, adding, pad

_DTYPES = {torch.bfloat16: "BF16", torch.float32: "F32", torch.int64: "I64", torch.bool: "BOOL"}
Task = tuple[Callable[[], w.Case], Implementation]

PAD = pad("1,1,1,1")
RMS_NORM = IMPLEMENTATIONS["user.rms_norm"]
OWN_RMS_NORM = Implementation("rms_norm", {"own_schedule": "true"}, ("x", "weight"))
ADD = adding("index_add")
BAG = IMPLEMENTATIONS["accumulate.embedding_bag"]


def replicate(*shape: int) -> Task:
    return partial(w.pad, shape, (1, 1, 1, 1), "replicate"), PAD


# Each with its poor start, and the knobs that are left out so that all the rest can be measured.
SEARCHES: dict[str, tuple[Task, str, str]] = {
    "pad": (replicate(16, 64, 256, 256), "threads=32 vectors=1 vector_bytes=4 prefetch_kb=0", ""),
    "index_add": (
        (partial(w.index_add, 100_000, 128, w.M, w.uniform), ADD),
        "fold_threads=512 fold_vectors=4 bytes_in_flight=32 blocks=4096",
        "threads=256 vectors=2 vector_bytes=16 prefetch_kb=4096",
    ),
    "rms_norm": (
        (partial(more.rms_norm, 8192, 4096), OWN_RMS_NORM),
        "threads=32 lanes=1 strategy=two_kernels",
        "",
    ),
}

OTHER_SHAPES: dict[str, Task] = {
    "pad.odd": replicate(7, 33, 251, 255),
    "pad.small": replicate(2, 16, 61, 61),
    "pad.ten_times": replicate(320, 64, 256, 256),
    "masked_scatter.small": (
        partial(w.masked_scatter, (1_000_003,), (1_000_003,), 0.3),
        IMPLEMENTATIONS["scatter.masked_flat"],
    ),
    "cumsum.odd": (partial(w.cumsum, 3001, 5003), IMPLEMENTATIONS["accumulate.cumsum_rows"]),
    "index_select.odd": (
        partial(w.index_select, 500_000, 100, 300_000),
        IMPLEMENTATIONS["scatter.index_select"],
    ),
    "index_add.odd": (partial(w.index_add, 50_000, 33, 500_000, w.uniform), ADD),
    "index_add.small": (partial(w.index_add, 2000, 128, 20_000, w.zipf), ADD),
    "embedding_bag.odd": (partial(w.embedding_bag, 500_000, 36, 30_000, 20), BAG),
    "embedding_bag.small": (partial(w.embedding_bag, 80_000, 128, 655, 32), BAG),
    "rms_norm.odd": (partial(more.rms_norm, 20_000, 1028), RMS_NORM),
    "rms_norm.small": (partial(more.rms_norm, 328, 4096), RMS_NORM),
    "softmax.odd": (partial(more.softmax, 10_000, 1001), IMPLEMENTATIONS["user.softmax"]),
    "transpose.odd": (partial(more.transpose, 4001, 3003), IMPLEMENTATIONS["user.transpose"]),
}

SHIPPED = (
    "pad.replicate2d",
    "pad.replicate2d_backward",
    "scatter.masked_flat",
    "accumulate.cumsum_rows",
    "accumulate.index_add_graph",
)


def save(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    header, start = {}, 0
    for name, tensor in tensors.items():
        span = [start, start := start + w.nbytes(tensor)]
        header[name] = {"dtype": _DTYPES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in tensors.values():
            file.write(tensor.flatten().view(torch.uint8).cpu().numpy().data)


@contextmanager
def tuner(task: Task) -> Iterator[Callable[..., float]]:
    """Gives a function that tunes the task into a file of records, and returns its seconds."""
    make, how = task
    torch.manual_seed(0)
    tensors = how.inputs(make())
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "in.safetensors"), tensors)
        command = [f"{BUILD}/bin/heddle_bench", "tune", how.operator, f"{folder}/in.safetensors"]
        command += [f"--set={key}={value}" for key, value in how.options.items()]
        command += [f"--arg={placeholder_text(*item, False)}" for item in tensors.items()]

        def tune(records: Path, *more_words: str) -> float:
            start = time.perf_counter()
            words = [*command, f"--records={records}", *more_words]
            environment = os.environ | {"HEDDLE_CACHE": f"{folder}/cache"}
            done = subprocess.run(
                words, env=environment, capture_output=True, text=True, check=False
            )
            if done.returncode != 0:
                raise RuntimeError(done.stderr)
            return time.perf_counter() - start

        yield tune


def records_in(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def finalists(path: Path) -> tuple[float, float]:
    """The best and the default time."""
    final = [record for record in records_in(path) if record.get("final")]
    default = next(record["microseconds"] for record in final if record.get("default"))
    return min(record["microseconds"] for record in final), default


def summary(path: Path) -> str:
    best, default = finalists(path)
    failures = sum(record["status"] != "ok" for record in records_in(path))
    return f"default {default:7.1f}  best {best:7.1f}  {default / best:.2f}x  {failures} failed"


def search(name: str, folder: Path) -> str:
    task, start, fixed = SEARCHES[name]
    kept = [f"--knob={knob}" for knob in fixed.split()]
    tuned, every = folder / f"{name}.jsonl", folder / f"{name}_exhaustive.jsonl"
    with tuner(task) as tune:
        seconds = tune(tuned, *kept, *(f"--start={knob}" for knob in start.split()))
        tune(every, *kept, "--search=exhaustive")
    count = sum("final" not in record for record in records_in(every))
    return (
        f"start {records_in(tuned)[0]['microseconds']:.1f}  {summary(tuned)} in {seconds:.0f} s;"
        f" the best of all {count} is {finalists(every)[0]:.1f}"
    )


def against_default(task: Task, path: Path) -> str:
    with tuner(task) as tune:
        seconds = tune(path, "--trials=32")
    return f"{summary(path)} in {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["search", "defaults", "shipped"])
    parser.add_argument("names", nargs="*", help="only these")
    parser.add_argument("--folder", type=Path, required=True, help="for the records")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    shipped = {name: (w.WORKLOADS[name], IMPLEMENTATIONS[name]) for name in SHIPPED}
    tasks = OTHER_SHAPES if args.part == "defaults" else shipped
    print(torch.cuda.get_device_name(), "times in microseconds")
    for name in args.names or (SEARCHES if args.part == "search" else tasks):
        if args.part == "search":
            print(f"{name:28}", search(name, args.folder), flush=True)
        else:
            path = args.folder / f"{name}.jsonl"
            print(f"{name:28}", against_default(tasks[name], path), flush=True)


if __name__ == "__main__":
    main()
