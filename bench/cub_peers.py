"""Times the CUB peers of cub_peers.cu on a workload's tensors."""

from __future__ import annotations

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import torch
from implementations import peer_in_fp64
from workloads import Case, median_us


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "cub_peers.so"))
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, Path(__file__).with_suffix(".cu"), "-o", path], check=True)
        return ctypes.CDLL(path)


def cub_time(name: str, case: Case) -> float:
    function = getattr(_library(), f"cub_{name}")
    out, size = torch.empty_like(case.args[0]), ctypes.c_size_t()
    count = torch.full((), out.numel(), device="cuda")
    tensors = [ctypes.c_void_p(t.data_ptr()) for t in (out, count, *case.args)]

    def call(scratch: int | None) -> None:
        if error := function(ctypes.c_void_p(scratch), ctypes.byref(size), out.numel(), *tensors):
            raise RuntimeError(f"CUB's {name} failed with CUDA error {error}")

    call(None)
    scratch = torch.empty(size.value, dtype=torch.uint8, device="cuda")
    time = median_us(lambda: call(scratch.data_ptr()))
    exact = peer_in_fp64(case)
    if (out[: count.item()].double() - exact).norm() > 2**-8 * exact.norm():
        raise RuntimeError(f"CUB's {name} gave a wrong result")
    return time
