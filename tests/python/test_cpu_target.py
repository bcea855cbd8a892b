"""The cpu target on tensors large enough for many tiles, parts and threads."""

import ctypes
import itertools
import mmap
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import heddle as hd
import numpy as np
from support import InFolder, run


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


# An operator, and its meaning in NumPy.
CASES = {
    "columns": (lambda x: x.sum(0), lambda x: x.sum(0)),
    "rows": (lambda x: x.sum(1), lambda x: x.sum(1)),
    "all": (lambda x: x.sum(), lambda x: x.sum()),
    "positions": (lambda x: x.argmax(0), lambda x: x.argmax(0)),
    "softmax": (lambda x: x.softmax(1), softmax),
    "down": (lambda x: x.cumsum(0), lambda x: x.cumsum(0)),
    "along": (lambda x: x.cumsum(1), lambda x: x.cumsum(1)),
    "turned": (lambda x: x.T.contiguous(), lambda x: x.T),
    "padded": (
        lambda x: hd.pad(x, (2, 1, 1, 2), "reflect"),
        lambda x: np.pad(x, ((1, 2), (2, 1)), "reflect"),
    ),
    "strided": (lambda x: x[::2, 1::3] * 2, lambda x: x[::2, 1::3] * 2),
}
# Each is a little over a power of two, so the last tile, part and vector are short.
SHAPES = (3, 131_101), (131_101, 3), (531, 1031)


def tensor_of(shape):
    return np.random.default_rng(0).random(shape, "f4")


def forbid_page(address):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), mmap.PAGESIZE, 0) == 0


def between_unreadable_pages(values, at_end):
    """A copy whose last byte, or else whose first, lies next to memory that may not be read."""
    page = mmap.PAGESIZE
    room = -(-values.nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, room + 2 * page), "u1")
    for offset in 0, page + room:
        forbid_page(block.ctypes.data + offset)
    start = page + (room - values.nbytes if at_end else 0)
    copy = block[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


class CpuTarget(InFolder):
    def test_results_are_right_and_have_the_same_bits_on_any_number_of_threads(self):
        for name, (function, meaning) in CASES.items():
            operator = hd.operator(function)
            for x in map(tensor_of, SHAPES):
                with self.subTest(name, shape=x.shape):
                    results = []
                    for threads in "1", "2", "7":
                        with mock.patch.dict(os.environ, HL_NUM_THREADS=threads):
                            results.append(operator(x))
                    np.testing.assert_allclose(results[0], meaning(x.astype("f8")), rtol=2e-6)
                    self.assertEqual({y.tobytes() for y in results}, {results[0].tobytes()})

    def test_threads_share_an_exact_sum_into_bins(self):
        summed = hd.operator(lambda x, index, terms: x.scatter_add(0, index, terms))
        dice = np.random.default_rng(1)
        index = np.tile(dice.integers(0, 99, 300_001), 2)
        for dtype, orders in ("f2", 8), ("f4", 4), ("f4", 120):
            # All cancel, wherever the threads' parts end, but for a last term in bin 7.
            half = dice.random(300_001) * 2.0 ** dice.integers(-orders, orders, 300_001)
            terms = np.concatenate([half, -half, [3]]).astype(dtype)
            for threads in "1", "2", "7":
                with mock.patch.dict(os.environ, HL_NUM_THREADS=threads):
                    y = summed(np.full(100, 0.5, dtype), np.append(index, 7), terms)
                np.testing.assert_array_equal(y, np.where(np.arange(100) == 7, 3.5, 0.5))

    def test_looking_ahead_for_gathered_rows_reads_no_index_outside_its_tensor(self):
        def in_bags(table, index):
            offsets = hd.arange(index.shape[0] // 4).long() * 4
            return hd.embedding_bag(table, hd.Bags(index, offsets), "sum")

        def by_fours(table, index):
            return table[index].reshape(-1, 4, table.shape[1]).sum(1)

        cases = {
            "rows": (lambda table, index: table.index_select(0, index), lambda t, i: t[i]),
            "from the end": (lambda t, i: t.index_select(0, i.flip(0)), lambda t, i: t[i[::-1]]),
            "twice": (lambda t, i: t.index_select(0, i.index_select(0, i)), lambda t, i: t[i[i]]),
            "summed": (lambda t, i: t.index_select(0, i).sum(0), lambda t, i: t[i].sum(0)),
            "bags": (in_bags, by_fours),
        }
        dice = np.random.default_rng(2)
        table = dice.integers(-9, 9, (100, 70)).astype("f4")
        for name, (function, meaning) in cases.items():
            operator = hd.operator(function)
            for count, step, at_end in itertools.product((0, 4, 100), (1, 2, -1), (True, False)):
                with self.subTest(name, count=count, step=step, at_end=at_end):
                    values = dice.integers(0, max(count, 1), count * abs(step))
                    index = between_unreadable_pages(values, at_end)[::step]
                    np.testing.assert_array_equal(operator(table, index), meaning(table, index))

    def test_looking_ahead_reads_nothing_between_the_rows_of_an_index(self):
        pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), "i8").reshape(3, -1)
        index, table = pages[::2], tensor_of((9, 64))
        index[...] = np.arange(index.shape[1]) % 9
        forbid_page(pages[1].ctypes.data)
        rows = hd.operator(
            lambda t, i: hd.compute((*i.shape, 64), lambda b, k, j: t.read_or((i[b, k], j), 0))
        )
        np.testing.assert_array_equal(rows(table, index), table[index])

    def test_short_rows_of_each_length_are_padded(self):
        x = hd.placeholder("x", [hd.Size("n"), hd.Size("m")], hd.f32)
        y = hd.pad(x, (2, 1), "replicate")
        module = hd.build(hd.default_schedule(y), [x, y], hd.Target.cpu())
        for width in range(1, 30):
            given = between_unreadable_pages(tensor_of((5, width)), at_end=True)
            np.testing.assert_array_equal(module(given), np.pad(given, ((0, 0), (2, 1)), "edge"))

    def test_a_row_whose_length_is_a_product_of_sizes_and_more(self):
        x = hd.placeholder("x", [hd.Size("n"), hd.Size("a"), hd.Size("b")], hd.f32)
        y = hd.pad(x.reshape(x.shape[0], -1), (2, 3)) + 1
        given = np.arange(24, dtype="f4").reshape(2, 3, 4)
        got = hd.build(hd.default_schedule(y), [x, y], hd.Target.cpu())(given)
        np.testing.assert_array_equal(got, np.pad(given.reshape(2, 12), ((0, 0), (2, 3))) + 1)

    def test_a_call_that_the_fast_variant_cannot_take_gets_the_general_one(self):
        def resized(x):
            return hd.compute((50_000,), lambda i: x[(i.long() * x.shape[0] // 50_000).int()])

        x = np.arange(100_000, dtype="f4")
        np.testing.assert_array_equal(hd.operator(resized)(x), x[::2])
        last = hd.operator(lambda x, k: x[-k:] + 0)
        for k in 2, 3, 2**31 - 2:
            np.testing.assert_array_equal(last(x, k), x[-k:])

    def test_an_i64_index_may_be_clamped_to_a_size(self):
        table = hd.placeholder("table", [hd.Size("n")], hd.f32)
        v = hd.placeholder("v", [3], hd.i64)
        y = hd.compute([3], lambda i: table[hd.clamp(v[i], 0, table.shape[0] - 1).int()])
        module = hd.build(hd.default_schedule(y), [table, v, y], hd.Target.cpu())
        got = module(np.arange(5, dtype="f4"), np.array([3, 2**32 + 1, -1]))
        np.testing.assert_array_equal(got, [3, 4, 0])

    def test_threads_of_the_caller_may_call_at_once(self):
        columns, x = hd.operator(lambda x: x.sum(0)), np.ones(SHAPES[2], "f4")
        with ThreadPoolExecutor(4) as pool:
            for factor, y in enumerate(pool.map(lambda k: columns(x * k), range(40))):
                np.testing.assert_array_equal(y, factor * len(x))

    def test_the_child_of_a_fork_has_threads_of_its_own(self):
        script = """import os, heddle as hd, numpy as np
total, x = hd.operator(lambda x: x.sum()), np.ones(1 << 20, "f4")
total(x)
if os.fork() == 0:
    print(int(total(x)), len(os.listdir("/proc/self/task")), flush=True)
    os._exit(0)
os.wait()"""
        done = run("timeout", "60", sys.executable, "-c", script, HL_NUM_THREADS="3")
        self.assertEqual(done.stdout, "1048576 3\n")

    def test_another_process_takes_a_kernel_from_the_disk_only_if_it_is_the_same(self):
        script = """import os, sys, heddle as hd, numpy as np
function = eval("lambda x, y: " + sys.argv[1])
print(hd.operator(function)(np.full(2, 3.0), np.full(2, 5.0))[0], len(os.listdir(sys.argv[2])))"""
        printed = [
            run(sys.executable, "-c", script, text, self.folder, HEDDLE_CACHE=str(self.folder))
            for text in ("x * 2 - y", "x * 2 - y", "x * 2 - x", "x * 2.5 - y")
        ]
        self.assertEqual(
            [done.stdout for done in printed], ["1.0 1\n", "1.0 1\n", "3.0 2\n", "2.5 3\n"]
        )
