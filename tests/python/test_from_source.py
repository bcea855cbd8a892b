"""The runtime and the Python package from a git URL, with nothing set up. These download wheels."""

import shutil
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

import documents
from support import REUSING_OBJECTS, ROOT, InFolder, cmake_build, repository_of, run, write_project

MAIN = """#include <heddle/runtime.h>
#include <stdio.h>
int main(void) {
  heddle_module* module;
  return heddle_load("text", 4, &module) == HEDDLE_OK || puts(heddle_last_error()) < 0;
}
"""


def setUpModule():
    global URL
    folder = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(folder.cleanup)
    URL = repository_of(Path(folder.name), "cmake", "python", "runtime")


class FromSource(InFolder):
    def test_fetch_content_builds_the_runtime_alone_and_cpack_packs_it(self):
        (self.folder / "main.c").write_text(MAIN)
        program = "add_executable(main main.c)\ntarget_link_libraries(main PRIVATE Heddle::runtime)"
        settings = f"set(HEDDLE_RUNTIME_ONLY ON)\nset(HEDDLE_INSTALL ON)\nset(HEDDLE_URL {URL})\n"
        fetch = settings + documents.files()["fetch.cmake"] + "include(CPack)"
        # The toolkit is hidden too, so that cuda.h must come from its wheel.
        build = cmake_build(
            write_project(self.folder, program, find=fetch),
            "-DCMAKE_IGNORE_PATH=/usr/local/cuda/include",
            CUDA_HOME=str(self.folder),
        )
        self.assertEqual(run(build / "main").stdout, "the bundle is not a Heddle bundle\n")
        self.assertEqual([*build.rglob("libHalide*"), *build.rglob("libnvrtc*")], [])
        self.assertRegex((build / "CMakeCache.txt").read_text(), "CUDA_INCLUDE_DIR.*site-packages")

        run("cpack", "-G", "TGZ", "--config", build / "CPackConfig.cmake", "-B", self.folder)
        with tarfile.open(next(self.folder.glob("*.tar.gz"))) as archive:
            archive.extractall(self.folder / "unpacked", filter="data")
        found = f"-DCMAKE_PREFIX_PATH={next(self.folder.glob('unpacked/*'))}"
        shutil.rmtree(build)
        build = cmake_build(
            write_project(self.folder, program), found, "-DHEDDLE_SHARED_RUNTIME=ON"
        )
        self.assertIn("unpacked", run("ldd", build / "main").stdout)
        self.assertEqual(run(build / "main").returncode, 0)
        with self.assertRaisesRegex(AssertionError, r"this is the\s+runtime\s+alone"):
            cmake_build(write_project(self.folder, "heddle_add_kernel(pad)"), found)

    def test_pip_builds_a_wheel_of_the_runtime_alone(self):
        pip = [sys.executable, "-m", "pip", "-q"]
        alone = "--config-settings=cmake.define.HEDDLE_RUNTIME_ONLY=ON"
        options = "--no-cache-dir", alone, REUSING_OBJECTS
        run(*pip, "wheel", *options, f"git+{URL}", "-w", self.folder)
        (wheel,) = self.folder.glob("heddle-*-cp310-abi3-*.whl")
        run(*pip, "install", "--no-index", wheel, "--target", self.folder / "site")
        script = f"""import heddle, importlib.metadata as m
assert heddle.__version__ == m.version("heddle")
pad = heddle.load(r"{ROOT}/tests/data/released/pad_1.heddle")
print(heddle.__file__, pad.parameters[0].type)"""
        done = run(sys.executable, "-c", script, PYTHONPATH=str(self.folder / "site"))
        self.assertEqual(done.stdout, f"{self.folder}/site/heddle/__init__.py f32[h,w]\n")
        self.assertLess(wheel.stat().st_size, 1_000_000)
        script = "import heddle; heddle.operator"
        done = run(sys.executable, "-c", script, check=False, PYTHONPATH=str(self.folder / "site"))
        self.assertIn("this Heddle is the runtime alone", done.stderr)
