"""Each part of the DSL from Python, on `cpu`, against NumPy."""

import inspect
import unittest

import heddle as hd
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(7)


def floats(*shape):
    return random.standard_normal(shape).astype("f4")


class Language(unittest.TestCase):
    def agree(self, cases, *arrays):
        """Each case is a pair of a definition and its reference. All make one operator."""
        results = hd.operator(lambda *given: [case(*given) for case, _ in cases])(*arrays)
        for (case, reference), got in zip(cases, results, strict=True):
            with self.subTest(inspect.getsource(case).strip()):
                want = np.asarray(reference(*arrays))
                self.assertEqual((got.shape, got.dtype.kind), (want.shape, want.dtype.kind))
                assert_allclose(got, want, rtol=2e-5, atol=2e-6)

    def alike(self, spellings, *arrays):
        self.agree([(each, each) for each in spellings], *arrays)

    def test_operators_of_tensors_and_of_their_elements_mean_what_numpys_do(self):
        spellings = [
            lambda a, b, k: 2 - a * b + 1 / b,
            lambda a, b, k: -a % 1.5 + a // b + abs(b) ** 1.5,
            lambda a, b, k: k // -3 + k % -3 + 7 // (k | 1) + k % (k | 1) + k / 4,
            lambda a, b, k: (~k & 5 ^ k << 2) + (k >> 1) + k**2,
            lambda a, b, k: (a < b) & (k != 0) | (k == 2) ^ (a <= 0.5),
        ]
        arrays = floats(9), floats(9), np.arange(-4, 5, dtype="i4")
        self.alike(spellings, *arrays)

        def by_element(f):
            return lambda *x: hd.compute(x[0].shape, lambda i: f(*(each[i] for each in x)))

        self.agree([(by_element(each), each) for each in spellings], *arrays)

    def test_each_function_is_the_one_that_it_names(self):
        of_numpy = "abs floor ceil trunc round sqrt exp exp2 expm1 log log2 log1p sin cos tan sinh"
        of_numpy += " cosh tanh asin acos atan asinh atanh"
        x = np.linspace(0.1, 0.9, 5, dtype="f4")
        for name in of_numpy.split():
            self.assertEqual(getattr(hd.placeholder("x", 5, hd.f32), name)().name, name)
        got = hd.operator(lambda x: hd.stack([getattr(hd, f)(x) for f in of_numpy.split()]))(x)
        assert_allclose(got, [getattr(np, f)(x) for f in of_numpy.split()], rtol=1e-5)

    def test_a_number_takes_the_type_of_the_value_beside_it(self):
        x, n = hd.placeholder("x", 4, hd.bf16), hd.Size("n")
        byte = hd.placeholder("byte", 4, hd.u8)
        for value, dtype in [
            (x[0] * 0.1, hd.bf16),
            (x[0] / n, hd.bf16),
            (x * n**-0.5, hd.bf16),
            (x[0] * hd.Scalar("gain", hd.f32), hd.f32),
            (byte[0] + n, hd.u8),
            (hd.where(byte[0] > 3, x[1], 0), hd.bf16),
            (n // 2 + 1, hd.i32),
            (n / 2, hd.f64),
        ]:
            self.assertEqual(value.dtype, dtype)

    def test_a_product_of_sizes_does_not_wrap(self):
        product = hd.operator(lambda x: x[:1] + x.shape[0] * x.shape[0] * 3)
        self.assertEqual(product(np.zeros(70_000))[0], 3 * 70_000**2)

    def test_arithmetic_on_sizes_is_pythons(self):
        def of_size(n):
            pairs = n * (n - 1)
            return pairs // 2, pairs // -7, pairs % 999, n << 16, pairs >> 1, abs(pairs), pairs > 0

        operator = hd.operator(lambda x: [x[:1] + each for each in of_size(x.shape[0])])
        self.assertEqual([y[0] for y in operator(np.zeros(50_000))], [*of_size(50_000)])

    def test_a_function_of_a_number_has_the_digits_of_a_python_float(self):
        scaled = hd.operator(lambda x: x * hd.rsqrt(x.shape[0]) * hd.log(10))
        assert_allclose(scaled(np.ones(5)), 5**-0.5 * np.log(10), rtol=1e-15)

    def test_a_type_equals_numpys_names_for_it(self):
        self.assertTrue(hd.f32 == np.float32 and hd.i8 == np.dtype("int8"))
        self.assertFalse(hd.f32 != np.float32 or hd.f32 in (np.float64, hd.f16, None))

    def test_indexing_and_shapes(self):
        x, rows = floats(4, 6, 3), np.array([[3, 0], [1, 1]])
        self.alike(
            [
                lambda x, rows: x[1:, ::2, -1],
                lambda x, rows: x[..., None, 1],
                lambda x, rows: x[-1, -2, 0] * x[0],
                lambda x, rows: x[:, rows],
                lambda x, rows: x.reshape(-1, 9).T,
            ],
            x,
            rows,
        )
        self.agree(
            [
                (
                    lambda x: x.transpose(0, -1).flatten(1),
                    lambda x: x.swapaxes(0, 2).reshape(3, -1),
                ),
                (lambda x: hd.cat(x.chunk(2, 1)[::-1], 1), lambda x: np.roll(x, 3, 1)),
                (lambda x: x.flip(0, 2).roll(1, 1), lambda x: np.roll(x[::-1, :, ::-1], 1, 1)),
                (lambda x: x[:, :1].expand(-1, 2, -1), lambda x: x[:, [0, 0]]),
                (lambda x: x[:, :1].squeeze(), lambda x: x[:, 0]),
                (lambda x: hd.pad(x, (1, 0), "reflect"), lambda x: x[..., [1, 0, 1, 2]]),
            ],
            x,
        )

    def test_reductions_and_sorts(self):
        def softmax(x):
            return np.exp(x) / np.exp(x).sum(1, keepdims=True)

        self.agree(
            [
                (lambda x: x.sum(), lambda x: x.sum()),
                (lambda x: x.std(0), lambda x: x.std(0, ddof=1)),
                (lambda x: x.log_softmax(1), lambda x: np.log(softmax(x))),
                (lambda x: x.max(1).values, lambda x: x.max(1)),
                (lambda x: x.min(0, True).indices, lambda x: x.argmin(0, keepdims=True)),
                (
                    lambda x: (x > 1).any(1) ^ (x < 2).all(1),
                    lambda x: (x > 1).any(1) ^ (x < 2).all(1),
                ),
                (lambda x: x.cumsum(1).clamp(max=0.5), lambda x: x.cumsum(1).clip(max=0.5)),
                (lambda x: x.topk(2).indices, lambda x: np.argsort(-x)[:, :2]),
            ],
            floats(5, 7),
        )

    def test_reducers_scans_and_folds(self):
        affine = hd.Reducer(
            (1, 0), lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), is_commutative=False
        )
        norm = hd.Reducer(0, lambda a, b: a + b, enter=lambda v, _: v * v, result=hd.sqrt)

        def recurrence(a):
            return [
                np.sum(a[: i + 1] * [a[j + 1 : i + 1].prod() for j in range(i + 1)])
                for i in range(6)
            ]

        def powers(a):
            return hd.compute(a.shape, lambda i: hd.fold(i, 1.0, lambda p, _: p * a[i]))

        def after(a):
            return hd.scan(a, None, hd.Reducer.sum, exclusive=True, reverse=True)

        self.agree(
            [
                (lambda a: hd.scan([a, a], 0, affine)[1], recurrence),
                (lambda a: hd.reduce((), a.shape, norm, lambda k: a[k]), np.linalg.norm),
                (lambda a: hd.reduce_axis(a, 0, hd.Reducer.mean_and_variance)[1], np.var),
                (after, lambda a: a.sum() - a.cumsum()),
                (lambda a: hd.scan_total(after(a)), np.sum),
                (powers, lambda a: a ** np.arange(6)),
                (lambda a: hd.shuffle_xor(a[:4], 0, 1), lambda a: a[[1, 0, 3, 2]]),
            ],
            floats(6),
        )

    def test_coordinates_may_be_divided_by_sizes(self):
        @hd.operator
        def tiled(x, like):
            n = x.shape[0]
            return hd.compute(like.shape, lambda i: x[i % n] + x.read_or(i // n, 0))

        x, at = floats(3), np.arange(11)
        assert_allclose(tiled(x, at), x[at % 3] + np.append(x, 0)[at // 3], rtol=1e-6)

    def test_entries_segments_and_groups(self):
        values, keys, offsets = floats(8), np.array([2, 0, 2, 3, 0, 2, 3, 3]), np.array([0, 3, 3])

        def entry(v, k):
            return lambda e: hd.Placed(k[e], v[e], where=e != 1)

        def sums(v, k, _):
            return np.bincount(np.delete(k, 1), np.delete(v, 1), 5)

        def counted(v, k, _):
            return hd.combine_into(
                hd.zeros(5), v.shape, entry(v, k), hd.Reducer.sum, lambda _, s, count: s + count
            )

        def by_group(v, k, _):
            groups = hd.group_keyed(8, 5, lambda e: hd.Keyed(k[e], where=e != 1))
            return hd.reduce_segments(
                groups.segments(), (), hd.Reducer.sum, lambda p: v[groups.entry(p)]
            )

        def by_segment(v, _, o):
            return hd.reduce_segments(hd.segments_of(o, 8), (), hd.Reducer.sum, lambda p: v[p])

        self.agree(
            [
                (lambda v, k, _: hd.accumulate(hd.zeros(5), v.shape, entry(v, k)), sums),
                (counted, lambda *given: sums(*given) + np.array([1, 0, 3, 3, 0])),
                (by_group, sums),
                (by_segment, lambda v, *_: [v[:3].sum(), 0, v[3:].sum()]),
                (lambda _, k, o: hd.group_by(k, 5).order, lambda _, k, o: k.argsort(stable=True)),
                (
                    lambda v, *_: hd.place(9, 8, lambda e: hd.Placed(e + 1, v[e]), fill=2),
                    lambda v, *_: np.append(2, v),
                ),
                (
                    lambda v, *_: hd.place_into(v, 2, lambda e: hd.Placed(e * 7, v[e] * 0)),
                    lambda v, *_: v * [0, 1, 1, 1, 1, 1, 1, 0],
                ),
            ],
            values,
            keys,
            offsets,
        )

    def test_an_update_rule_overwrites_only_the_rows_that_bags_name(self):
        @hd.operator
        def step(table, index, grad, lr):
            def sgd(rows):
                kept.append(rows)
                return rows.as_stored(0, rows.state[0] - lr * rows.gradient)

            table.copy_(hd.update_rows([table], hd.Bags(index), grad, sgd)[0])

        kept, table, index, grad = [], floats(6, 4), np.array([[1, 4], [4, 4]]), floats(2, 4)
        want = table.copy()
        np.subtract.at(want, index, 0.5 * grad[:, None])
        self.assertIsNone(step(table, index, grad, 0.5))
        assert_allclose(table, want, rtol=1e-6)
        with self.assertRaisesRegex(hd.Error, "as_stored may be called only while its rule runs"):
            kept[0].as_stored(0, kept[0].gradient)

    def test_gradients_and_their_rules(self):
        @hd.operator
        def derived(x, dy):
            through = hd.custom_gradient(x.round(), x, lambda g: g * 3)
            return hd.gradients(x.sin() * hd.stop_gradient(x) + through, dy, x)[0]

        x, dy = floats(5), floats(5)
        assert_allclose(derived(x, dy), dy * (np.cos(x) * x + 3), rtol=1e-5)

    def test_a_users_check_is_a_fault_with_its_details(self):
        @hd.operator
        def checked(x):
            def element(i):
                return hd.where(hd.check_data(x[i] >= 0, "{} at {} is negative", x[i], i), x[i], 0)

            return hd.compute(x.shape, element)

        assert_array_equal(checked(np.array([1, 2])), [1, 2])
        with self.assertRaisesRegex(hd.Error, "-5 at 1 is negative"):
            checked(np.array([1, -5]))

    def test_errors_name_their_cause_and_the_users_line(self):
        x = hd.placeholder("x", (hd.Size("n"), 3), hd.f32)
        for mistake, kind, text in [
            (lambda: x + hd.zeros(4), hd.Error, "size 4 on axis -1, which does not broadcast"),
            (lambda: hd.compute(3, lambda j: 1 if j > 1 else 0), hd.Error, r"where\(c, a, b\)"),
            (
                lambda: hd.compute(3, lambda j: x),
                TypeError,
                "expected an Expr or a number, but got T",
            ),
            (lambda: x * np.ones(3), TypeError, "numpy.ndarray; pass it to the operator as an arg"),
            (lambda: hd.pad(x, (1, 1), "wrap"), hd.Error, "'wrap' is not one of constant, repl"),
            (lambda: x.transpose(0, 2), hd.Error, "x has rank 2, so it has no axis 2"),
            (
                lambda: hd.place(3, 3, lambda i: (i, 1.0)),
                hd.Error,
                "must be a Placed, but is a tuple",
            ),
            (lambda: bool(x > 0), hd.Error, "has no values while it is being defined"),
        ]:
            place = f"{__file__}:{mistake.__code__.co_firstlineno}: "
            with self.subTest(text), self.assertRaisesRegex(kind, f"^{place}.*({text})"):
                mistake()
        with self.assertRaisesRegex(TypeError, r"must be heddle.Bags\(indices, offsets\), not a"):
            hd.embedding_bag(x, hd.arange(3), hd.arange(2))
        with self.assertRaises(ZeroDivisionError):
            hd.compute(3, lambda i: 1 // 0)
