"""Puts what the build needs into .deps/, without root and without touching the system.

python3 cmake/bootstrap.py build    # Halide, CMake, CUDA parts, C++ libraries
python3 cmake/bootstrap.py dev      # linters and Python test tools, after `build`
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEPS = HERE.parent / ".deps"
PYTHON = DEPS / "venv/bin/python"

# Debian 12 fixes their versions; CMakeLists.txt states the least that each may have.
DEBIAN_PACKAGES = [
    "libcli11-dev",
    "libdlpack-dev",
    "libgmock-dev",
    "libgtest-dev",
    "libxxhash-dev",
    "nlohmann-json3-dev",
    "python3-pip-whl",
]


def run(*command: str | Path, cwd: Path | None = None) -> None:
    if subprocess.run(command, cwd=cwd, check=False).returncode != 0:
        sys.exit(f"set-up failed at: {' '.join(map(str, command))}")


def unpack_debian_packages() -> None:
    if not shutil.which("apt-get"):
        print("No apt-get: CMake will look for CLI11, DLPack, GoogleTest, nlohmann_json, xxHash.")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lists/partial").mkdir(parents=True)
        apt = [
            "apt-get",
            "-qq",
            f"-oDir::State::Lists={folder}/lists",
            f"-oDir::Cache={folder}",
            "-oAPT::Sandbox::User=root",
            "-oDebug::NoLocking=1",
        ]
        run(*apt, "update")
        run(*apt, "download", *DEBIAN_PACKAGES, cwd=folder)
        for package in sorted(folder.glob("*.deb")):
            run("dpkg", "-x", package, DEPS)


def create_environment() -> None:
    # Debian's python3 lacks ensurepip until python3-venv is installed, which takes root.
    pip_wheel = next(DEPS.glob("usr/share/python-wheels/pip-*.whl"), None)
    venv.create(DEPS / "venv", symlinks=True, with_pip=pip_wheel is None)
    if pip_wheel:
        run(PYTHON, pip_wheel / "pip", "install", "-q", "--no-index", pip_wheel)


def install(requirements: str) -> None:
    run(PYTHON, "-m", "pip", "install", "-q", "--no-deps", "-r", HERE / requirements)


def installed_toolkit() -> Path | None:
    root = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    parts = ["include/cuda.h", "include/nvrtc.h", "bin/ptxas"]
    if not all((root / part).exists() for part in parts):
        return None
    fits = "#define CUDA_VERSION 13000" in (root / "include/cuda.h").read_text()
    return root if fits else None


def set_up_build() -> None:
    DEPS.mkdir(exist_ok=True)
    unpack_debian_packages()
    create_environment()
    install("requirements.txt")
    site = next(DEPS.glob("venv/lib/python3*/site-packages"))
    cuda = installed_toolkit()
    if cuda is None:
        install("requirements-cuda.txt")
        cuda = site / "nvidia/cu13"
    prefixes = json.dumps(f"{DEPS}/usr;{site}/halide/lib64/cmake;{cuda}", ensure_ascii=False)
    paths = DEPS / "paths.cmake.new"
    paths.write_text(f"list(PREPEND CMAKE_PREFIX_PATH {prefixes})\n")
    paths.replace(DEPS / "paths.cmake")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["build", "dev"])
    if parser.parse_args().part == "build":
        set_up_build()
    else:
        install("requirements-dev.txt")


if __name__ == "__main__":
    main()
