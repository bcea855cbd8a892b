import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SKIPPED = 77
ROOT = Path(__file__).resolve().parents[2]
# What an installation or a wheel with the compiler carries, and a phrase of each.
LICENCES = {
    "BSD-3-Clause": "Redistributions in binary form",
    "Spencer-94": "Henry Spencer",
    "Unicode-DFS-2015": "1991-2015 Unicode, Inc.",
    "cli11": "CLI11",
    "cuda": "libdevice",
    "dlpack": "Apache License",
    "halide": "Halide",
    "llvm": "LLVM",
    "nlohmann_json": "Niels Lohmann",
    "notices": "ConvertUTF",
    "xxhash": "Yann Collet",
}
# An option for pip.
REUSING_OBJECTS = (
    "--config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER="
    f"{sys.executable};-IS;{ROOT}/tests/python/reuse_object.py"
)


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def cuda12_folder(release: str) -> Path:
    return Path(os.environ.get("HEDDLE_CUDA12", ROOT / ".deps"), f"cuda-{release}")


def nvrtc12(release: str) -> str:
    return str(cuda12_folder(release) / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")


def run(*words, check=True, **environment):
    command, environment = list(map(str, words)), os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert not check or done.returncode == 0, f"{' '.join(command)}\n{done.stdout}{done.stderr}"
    return done


def heddle_command(*words, **environment):
    return run("heddle", *words, check=False, **environment)


def repository_of(folder, *parts):
    """The git URL of a copy of these folders of the project."""
    for name in parts:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "CMakeLists.txt", "pyproject.toml":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "-b", "main")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "Add Heddle")
    return folder.as_uri()


def write_project(folder, body, find="find_package(Heddle REQUIRED)"):
    folder.mkdir(exist_ok=True)
    text = f"cmake_minimum_required(VERSION 3.25)\nproject(App C)\n{find}\n{body}\n"
    (folder / "CMakeLists.txt").write_text(text)
    return folder


def cmake_build(source, *flags, **environment):
    run("cmake", "-S", source, "-B", source / "build", *flags, **environment)
    run("cmake", "--build", source / "build", "-j", os.cpu_count(), **environment)
    return source / "build"


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def compile(self, operator, tensors, **options):
        path = self.folder / f"{operator}.heddle"
        words = [f"--arg={tensor}" for tensor in tensors.split()]
        words += [f"--set={key}={value}" for key, value in options.items()]
        done = heddle_command("compile", operator, *words, "--arch=sm_80", "-o", path)
        self.assertEqual(done.returncode, 0, done.stderr)
        return path
