"""The includes point one way, as docs/architecture.md says."""

import re
import unittest
from collections import Counter
from pathlib import Path

from support import ROOT

# Each layer's folders, and the public headers that belong to it though they lie in dsl/include/.
LAYERS = [
    (["runtime"], ""),
    (["dsl/support"], ""),
    (["dsl/ir"], "literals types"),
    (["dsl/graph"], "argument array fold halide_pipeline math reduce scan tensor warp"),
    (["dsl/ops"], "accumulate algebra embedding gradients ops registry segments unnamed"),
    (["dsl/stages"], "mapping"),
    (["dsl/lower"], ""),
    (["dsl/codegen", "dsl/execute", "dsl/module"], "module"),
    (["schedules"], ""),
    (["cli", "notebook", "python"], ""),
]
TOP_FOLDERS = ["runtime", "dsl", "schedules", "cli", "notebook", "python"]
# What any program needs, and that knows nothing of the compiler.
PLUMBING = ["dsl/support", *(f"runtime/{n}.h" for n in ("files", "measure", "tensor_view", "text"))]
MOST_FILES_IN_A_FOLDER = 32


def sources(folder):
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".c")]
    assert paths, f"{folder} has no sources"
    return [path.relative_to(ROOT) for path in paths]


def includes(path):
    """The project's own headers that a file names."""
    for name in re.findall(r'^#include [<"](.*)[>"]', (ROOT / path).read_text(), re.MULTILINE):
        for header in (Path(name), *(Path(top, "include", name) for top in TOP_FOLDERS)):
            if (ROOT / header).is_file():
                yield header


def is_in(path, places):
    return any(path.is_relative_to(place) for place in places)


def layer_of(path):
    for at, (folders, headers) in enumerate(LAYERS):
        if is_in(path, folders + [f"dsl/include/heddle/{name}.h" for name in headers.split()]):
            return at
    raise AssertionError(f"{path} belongs to no layer")


def reached_from(folder):
    seen, pending = set(), sources(folder)
    while pending:
        path = pending.pop()
        if path not in seen:
            seen.add(path)
            pending += includes(path)
    return seen


class Layers(unittest.TestCase):
    def assert_uses_only_public_headers(self, folder, others=()):
        for path in sources(folder):
            for header in includes(path):
                is_allowed = "include" in header.parts or is_in(header, [folder, *others])
                self.assertTrue(is_allowed, f"{path} includes {header}")

    def test_no_layer_includes_a_later_one(self):
        for path in (path for top in TOP_FOLDERS for path in sources(top)):
            layer = layer_of(path)
            for header in includes(path):
                self.assertLessEqual(layer_of(header), layer, f"{path} includes {header}")

    def test_the_runtime_and_the_runner_need_no_halide(self):
        for path in reached_from("runtime") | reached_from("schedules/runner"):
            self.assertNotIn("<Halide.h>", (ROOT / path).read_text(), path)

    def test_library_operators_see_nothing_of_the_compiler(self):
        allowed = [*PLUMBING, "dsl/graph/checks.h", "dsl/graph/operator.h"]
        self.assert_uses_only_public_headers("dsl/ops/library", allowed)
        self.assert_uses_only_public_headers("dsl/ops/registry", PLUMBING)

    def test_front_ends_use_the_public_api_and_the_registry(self):
        for folder in "cli", "notebook":
            self.assert_uses_only_public_headers(folder, [*PLUMBING, "dsl/ops/registry"])

    def test_the_python_binding_knows_nothing_of_stages_or_lowering(self):
        values = ["dsl/ir", "dsl/ops/algebra/elements.h", "runtime/plan.h", "runtime/python"]
        calls = ["dsl/ops/gradients/dependence.h", "runtime/driver.h", "schedules/on_demand.h"]
        self.assert_uses_only_public_headers("python", [*PLUMBING, *values, *calls])

    def test_tutorials_use_public_headers(self):
        self.assert_uses_only_public_headers("tutorials")

    def test_no_folder_is_a_heap(self):
        files = Counter(path.parent for top in TOP_FOLDERS for path in sources(top))
        folder, count = files.most_common(1)[0]
        self.assertLessEqual(count, MOST_FILES_IN_A_FOLDER, folder)

    def test_the_compilers_tests_are_laid_out_like_it(self):
        for path in sources("tests/dsl") + sources("tests/schedules"):
            tested = path.parent.relative_to("tests")
            self.assertTrue(list((ROOT / tested).glob("*.cpp")), f"{path}: {tested} has no code")
