"""heddle.operator on NumPy's arrays: what it compiles, when, and what it refuses."""

import copy
import inspect
import pickle
import sys
import threading
import warnings
from typing import NamedTuple

import documents
import heddle as hd
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support import InFolder, run

DAEMON = """
import itertools, threading, time, heddle as hd, numpy as np
x, doubled, forever = np.ones((300, 3000)), hd.operator(lambda x: x * 2), itertools.count()
doubled(x)
thread = threading.Thread(target=lambda: all({work} is not None for _ in forever), daemon=True)
thread.start()
time.sleep({seconds})
print(thread.is_alive())
"""


@hd.operator
def doubled(x):
    return x * 2


class Pair(NamedTuple):
    first: object
    second: object


class Foreign:
    """An array of a library that Heddle knows only through DLPack."""

    def __init__(self, array):
        self.array = array
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array_namespace__(self):
        return type("Namespace", (), {"asarray": Foreign})


def recording(function):
    """The operator, and the arguments of each of its traces that came to an end."""
    seen = []

    def traced(*arguments):
        result = function(*arguments)
        seen.append(", ".join(map(repr, arguments)).replace("arguments", "x"))
        return result

    return hd.operator(traced), seen


class Forms(InFolder):
    def test_the_first_axis_is_open_at_once_and_another_once_it_changes(self):
        def centered(x, bias):
            assert x.shape[1:] == bias.shape
            return x - x.mean(0) + bias

        operator, seen = recording(centered)
        for rows, width in (3, 4), (9, 4), (4, 4), (0, 4), (5, 6), (7, 2), (1, 2), (1, 3):
            x, bias = np.random.rand(rows, width), np.random.rand(width)
            assert_allclose(operator(x, bias), x - x.sum(0) / max(rows, 1) + bias)
        shapes = ["n, 4], x_2: f64[4", "n, n_2], x_2: f64[n_2", "1, n], x_2: f64[n"]
        self.assertEqual(seen, [f"x: f64[{each}]" for each in shapes])

    def test_a_number_is_open_once_it_changes_and_gives_the_same_bits(self):
        def noisy(x, rate, seed):
            return hd.where(hd.uniform(x.shape, seed * 100_003) > rate, x / (1 - rate), 0)

        operator, seen = recording(noisy)
        x = np.random.rand(50).astype("f4")
        for given in (0.1, 1), (0.2, 30_000), (0.3, 2**40), (0.1, -1):
            assert_array_equal(operator(x, *given), hd.operator(noisy)(x, *given))
        self.assertEqual(seen, ["x: f32[n], 0.1, 1", "x: f32[n], x_2, x_3"])

    def test_what_python_needs_stays_a_constant_beside_what_is_open(self):
        operator, seen = recording(lambda x, dim, more: hd.pad(x.sum(dim), (0, more)))
        x = np.arange(24.0).reshape(4, 6)
        for dim, more in (0, 1), (1, 2), (1, 5):
            assert_array_equal(operator(x, dim, more), np.pad(x.sum(dim), (0, more)))
        self.assertEqual(seen[-1], "x: f64[n, 6], 1, x_3")

    def test_a_number_means_the_same_once_it_is_open(self):
        for function in (
            lambda x, k: x * (isinstance(k, int) + 2 * isinstance(k, float)),
            lambda x, k: x * {1: 7}.get(k, 0) + (x.shape[0] in {3}),
            lambda x, k: x * 2**k,
            lambda x, k: x[:, :k].squeeze(1),
            lambda x, k: x[k + 1 :].squeeze(0),
        ):
            operator, x = hd.operator(function), np.arange(12).reshape(3, 4)
            for k in 2, 3, 1:
                operator(x, k)
            want = function(x, 1)
            with self.subTest(inspect.getsource(function)):
                assert_array_equal(operator(x, 1), want, strict=True)

    def test_a_slice_of_one_element_broadcasts_along_an_open_axis(self):
        def function(x, library=hd):
            return x - x[:1], x - x[-1:], library.ones_like(x[2:3])

        operator, seen = recording(function)
        for rows in 3, 5, 8, 2, 0:
            x = np.random.rand(rows, 4)
            for got, want in zip(operator(x), function(x, np), strict=True):
                assert_array_equal(got, want, strict=True)
        self.assertEqual({*seen}, {"x: f64[n, 4]", "x: f64[2, 4]", "x: f64[0, 4]"})

    def test_minus_zero_is_another_constant(self):
        filled = hd.operator(lambda x, value: hd.full_like(x, float(value)))
        signs = [np.signbit(filled(np.ones(2), value)[0]) for value in (0.0, -0.0)]
        self.assertEqual(signs, [False, True])

    def test_compiling_for_each_size_is_warned_of_with_its_cause(self):
        listed = hd.operator(lambda x: sum(x[i : i + 1] for i in range(x.shape[0])))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for size in range(2, 12):
                self.assertEqual(listed(np.ones(size)), size)
        (warning,) = caught
        self.assertIn("again for each value, since", str(warning.message))
        self.assertIn("Python needs the value of n", str(warning.message))
        self.assertEqual(warning.filename, __file__)


class Calls(InFolder):
    def test_the_manuals_python_runs(self):
        blocks = [b for b in documents.blocks() if b.kind == "runs after" and "torch" not in b.note]
        self.assertGreater(len(blocks), 4)
        names = {}
        for block in blocks:
            lines = "\n" * (block.line - 1)
            exec(f"import os; os.chdir({str(self.folder)!r}); {block.note}", names)
            exec(compile(lines + block.code, block.page, "exec"), names)

    def test_any_strides_work_and_an_output_keeps_the_layout(self):
        x = np.arange(24, dtype="i2").reshape(2, 3, 4)
        for view in (
            x.transpose(2, 0, 1),
            x[::-1, :, ::2],
            np.broadcast_to(x[0, 0], (3, 4)),
            x[0, 0, 0, ...],
        ):
            assert_array_equal(doubled(view), view * 2)
        self.assertEqual(doubled(x.transpose(2, 0, 1)).strides, x.transpose(2, 0, 1).strides)

    def test_arguments_and_results_may_be_nested(self):
        @hd.operator
        def mixed(pair, *more, scale=1):
            return {
                "sum": hd.stack([*pair, *more]).sum(0) * scale,
                "rest": Pair(None, [pair.first] * 2),
            }

        x = np.arange(3.0)
        got = mixed(Pair(x, x + 1), x + 2, scale=np.float32(2))
        assert_array_equal(got["sum"], 6 * x + 6)
        self.assertIsNone(got["rest"].first)
        one, two = got["rest"].second
        assert_array_equal([one, two], [x, x])
        self.assertFalse(np.shares_memory(one, two) or np.shares_memory(one, x))

    def test_an_operator_fuses_into_one_that_calls_it(self):
        twice = hd.operator(lambda x: doubled(doubled(x)))
        built = twice.build(np.ones(8, "f4"), target=hd.Target.sim())
        self.assertEqual(len(built.grade(np.ones(8, "f4")).kernels), 1)
        assert_array_equal(built(np.arange(70, dtype="f4")), np.arange(70) * 4)

    def test_an_overwritten_argument_is_returned_itself(self):
        @hd.operator
        def step(p, g):
            p -= 0.5 * g
            return p, p.sum()

        p = np.ones(4)
        same, total = step(p, np.arange(4.0))
        self.assertIs(same, p)
        assert_array_equal([*p, total], [1, 0.5, 0, -0.5, 1])
        p.flags.writeable = False
        with self.assertRaisesRegex(hd.Error, "p is written, but is read-only"):
            step(p, np.arange(4.0))

    def test_another_librarys_arrays_come_back_as_its_own(self):
        assert_array_equal(doubled(Foreign(np.arange(6)[::2])).array, [0, 4, 8])

    def test_operators_and_bundles_can_be_copied_and_pickled(self):
        self.assertIs(pickle.loads(pickle.dumps(doubled)), doubled)
        self.assertIs(copy.deepcopy(doubled), doubled)
        assert_array_equal(
            pickle.loads(pickle.dumps(hd.operator(hd.Tensor.flatten)))(np.eye(2)), [1, 0, 0, 1]
        )
        pad = hd.load(self.compile("pad", "x=f32[n]", pads="1,2"))
        for other in copy.deepcopy(pad), pickle.loads(pickle.dumps(pad)):
            self.assertEqual(other.output_shapes(np.ones(4, "f4")), {"out": (7,)})

    def test_threads_may_make_the_first_call_at_once(self):
        summed, results = hd.operator(lambda x: x.sum()), {}
        threads = [
            threading.Thread(target=lambda n=n: results.update({n: summed(np.ones(n))}))
            for n in range(2, 8)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(results, {n: n for n in range(2, 8)})

    def test_python_exits_cleanly_whatever_a_daemon_thread_is_doing(self):
        for work in [
            "doubled(x)",
            "hd.operator(lambda x: (x * time.time()).sum(0))(x)",
            "hd.operator(lambda x: hd.compute((4,), lambda i: any(False for _ in forever)))(x)",
        ]:
            for seconds in 0.01, 0.04, 0.08:
                script = DAEMON.format(work=work, seconds=seconds)
                with self.subTest(work=work, seconds=seconds):
                    done = run(sys.executable, "-c", script, HEDDLE_CACHE=self.folder)
                    self.assertEqual((done.stdout, done.stderr), ("True\n", ""))

    def test_loading_a_bundle_does_not_load_the_compiler(self):
        script = "import heddle; heddle.load, heddle.bf16; print(open('/proc/self/maps').read())"
        self.assertNotIn("libHalide", run(sys.executable, "-c", script).stdout)

    def test_an_error_of_a_build_or_of_a_later_call_points_at_its_definition(self):
        @hd.operator
        def faulty(x, y, reach):
            total = x + y
            return hd.compute(x.shape, lambda i: total[i + reach])

        first = faulty.function.__code__.co_firstlineno
        faulty(np.ones(3), np.ones(3), 0)
        with self.assertRaisesRegex(hd.Error, f"^{__file__}:{first + 2}: add: y has size 4"):
            faulty(np.ones(3), np.ones(4), 0)
        with self.assertRaisesRegex(
            hd.Error, f"^{__file__}:{first + 3}: map reads positions 1 to 3"
        ):
            faulty(np.ones(3), np.ones(3), 1)

    def test_a_method_is_refused(self):
        with self.assertRaisesRegex(hd.Error, "forward cannot be a method"):
            hd.operator(lambda self, x: x).__set_name__(object, "forward")

    def test_numpys_bool_is_a_number(self):
        assert_array_equal(hd.operator(lambda x, on: x * on)(np.ones(2), np.False_), [0, 0])

    def test_bad_calls_name_their_cause(self):
        x, stray = np.ones(4, "f4"), hd.placeholder("stray", 4, hd.f32)
        for function, arguments, text in [
            (lambda x: x, [x.astype("c8")], "no element type complex64"),
            (lambda x: x, [x.astype(">f4")], "no element type >f4"),
            (lambda x: x.to(hd.bf16), [x], "NumPy has no bfloat16"),
            (lambda x: 3, [x], "must return tensors, but returned a number"),
            (lambda x: x.shape[0], [x], "must return tensors, but returned a number"),
            (np.exp, [x], "made of a Python function, not of a ufunc"),
            (lambda x: x + 1, [np.ma.masked_less(x, 1)], "would lose its mask"),
            (lambda x: None, [x], "returns no tensor, and overwrites none"),
            (lambda x: x + stray, [x], "reads stray, which is none of its arguments"),
            (lambda x, y: x, [x, {1}], "must be hashable, but is a set"),
            (lambda n: hd.arange(n), [3], "needs a tensor among its arguments"),
            (lambda x, i: x[i], [x, np.array([0, 4])], r"holds 4 at position 1, outside \[0, 4\)"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(hd.Error, text):
                hd.operator(function)(*arguments)
