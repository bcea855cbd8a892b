"""The whole package from a git URL, and the wheel that this leaves."""

import sys
import zipfile

import documents
from support import LICENCES, REUSING_OBJECTS, InFolder, nvrtc12, repository_of, run

CHECK = """
import numpy as np
x, residual, w = (np.linspace(-2, 3, 64 * n, dtype="f4").reshape(n, 64) for n in (5, 5, 1))
y, h = add_rms_norm(x, residual, w[0])
np.testing.assert_array_equal(h, x + residual)
np.testing.assert_allclose(y, h / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-6) * w, rtol=1e-5)
assert "libnvrtc" not in open("/proc/self/maps").read()
print(hd.__file__)
"""
FOR_A_GPU = """
import heddle as hd
x = hd.placeholder("x", [8], hd.f32)
y = x + 1
hd.build(hd.default_schedule(y), [x, y], hd.Target.cuda(80)).save("add.heddle")
print(*(line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line))
"""


class Wheel(InFolder):
    def environment_with(self, name, *requirement):
        run(sys.executable, "-m", "venv", "--without-pip", self.folder / name)
        python = self.folder / name / "bin/python"
        pip = sys.executable, "-m", "pip", "--python", python, f"--cache-dir={self.folder}/pip"
        run(*pip, "install", REUSING_OBJECTS, *requirement, "numpy==2.2.6", PYTHONPATH="")
        return self.folder / name

    def run_in(self, environment, *words):
        """With no compiler on the PATH, and nothing of the checkout."""
        bare = "env", "-i", "-C", self.folder, f"PATH={environment}/bin", f"HOME={environment}"
        return run(*bare, *words).stdout

    def test_a_git_url_and_its_wheel_each_give_the_compiler_and_the_command(self):
        clone = self.folder / "clone"
        url = repository_of(
            clone, "cli", "cmake", "dsl", "notebook", "python", "runtime", "schedules"
        )
        commit = run("git", "-C", clone, "rev-parse", "HEAD").stdout.strip()
        from_url = self.environment_with("from_url", f"git+{url}@{commit}")
        (wheel,) = self.folder.glob("pip/wheels/**/heddle-*-cp310-abi3-*.whl")
        from_wheel = self.environment_with("from_wheel", wheel)

        example = next(b.code for b in documents.blocks() if "def add_rms_norm" in b.code)
        for environment in from_url, from_wheel:
            script = example[: example.index("\ny, h =")] + CHECK
            self.assertIn(str(environment), self.run_in(environment, "python", "-c", script))
            self.assertIn("index_add", self.run_in(environment, "heddle", "ops"))

        # As PyTorch would have brought it.
        site = next(from_wheel.glob("lib/python3*/site-packages"))
        (site / "nvidia").symlink_to(nvrtc12("12.8").partition("/cuda_nvrtc")[0])
        self.assertIn("cuda_nvrtc/lib", self.run_in(from_wheel, "python", "-c", FOR_A_GPU))
        self.assertIn("CUDA 12.8", self.run_in(from_wheel, "heddle", "inspect", "add.heddle"))

        names = zipfile.ZipFile(wheel).namelist()
        licences = {name.rpartition("/")[2] for name in names if "/licenses/" in name}
        self.assertEqual(licences, {f"{name}.txt" for name in LICENCES})
        self.assertLessEqual({"heddle/py.typed", "heddle/_compiler.pyi"}, set(names))
