"""Directives, the tuner and bundles from Python."""

import inspect
import re
import sys
from pathlib import Path

import heddle as hd
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, InFolder, run

RUNNER = sys.executable, str(Path(__file__).with_name("stand_in_runner.py"))


def tunable(x):
    y = x * 3

    def schedule(s):
        threads = s.knob("threads", [256, 32, 64, 2048])
        s.constrain(threads <= 1024, "a block has at most 1024 threads")
        block, thread = s[y].split(s[y].fuse_all(), threads)
        s[y].bind(block, "block_x").bind(thread, "thread_x")

    return hd.Scheduled(y, schedule)


class Schedules(InFolder):
    def test_python_has_every_directive_of_the_header(self):
        header = (ROOT / "schedules/include/heddle/schedule.h").read_text()
        for cls in hd.Stage, hd.Schedule:
            public = re.search(rf"class {cls.__name__} {{(.*?)private:", header, re.DOTALL)[1]
            declared = set(re.findall(r"^  [\w:<>&]+ ([a-z_]+)\(", public, re.MULTILINE))
            self.assertGreater(len(declared), 10)
            self.assertLessEqual(declared, {name for name, _ in inspect.getmembers(cls)})

    def test_a_transpose_through_shared_memory_runs_and_is_graded_on_sim(self):
        x = hd.placeholder("x", (hd.Size("n"), 64), hd.f32)
        y = hd.compute(x.shape[::-1], lambda i, j: x[j, i], name="y")
        s = hd.Schedule(y)
        down, across, row, column = s[y].tile(s[y].axis(0), s[y].axis(1), 32, 32)
        s[y].bind(down, "block_y").bind(across, "block_x")
        s[y].bind(row, "thread_y").bind(column, "thread_x")
        untiled = s.copy()
        tile = s[s.cache_read(x, "shared")]
        tile.compute_at(across).row_pitch(33)
        tile.bind(tile.axis(0), "thread_y").bind(tile.axis(1), "thread_x")

        values = np.random.rand(96, 64).astype("f4")
        slow, fast = (hd.build(each, [x, y], hd.Target.sim()) for each in (untiled, s))
        assert_array_equal(fast(values), values.T)
        (before,), (after,) = slow.grade(values).kernels, fast.grade(values).kernels
        self.assertEqual((after.sectors_touched * 32, after.bank_conflicts), (2 * values.nbytes, 0))
        self.assertGreater(before.sectors_touched, 4 * after.sectors_touched)
        for shown, text in [
            (s, "thread_x"),
            (fast, "thread_x"),
            (fast.view_cuda(), "sync_"),
            (fast.view_threads(values, tensor="y"), "block"),
            (hd.heat_map(values[:2, :2] * 0 + 7, "sevens"), "sevens"),
        ]:
            self.assertRegex(shown._repr_html_(), f"(?s)^<.*{text}")

    def test_a_specialization_keeps_its_schedule_alive(self):
        n = hd.Size("n", least=1)
        x, gain = hd.placeholder("x", (n, 256), hd.f32), hd.Scalar("gain", hd.f32)
        y = hd.reduce(n, 256, hd.Reducer.sum, lambda i, k: x[i, k] * gain, name="y")
        s = hd.Schedule(y)
        few = s.specialize(n < 4)[y]
        few.bind(few.axis(0), "block_x").reduce_across(few.reduce_axis(), "thread_x", 64, 4)
        built = hd.build(s, [x, gain, ("sums", y)], hd.Target.sim())
        del s
        self.assertIn("in 64  [thread_x]", repr(few.schedule))
        values, sums = np.random.rand(3, 256).astype("f4"), np.zeros(3, "f4")
        self.assertIs(built(values, 2, sums=sums), sums)
        assert_allclose(sums, values.sum(1) * 2, rtol=1e-5)
        self.assertIn("case1_dense", built.describe_call(values, 2))
        with self.assertRaisesRegex(hd.Error, f"^{__file__}:.*already"):
            few.bind(few.axis(0), "block_y")

    def test_a_tuned_operator_is_saved_as_a_bundle_and_as_c(self):
        operator = hd.operator(tunable, records=self.folder / "records.jsonl")
        x, trials = np.ones((100, 8), "f4"), []
        self.assertIn("in 256  [thread_x]", operator.build(x, target=hd.Target.cuda()).loops())
        options = hd.TuneOptions(runner=RUNNER, on_progress=lambda now: trials.append(now[0]))
        result = operator.tune(x, options=options)
        self.assertEqual((result.best["knobs"], result.pruned), ({"threads": "64"}, 1))
        self.assertEqual(max(trials), 3)
        self.assertRegex(result._repr_html_(), "<svg.*>256</text>")

        built = operator.build(x, target=hd.Target.cuda())
        self.assertIn("in 64  [thread_x]", built.loops())
        built.save(self.folder / "thrice.heddle")
        loaded = hd.load(self.folder / "thrice.heddle")
        self.assertEqual(loaded.output_shapes(x[:5]), {"out": (5, 8)})
        built.embed("thrice", self.folder)
        headers = ROOT / "runtime/include", next(ROOT.glob(".deps/**/tvm_ffi/include"))
        run("cc", "-fsyntax-only", *(f"-I{each}" for each in headers), self.folder / "thrice.c")

    def test_an_exception_in_a_schedule_comes_out_of_the_tuner_as_it_is(self):
        broken = hd.operator(lambda x: hd.Scheduled(x * 2, lambda s: {}["missing"]))
        with self.assertRaisesRegex(KeyError, "missing"):
            broken.tune(np.ones(8, "f4"), options=hd.TuneOptions(runner=RUNNER))
