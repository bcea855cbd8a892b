"""The includes point one way, as docs/architecture.md says."""

import re
import unittest

from support import ROOT

LAYERS = ["runtime", "dsl", "schedules", "notebook", "cli"]


def sources(folder):
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".c")]
    assert paths, f"{folder} has no sources"
    return paths


def includes(path):
    """The project's own headers that a file names, relative to the root."""
    for name in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE):
        for header in (ROOT / name, *(ROOT / layer / "include" / name for layer in LAYERS)):
            if header.is_file():
                yield header.relative_to(ROOT)


def reached_from(folder):
    seen, pending = set(), sources(folder)
    while pending:
        path = pending.pop()
        if path not in seen:
            seen.add(path)
            pending += [ROOT / header for header in includes(path)]
    return seen


class Layers(unittest.TestCase):
    def test_no_layer_includes_a_later_one(self):
        for at, layer in enumerate(LAYERS):
            for path in sources(layer):
                for header in includes(path):
                    self.assertIn(header.parts[0], LAYERS[: at + 1], f"{path} includes {header}")

    def test_the_runtime_and_the_runner_need_no_halide(self):
        for path in reached_from("runtime") | reached_from("schedules/runner"):
            self.assertNotIn("<Halide.h>", path.read_text(), path)

    def test_operators_see_nothing_of_the_compiler(self):
        checks = {ROOT / name for name in ("dsl/checks.h", "dsl/refuse.h", "runtime/text.h")}
        for path in reached_from("dsl/ops") - checks:
            self.assertTrue({"ops", "include"} & set(path.relative_to(ROOT).parts), path)

    def test_tutorials_use_public_headers(self):
        for path in sources("tutorials"):
            for header in includes(path):
                self.assertIn("include", header.parts, f"{path} includes {header}")
