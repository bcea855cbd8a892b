"""Compiles the bundle for a workload, with the programs of the build or the kit."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import torch
from implementations import Implementation

_ROOT = Path(__file__).resolve().parents[1]
BUILD = _ROOT if (_ROOT / "bin").is_dir() else _ROOT / "build"
sys.path.insert(0, str(BUILD / "python"))

import heddle  # noqa: E402

__all__ = [
    "BUILD",
    "CORES",
    "Bundles",
    "Command",
    "compile_command",
    "compile_production",
    "heddle",
    "placeholder_text",
]

CORES = len(os.sched_getaffinity(0))
Command = tuple[str, ...]

_DTYPES = {
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
}


def placeholder_text(name: str, tensor: torch.Tensor, symbolic: bool) -> str:
    # An axis that is broadcast, as a mask's may be, says so by its constant size of 1.
    sizes = [
        f"{name}{axis}" if symbolic and (size > 1 or name != "mask") else str(size)
        for axis, size in enumerate(tensor.shape)
    ]
    inner = sorted(range(1, tensor.dim()), key=lambda axis: -tensor.stride(axis))
    layout = f":{','.join(map(str, [0, *inner]))}" if sizes else ""
    return f"{name}={_DTYPES[tensor.dtype]}[{','.join(sizes)}]{layout}"


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise heddle.Error(done.stderr.strip())


def compile_command(
    how: Implementation, tensors: dict[str, torch.Tensor], symbolic: bool, knobs: dict[str, str]
) -> Command:
    major, minor = torch.cuda.get_device_capability()
    # With machine code, since the driver would compile the PTX one kernel at a time.
    machine = f"--arch=sm_{major}{minor}", f"--cubin=sm_{major}{minor}"
    return (
        *(str(BUILD / "bin/heddle_bench"), "compile", how.operator, "--default-schedule", *machine),
        *(f"--arg={placeholder_text(name, tensor, symbolic)}" for name, tensor in tensors.items()),
        *(f"--set={key}={value}" for key, value in how.options.items()),
        *(f"--knob={key}={value}" for key, value in knobs.items()),
    )


def _bundle_of(command: Command) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workload.heddle")
        _run([*command, "-o", str(path)])
        return path.read_bytes()


class Bundles:
    """Compiles each distinct bundle once, on every core."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(CORES)
        self._bundles: dict[Command, Future[bytes]] = {}

    def start(self, command: Command) -> Future[bytes]:
        if command not in self._bundles:
            self._bundles[command] = self._pool.submit(_bundle_of, command)
        return self._bundles[command]

    def wait(self) -> None:
        wait(self._bundles.values())

    def load(self, command: Command) -> heddle.Module:
        return heddle.load(self.start(command).result())


def compile_production(operator: str) -> heddle.Module:
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        _run([str(BUILD / "bin/heddle_production"), f"{major}{minor}", folder, operator])
        return heddle.load(Path(folder, f"{operator}.heddle"))
