"""Compiles the bundle for a workload, with the programs of the build or the kit."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from implementations import Implementation

_ROOT = Path(__file__).resolve().parents[1]
BUILD = _ROOT if (_ROOT / "bin").is_dir() else _ROOT / "build"
sys.path.insert(0, str(BUILD / "python"))

import heddle  # noqa: E402

__all__ = ["BUILD", "compile_bundle", "compile_production", "heddle", "placeholder_text"]

_DTYPES = {torch.bfloat16: "bf16", torch.float32: "f32", torch.int64: "i64", torch.bool: "bool"}


def placeholder_text(name: str, tensor: torch.Tensor, symbolic: bool) -> str:
    # An axis that is broadcast, as a mask's may be, says so by its constant size of 1.
    sizes = [
        f"{name}{axis}" if symbolic and (size > 1 or name != "mask") else str(size)
        for axis, size in enumerate(tensor.shape)
    ]
    inner = sorted(range(1, tensor.dim()), key=lambda axis: -tensor.stride(axis))
    return f"{name}={_DTYPES[tensor.dtype]}[{','.join(sizes)}]:{','.join(map(str, [0, *inner]))}"


def _load_written(command: list[str], path: Path) -> heddle.Module:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise heddle.Error(done.stderr.strip())
    return heddle.load(path)


def compile_bundle(
    how: Implementation, tensors: dict[str, torch.Tensor], symbolic: bool, knobs: dict[str, str]
) -> heddle.Module:
    major, minor = torch.cuda.get_device_capability()
    command = [
        str(BUILD / "bin/heddle_bench"),
        "compile",
        how.operator,
        f"--arch=sm_{major}{minor}",
        "--default-schedule",
    ]
    for name, tensor in tensors.items():
        command += ["--arg", placeholder_text(name, tensor, symbolic)]
    command += [f"--set={key}={value}" for key, value in how.options.items()]
    command += [f"--knob={key}={value}" for key, value in knobs.items()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workload.heddle")
        return _load_written([*command, "-o", str(path)], path)


def compile_production(operator: str) -> heddle.Module:
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BUILD / "bin/heddle_production"), f"{major}{minor}", folder, operator]
        return _load_written(command, Path(folder, f"{operator}.heddle"))
