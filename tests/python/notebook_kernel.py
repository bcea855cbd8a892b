"""What a reader of the notebooks will try next. `make notebooks` runs this in Jupyter's Python."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import nbformat
from jupyter_client.manager import KernelManager
from support import ROOT

sys.path.insert(0, str(ROOT / "notebook"))
import launch

START = "#include <heddle/notebook.h>\nusing namespace heddle;"
SQUARES = 'Tensor y = compute("y", {3}, [](Expr i) { return i * i; });  // and nothing else'


class Kernel(unittest.TestCase):
    """The tests of a class share one kernel, as the cells of a notebook do."""

    @classmethod
    def setUpClass(cls):
        launch.add_kernels()
        sockets = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.manager = KernelManager(kernel_name="heddle", transport="ipc", ip=f"{sockets}/kernel")
        cls.manager.start_kernel()
        cls.addClassCleanup(cls.manager.shutdown_kernel)
        cls.client = cls.manager.client()
        cls.client.start_channels()
        cls.addClassCleanup(cls.client.stop_channels)
        cls.client.wait_for_ready(timeout=600)

    def type_in(self, code, on_text=lambda text: None):
        """The cell's status, and all that it shows as text."""
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            shown.extend(content.get("traceback", []))
            self.html = content.get("data", {}).get("text/html", self.html)
            on_text(content.get("text", ""))

        self.html = ""
        reply = self.client.execute_interactive(
            code, output_hook=keep, stop_on_error=False, timeout=600
        )
        return reply["content"]["status"], "".join(shown)

    def succeed(self, code):
        status, shown = self.type_in(code)
        self.assertEqual(status, "ok", shown)
        return shown

    def assert_fails(self, code, cause, **options):
        status, shown = self.type_in(code, **options)
        self.assertEqual(status, "error", shown)
        self.assertIn(cause, shown)


class Mistakes(Kernel):
    def setUp(self):
        self.succeed(START)

    def values_of(self, name):
        shown = self.succeed(f"build(Schedule({name}), {{{name}}}, Target::cpu()).run({{}})[0]")
        return [float(word) for word in shown.split()[1:]]

    def test_after_each_kind_the_corrected_cell_gives_the_right_result(self):
        self.assertEqual(self.succeed(SQUARES), "")
        cell = 'Tensor z = compute("z", {3}, [&](Expr i) { return %s; });'

        self.assert_fails(cell % "y(j) + 1", "use of undeclared identifier 'j'")
        self.succeed(cell % "y(i) + 1")
        self.assertEqual(self.values_of("z"), [1, 2, 5])

        self.assert_fails(cell % "y(i) + std::vector<int>{2}", "invalid operands")
        self.succeed(cell % "y(i) + 2")
        self.assertEqual(self.values_of("z"), [2, 3, 6])

        self.assert_fails((cell % "y(i) + 3").replace("; }", "; "), "expected")
        self.succeed(cell % "y(i) + 3")
        self.assertEqual(self.values_of("z"), [3, 4, 7])

        cell = (
            "Schedule s(z);\ns[z].bind(s[z].split(s[z].axis(0), %d).inner, thread_x);\n"
            "Module m = build(s, {z}, Target::cuda());"
        )
        self.assert_fails(cell % 4096, "the limit is 1024")
        self.succeed(cell.replace("Module m", "Module other") % 64)
        self.assertIn("in 64  [thread_x]", self.succeed("other"))

        self.assert_fails("show(m);", "use of undeclared identifier 'm'")
        self.succeed(cell % 32)
        self.assertIn("in 32  [thread_x]", self.succeed("show(m);"))
        self.assertEqual(self.values_of("z"), [3, 4, 7])
        self.assertIn(">7</td>", self.html)

    def test_errors_of_heddle_and_of_halide_have_their_message(self):
        self.succeed(SQUARES)
        for code, cause in [
            ("pad(y, {1, 2, 3});", "has 3 values"),
            ("Expr(1.5f) & Expr(2.5f);", "bitwise and must be an integer"),
            ('compute("z", {3}, [](Expr i) { return Expr(1.5f) & Expr(2.5f); });', "z: "),
            ('expect(1 > 2, "one is more than two");', "one is more than two"),
        ]:
            caught = (
                f"try {{ {code} }} catch (const std::exception& e) {{ std::cout << e.what(); }}"
            )
            self.assertIn(cause, self.succeed(caught + "\nstd::cout << std::flush;"))

    def test_a_tensor_and_all_the_results_of_a_run_can_be_shown(self):
        self.succeed(SQUARES)
        for cell in "y", "show(y);", "std::vector<Tensor>{y}":
            self.assertRegex(self.succeed(cell), r"^y: i32\[3\]\n.*only a definition")
        run = "build(Schedule(y), {y}, Target::cpu()).run({})"
        for cell in run, f"show({run});", f"std::vector<Array> all = {run};\nall":
            self.assertRegex(self.succeed(cell), r"^\[0\]: i32\[3\]\s+0\s+1\s+4$")

    def test_a_lambda_of_ints_gets_its_cause_and_not_every_step_of_the_template(self):
        status, shown = self.type_in('compute("z", {3}, [](int i) { return i; });')
        self.assertEqual(status, "error")
        self.assertIn("one Expr for each axis", shown)
        self.assertEqual(shown.count("in instantiation of"), 2, shown)

    def test_one_time_can_be_shown(self):
        self.succeed('Tensor x = placeholder("x", {8}, f32), twice = x * 2;')
        with tempfile.TemporaryDirectory() as folder:
            time = f'time_on_gpu("twice", default_schedule(twice), {{x, twice}}, "{folder}/times")'
            for cell in f"show({time});", time:
                self.assertRegex(self.succeed(cell), "^twice: (no GPU here|.* µs)")


class Undoing(Kernel):
    """Without Heddle's headers, which take most of the time of a new cling."""

    def test_an_exception_a_crash_and_an_interrupt_each_leave_the_state_as_it_was(self):
        self.succeed("#include <cstdlib>\n#include <iostream>\n#include <unistd.h>\nint count = 1;")
        self.succeed('++count;\nstd::cout << "only once" << std::endl;')
        self.assert_fails('++count;\nthrow std::runtime_error("thrown");', "thrown")
        self.assertEqual(self.succeed("count"), "2")
        self.assert_fails("++count;\nabort();", "cling ended: Aborted")
        self.assertEqual(self.succeed("count"), "2")
        self.assert_fails(
            '++count;\nstd::cout << "asleep" << std::endl;\nwhile (true) sleep(1);',
            "Interrupted",
            on_text=lambda text: "asleep" in text and self.manager.interrupt_kernel(),
        )
        self.assertEqual(self.succeed("count"), "2")

    def test_a_name_is_completed(self):
        self.succeed("#include <iostream>")
        completed = self.client.complete("std::cou", reply=True, timeout=600)
        self.assertIn("cout", completed["content"]["matches"])

    def test_an_earlier_cell_that_fails_when_it_runs_again_is_named(self):
        self.succeed("#include <fstream>\nint before = 1;")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "data").touch()
            self.succeed(f'if (!std::ifstream("{folder}/data")) throw std::runtime_error("gone");')
        self.assert_fails("typo;", "undeclared identifier 'typo'")
        self.assert_fails("before", "failed when it was run again to undo an error (gone)")
        self.assertEqual(self.succeed("before"), "1")


class Prompt(unittest.TestCase):
    def test_has_heddle_loaded(self):
        done = subprocess.run(
            launch.prompt_command(),
            input=SQUARES + "\nshow(build(Schedule(y), {y}, Target::cpu()).run({})[0]);\n",
            env=os.environ | launch.environment(),
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertRegex(done.stdout, r"i32\[3\]\s+0\s+1\s+4")


class Committed(unittest.TestCase):
    def setUp(self):
        paths = sorted(launch.NOTEBOOKS.glob("*.ipynb"))
        self.lessons = {path: nbformat.read(path, as_version=4) for path in paths}

    def test_the_manual_lists_each(self):
        listed = re.findall(r"(\w+\.ipynb)\)", (ROOT / "docs/notebooks.md").read_text())
        self.assertEqual(listed, [path.name for path in self.lessons])

    def test_each_has_its_outputs_checks_itself_and_ends_with_an_exercise(self):
        for path, lesson in self.lessons.items():
            code = [cell for cell in lesson.cells if cell.cell_type == "code"]
            if lesson.metadata.kernelspec.name == "heddle":
                self.assertEqual(code[0].source, START, path)
            self.assertEqual([c.execution_count for c in code], [*range(1, len(code) + 1)], path)
            self.assertIn("✓", "".join(o.get("text", "") for c in code for o in c.outputs), path)
            self.assertTrue(lesson.cells[-1].source.startswith("## Exercise"), path)
            self.assertNotIn(str(ROOT), path.read_text())

    def test_the_terms_of_the_gpu_are_defined_where_they_first_appear(self):
        cells = [cell for lesson in self.lessons.values() for cell in lesson.cells]
        for term in "block", "warp", "lane", "PTX", "sector", "grade", "floor":
            first = next(c.source for c in cells if re.search(rf"\b{term}s?\b", c.source))
            self.assertRegex(first, rf"\*\*{term}s?\*\*")


if __name__ == "__main__":
    unittest.main()
