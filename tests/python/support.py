import ctypes
import subprocess
import tempfile
import unittest
from pathlib import Path

SKIPPED = 77


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def heddle_command(*words):
    return subprocess.run(["heddle", *map(str, words)], capture_output=True, text=True, check=False)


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
