"""The CUB peers of cub_peers.cu. Each takes the workload's arguments."""

from __future__ import annotations

import ctypes
import fcntl
import functools
import subprocess
from pathlib import Path

import torch
from bundles import BUILD


@functools.cache
def _library() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".cu")
    major, minor = torch.cuda.get_device_capability()
    path = BUILD / f"cub_peers_sm_{major}{minor}.so"
    with source.open() as lock:  # the first process to need it builds it for all
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists() or path.stat().st_mtime < source.stat().st_mtime:
            flags = ["-O3", f"-arch=sm_{major}{minor}", "-shared", "-Xcompiler=-fPIC"]
            subprocess.run(["nvcc", *flags, source, "-o", path], check=True)
    return ctypes.CDLL(str(path))


def cub_peer(name: str, *args: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
    """A selection also gives its count, which stays on the device."""
    function = getattr(_library(), f"cub_{name}")
    out, size = torch.empty_like(args[0]), ctypes.c_size_t()
    count = out.new_empty((), dtype=torch.int64)
    tensors = [ctypes.c_void_p(t.data_ptr()) for t in (out, count, *args)]

    def call(scratch: int | None) -> None:
        if error := function(ctypes.c_void_p(scratch), ctypes.byref(size), out.numel(), *tensors):
            raise RuntimeError(f"CUB's {name} failed with CUDA error {error}")

    call(None)
    scratch = out.new_empty(size.value, dtype=torch.uint8)
    call(scratch.data_ptr())
    return (out, count) if name == "select" else out
