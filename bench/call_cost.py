"""The host time of a call on a tiny tensor: from C, and from Python beside PyTorch and Triton."""

from __future__ import annotations

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import triton
import triton.language as tl
from bundles import BUILD, heddle

CALLS_IN_BATCH, BATCHES = 200, 200


@heddle.operator
def add(x: heddle.Tensor, y: heddle.Tensor) -> heddle.Tensor:
    return x + y


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: int, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


def host_times(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Medians in microseconds, of batches that take turns and are too short to fill the queue."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(BATCHES):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS_IN_BATCH):
                call()
            times[name].append((time.perf_counter() - start) * 1e6 / CALLS_IN_BATCH)
    return {name: statistics.median(values) for name, values in times.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "constant.heddle"), Path(folder, "symbolic.heddle")]
        for path, shape in zip(paths, ("2,4,8,8", "n,c,h,w"), strict=True):
            options = ["--set=pads=1,1,1,1", "--set=mode=replicate", f"--arg=x=bf16[{shape}]"]
            subprocess.run(
                [BUILD / "bin/heddle", "compile", "pad", *options, "-o", path], check=True
            )
        print(torch.cuda.get_device_name(), flush=True)
        subprocess.run([BUILD / "bin/heddle_call_cost", *paths], check=True)
        constant, symbolic = map(heddle.load, paths)

    x = torch.randn(2, 4, 8, 8, device="cuda", dtype=torch.bfloat16)
    out, pad = symbolic(x), torch.nn.functional.pad
    if not torch.equal(out, pad(x, (1, 1, 1, 1), "replicate")):
        raise SystemExit("the pad is wrong")
    total, count = torch.empty_like(x), x.numel()
    add_kernel[(1,)](x, x, total, count, count)
    if not torch.equal(add(x, x), total):
        raise SystemExit("the sums differ")
    calls: dict[str, Callable[[], object]] = {
        "F.pad, replicate": lambda: pad(x, (1, 1, 1, 1), "replicate"),
        "F.pad, constant": lambda: pad(x, (1, 1, 1, 1)),
        "Heddle, constant sizes": lambda: constant(x),
        "Heddle, symbolic sizes": lambda: symbolic(x),
        "Heddle, symbolic, out=": lambda: symbolic(x, out=out),
        "torch.add": lambda: x + x,
        "heddle.operator": lambda: add(x, x),
        "Triton, launch alone": lambda: add_kernel[(1,)](x, x, total, count, count),
        "Triton, new output": lambda: add_kernel[(1,)](x, x, torch.empty_like(x), count, count),
    }
    for name, microseconds in host_times(calls).items():
        print(f"{name:24} {microseconds:.2f} us")


if __name__ == "__main__":
    main()
