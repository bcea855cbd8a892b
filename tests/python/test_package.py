"""Installs Heddle, moves it, and builds the tutorials' apps against it, outside the checkout.

With HEDDLE_PREFIX set, it takes that installation instead.
"""

import importlib.util
import os
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

import documents
from support import LICENCES, ROOT, InFolder, cmake_build, has_gpu, run, write_project

PAD = 'heddle_add_kernel(edge OPERATOR pad ARGS "x=bf16[64,100]" OPTIONS pads=1,1 mode={})'


def setUpModule():
    global PREFIX
    if "HEDDLE_PREFIX" in os.environ:
        PREFIX = Path(os.environ["HEDDLE_PREFIX"])
        return
    folder = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(folder.cleanup)
    first = Path(folder.name, "first")
    run("cmake", "--install", os.environ["HEDDLE_BUILD"], "--prefix", first)
    PREFIX = first.rename(first.with_name("moved"))


class Installed(InFolder):
    def build(self, source, *flags, **options):
        return cmake_build(source, f"-DCMAKE_PREFIX_PATH={PREFIX}", *flags, **options)

    def app(self, name):
        return shutil.copytree(ROOT / "tutorials" / name, self.folder / "my apps" / name)

    def check_app(self, program, on_a_gpu):
        self.assertNotRegex(run("ldd", program).stdout, "(?i)halide|llvm|nvrtc|cuda|libheddle")
        alone = shutil.copy(program, self.folder)
        shutil.rmtree(self.folder / "my apps")
        done = run(alone, check=has_gpu())
        if has_gpu():
            print(done.stdout)
            self.assertIn(on_a_gpu, done.stdout)
            done = run(alone, check=False, CUDA_VISIBLE_DEVICES="")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(
            done.stderr, r"^\w+: (no NVIDIA driver was found|.*no CUDA-capable device)"
        )


class Apps(Installed):
    def test_pad_in_c(self):
        build = self.build(self.app("pad_in_c"), "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror")
        self.check_app(build / "pad_in_c", "\n0 elements are wrong")

    def test_embedding_in_a_graph(self):
        source = self.app("embedding_in_a_graph")
        headers = os.environ.get("HEDDLE_CUDA_INCLUDE_DIR", "")
        build = self.build(source, f"-DCMAKE_INCLUDE_PATH={headers}")
        self.check_app(build / "embedding_in_a_graph", "at a rate of 0 the table stands still")

    def test_moe_in_pytorch(self):
        source = self.app("moe_in_pytorch")
        build = self.build(source)
        tensors = ["--arg=source=bf16[n,1024]", "--arg=weight=f32[n]", "--arg=token=i64[n]"]
        records = ["--records", source / "records.jsonl", "--explain", "--emit=loops"]
        gradient = ["--gradient", "--arg=grad_out=bf16[m,1024]"]
        for name, more in ("combine", []), ("combine_gradient", gradient):
            done = run(build / "moe", "compile", "combine", *tensors, *more, *records)
            if f'"operator":"{name}"' in (source / "records.jsonl").read_text():
                self.assertIn("NVIDIA", done.stderr, "the app's records are stale")
        header = (build / "heddle_kernels/combine_backward/combine_backward.h").read_text()
        self.assertRegex(
            header,
            r"combine_backward\([^)]*grad_out,[^)]*tokens,[^)]*grad_source,[^)]*grad_weight,",
        )
        if has_gpu() and importlib.util.find_spec("torch"):
            done = run(sys.executable, source / "train.py", build)
            print(done.stdout)
            self.assertIn("step 100", done.stdout)


class Manual(Installed):
    def test_its_cmake_c_and_cxx_build_and_run(self):
        files = documents.files() | {"statements.cpp": documents.program_of_statements()}
        files["CMakeLists.txt"] += "add_executable(statements statements.cpp)\n"
        files["CMakeLists.txt"] += "target_link_libraries(statements PRIVATE Heddle::dsl)\n"
        for name, text in files.items():
            (self.folder / name).write_text(text)
        build = self.build(self.folder)
        self.assertIn("kernel pad", run("env", "-C", build, "./statements").stdout)
        printed = run(build / "app", check=False).stdout
        self.assertRegex(printed, "padded" if has_gpu() else "NVIDIA driver")

    def test_its_python_compiles_and_its_links_lead_somewhere(self):
        for block in documents.blocks():
            if block.language == "python":
                compile(block.code, block.page, "exec")
        for page in documents.PAGES:
            prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.DOTALL)
            for path, anchor in re.findall(r"\]\((?!https)([^ )#]*)#?([^ )]*)\)", prose):
                text = (page.parent / path if path else page).read_text()
                headings = re.findall("^#+ (.*)", text, re.MULTILINE)
                anchors = [
                    "",
                    *(re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings),
                ]
                self.assertIn(anchor, anchors, f"{page}: {path}")


class AddKernel(Installed):
    def generated(self, build):
        return {path.name: path.read_bytes() for path in build.glob("heddle_kernels/edge/*")}

    def test_gives_the_same_bytes_in_any_folder_with_no_cache(self):
        kernel = PAD.format("reflect CUBINS sm_90")
        first, second = (
            self.generated(self.build(write_project(self.folder / name, kernel), HEDDLE_CACHE=""))
            for name in ("a", "another")
        )
        self.assertEqual(sorted(first), ["edge.c", "edge.h", "edge.heddle"])
        self.assertEqual(first, second)

    def test_builds_again_when_an_option_or_a_record_changes_and_only_then(self):
        source = write_project(self.folder, PAD.format("reflect"))
        reflect = self.generated(self.build(source))
        records = source / "tuned.jsonl"
        records.touch()
        build = self.build(write_project(source, PAD.format("replicate RECORDS tuned.jsonl")))
        replicate = self.generated(build)
        self.assertNotEqual(replicate["edge.heddle"], reflect["edge.heddle"])
        self.assertNotIn("Compiling", run("cmake", "--build", build).stdout)
        records.write_text("damaged\n")
        done = run("cmake", "--build", build, check=False)
        self.assertIn("tuned.jsonl holds no record that can be read", done.stdout + done.stderr)

    def test_names_a_mistake(self):
        for kernel, text in [
            ("heddle_add_kernel(my-pad)", "the name must be a C identifier"),
            ("heddle_add_kernel(pad ARHC sm_80)", "unknown arguments: ARHC"),
            ("heddle_add_kernel(pad SOURCES a.cpp)", "SOURCES need the language CXX"),
            ("heddle_add_kernel(pad)", "pad needs one --arg for x"),
        ]:
            with self.assertRaisesRegex(AssertionError, text.replace(" ", r"\s+")):
                self.build(write_project(self.folder, kernel))


class Runtime(Installed):
    def test_no_file_names_the_checkout_or_the_first_prefix(self):
        for path in [*PREFIX.glob("lib/cmake/Heddle/*"), *PREFIX.glob("lib/pkgconfig/*")]:
            self.assertNotRegex(path.read_text(), r"/first\b|/\.deps|/usr/|/build\b", path)
        for line in run("ldd", PREFIX / "bin/heddle").stdout.splitlines():
            if "HEDDLE_PREFIX" not in os.environ and ("Halide" in line or "nvrtc" in line):
                self.assertIn(f"=> {PREFIX}/", line)

    @unittest.skipIf("HEDDLE_PREFIX" in os.environ, "the kit holds no NVRTC")
    def test_it_has_the_licence_of_all_that_it_holds(self):
        texts = {path.stem: path.read_text() for path in PREFIX.glob("share/doc/heddle/licences/*")}
        self.assertEqual(set(texts), set(LICENCES))
        for name, phrase in LICENCES.items():
            self.assertIn(phrase, texts[name])

    def test_the_shared_library_is_small_and_exports_only_the_c_abi(self):
        stripped = self.folder / "stripped.so"
        run("strip", PREFIX / "lib/libheddle_runtime.so", "-o", stripped)
        self.assertLess(stripped.stat().st_size, 250_000)
        symbols = run("nm", "-D", "--defined-only", "-j", stripped).stdout.split()
        released = (ROOT / "tests/data/released/symbols.txt").read_text().split()
        self.assertLessEqual(set(released), set(symbols))
        self.assertEqual([name for name in symbols if not name.lower().startswith("heddle_")], [])

    @unittest.skipUnless(shutil.which("pkg-config"), "needs pkg-config")
    def test_pkg_config_links_it_shared_and_static(self):
        (source := self.folder / "main.c").write_text(
            "#include <heddle/runtime.h>\n#include <stdio.h>\n"
            "int main(void) { return puts(heddle_version()) < 0; }\n"
        )

        def flags(*more):
            paths = {"PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig")}
            return run("pkg-config", *more, "heddle-runtime", **paths).stdout.split()

        for words in (
            flags("--cflags", "--libs"),
            ["-static", *flags("--cflags", "--libs", "--static")],
        ):
            run("cc", "-std=c99", "-pedantic-errors", source, *words, "-o", self.folder / "main")
            done = run(self.folder / "main", LD_LIBRARY_PATH=str(PREFIX / "lib"))
            self.assertEqual(done.stdout.split(), flags("--modversion"))


if __name__ == "__main__":
    unittest.main()
