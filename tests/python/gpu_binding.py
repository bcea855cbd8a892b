"""The Python binding on PyTorch tensors. Needs a GPU."""

import importlib.util
import os
import sys
import unittest

import heddle
from support import SKIPPED, InFolder, has_gpu, heddle_command

if not has_gpu() or importlib.util.find_spec("torch") is None:
    sys.exit(SKIPPED)

import torch
import torch.nn.functional as F
from read_only import read_only


def randn(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


class Pad(InFolder):
    def setUp(self):
        super().setUp()
        self.path = self.compile("pad", "x=bf16[n,c,h,w]:0,2,3,1", pads="l,1,2,0", mode="reflect")
        self.pad = heddle.load(self.path)

    def check(self, result, x, left):
        self.assertTrue(torch.equal(result, F.pad(x, (left, 1, 2, 0), "reflect")))

    def test_takes_any_strides_and_keeps_channels_last(self):
        base = randn(2, 16, 9, 12)
        for x in (
            base.to(memory_format=torch.channels_last),
            base,
            base[:, 1:, :, ::2],
            base.requires_grad_(),
        ):
            result = self.pad(x, 3)
            self.check(result, x, 3)
            self.assertTrue(result.is_contiguous(memory_format=torch.channels_last))
        self.assertEqual(self.pad(randn(0, 3, 4, 4), 1).shape, (0, 3, 6, 6))

    def test_writes_into_a_given_output_and_allocates_nothing(self):
        x, out = randn(2, 16, 9, 12), randn(2, 16, 11, 14)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self.assertIs(self.pad(x, l=1, out=out), out)
        self.assertEqual(torch.cuda.max_memory_allocated(), before)
        self.check(out, x, 1)

    def test_runs_on_the_current_stream_and_in_a_graph(self):
        x = randn(2, 16, 9, 12)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = self.pad(x, 2)
        x.normal_()
        graph.replay()
        self.check(result, x, 2)

    def test_waits_for_earlier_work_on_a_side_stream(self):
        x, side = randn(2, 16, 9, 12), torch.cuda.Stream()
        self.pad(x, 2)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(100_000_000)
            result = self.pad(x.add_(1), 2)
        side.synchronize()
        self.check(result, x, 2)
        with self.assertRaisesRegex(heddle.Error, "take its current stream"):
            self.pad(x, 2, stream=side.cuda_stream)

    def test_takes_a_pytorch_with_no_exchange_api(self):
        class Old(torch.Tensor):
            __dlpack_c_exchange_api__ = None

        x = randn(2, 16, 9, 12)
        self.check(self.pad(x.as_subclass(Old), 3), x, 3)

    def test_tells_autograd_of_a_write_and_refuses_a_negated_view(self):
        x, out = randn(2, 16, 9, 12), randn(2, 16, 11, 14)
        for calls in 1, 2:  # the second takes the extension's shortcut
            self.pad(x, 1, out=out)
            self.assertEqual((x._version, out._version), (0, calls))
        with self.assertRaisesRegex(heddle.Error, "x is unknown or given twice"):
            self.pad(x, 1, x=x)
        with self.assertRaisesRegex(heddle.Error, "x is a lazily negated view"):
            self.pad(x._neg_view(), 1)

    def test_reads_a_read_only_tensor(self) -> None:
        x = randn(2, 16, 9, 12)
        for _ in range(2):  # the second meets the extension's shortcut
            self.check(self.pad(read_only(self, x), 3), x, 3)

    def test_refuses_a_wrong_device_or_dtype(self):
        with self.assertRaisesRegex(heddle.Error, "x must be on a CUDA device"):
            self.pad(randn(1, 1, 4, 4).cpu(), 1)
        with self.assertRaisesRegex(heddle.Error, "must have dtype bf16, but has f16"):
            self.pad(randn(1, 1, 4, 4).half(), 1)

    def test_the_command_line_runs_the_same_bundle(self):
        x, source, target = randn(1, 2, 3, 4), self.folder / "in", self.folder / "out"
        header = b'{"x":{"dtype":"BF16","shape":[1,2,3,4],"data_offsets":[0,48]}}'
        data = bytes(x.view(torch.uint8).flatten().tolist())
        source.write_bytes(len(header).to_bytes(8, "little") + header + data)
        done = heddle_command("run", self.path, source, "-o", target, "--set", "l=2")
        self.assertEqual(done.stderr, "ran on cuda\n")
        result = torch.frombuffer(bytearray(target.read_bytes()[-140:]), dtype=torch.bfloat16)
        self.check(result.cuda().view(1, 2, 5, 7), x, 2)


class Fp8(InFolder):
    def test_takes_and_gives_pytorchs_types(self):
        for name, dtype in ("f8e4m3", torch.float8_e4m3fn), ("f8e5m2", torch.float8_e5m2):
            cumsum = heddle.load(self.compile("cumsum", f"x={name}[n,2]", dim=1))
            x = randn(1000, 2).to(dtype)
            result = cumsum(x)
            self.assertEqual(result.dtype, dtype)
            self.assertTrue(torch.equal(result.float(), x.float().cumsum(1).to(dtype).float()))


class OtherLibraries(InFolder):
    def setUp(self):
        super().setUp()
        self.select = heddle.load(self.compile("index_select", "x=f32[n,3] index=i32[k]", dim=0))

    @unittest.skipUnless(importlib.util.find_spec("cupy"), "needs CuPy")
    def test_cupy_alone_on_a_stream_of_its_own_and_beside_pytorch(self):
        import cupy

        with cupy.cuda.Stream(non_blocking=True) as stream:
            x, index = cupy.arange(12, dtype="f4").reshape(4, 3), cupy.array([3, 0], dtype="i4")
            want, out = [[9, 10, 11], [0, 1, 2]], cupy.empty((2, 3), "f4")
            self.assertEqual(cupy.from_dlpack(self.select(x, index)).tolist(), want)
            self.assertIs(self.select(x, index, out=out, stream=stream.ptr), out)
            self.assertEqual(out.tolist(), want)
            self.assertEqual(self.select(torch.from_dlpack(x), index).tolist(), want)
            with self.assertRaisesRegex(heddle.Error, "index holds 4 at position 0"):
                self.select(x, index + 1)

    @unittest.skipUnless(importlib.util.find_spec("jax"), "needs JAX")
    def test_jax(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax.numpy as jnp

        result = self.select(jnp.arange(12.0).reshape(4, 3), jnp.array([2]))
        self.assertEqual(result.shape, (1, 3))
        self.assertEqual(jnp.from_dlpack(result).tolist(), [[6, 7, 8]])

    def test_an_operator_gives_arrays_of_the_library_that_it_was_given(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        rows_summed = heddle.operator(lambda x, index: x[index].sum(1))
        for name in "cupy", "jax.numpy":
            with self.subTest(name):
                if importlib.util.find_spec(name.partition(".")[0]) is None:
                    self.skipTest(f"needs {name}")
                library = importlib.import_module(name)
                x = library.arange(12, dtype="float32").reshape(4, 3)
                result = rows_summed(x, library.asarray([3, 0], dtype="int32"))
                self.assertIs(type(result), type(x))
                self.assertEqual(result.tolist(), [30, 3])
                with self.assertRaisesRegex(heddle.Error, "index holds 4 at position 0"):
                    rows_summed(x, library.asarray([4, 0], dtype="int32"))


class Faults(InFolder):
    def setUp(self):
        super().setUp()
        tensors = "x=bf16[n] mask=bool[n] source=bf16[m]"
        self.scatter = heddle.load(self.compile("masked_scatter", tensors, in_place="true"))
        self.x, self.source = randn(50_000), randn(50_000)
        self.mask = self.x > 0

    def test_a_fault_is_raised_once_by_check_or_by_a_later_call(self):
        before = self.x.clone()
        for notice in (self.scatter.check, lambda: self.scatter(self.x, self.mask, self.source)):
            self.scatter(self.x, self.mask, self.source[:7])
            torch.cuda.synchronize()
            with self.assertRaisesRegex(heddle.Error, "source has 7 elements"):
                notice()
            self.assertTrue(torch.equal(self.x, before))
        self.assertIs(self.scatter(self.x, self.mask, self.source), self.x)
        self.scatter.check()
        self.assertTrue(torch.equal(self.x, before.masked_scatter(self.mask, self.source)))

    def test_a_plain_call_of_two_outputs_returns_both_and_raises_an_earlier_fault(self):
        select = heddle.load(self.compile("masked_select", "x=bf16[n] mask=bool[n]", capacity=9))
        for _ in range(2):
            out, count = select(self.x[:9], self.mask[:9])
            self.assertTrue(torch.equal(out[:count], self.x[:9][self.mask[:9]]))
        select(self.x, self.mask)
        torch.cuda.synchronize()
        with self.assertRaisesRegex(heddle.Error, "true places"):
            select(self.x[:9], self.mask[:9])

    def test_a_call_never_waits_for_the_gpu_so_a_graph_can_hold_it(self):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.scatter(self.x, self.mask, self.source)
        self.mask.logical_not_()
        want = self.x.masked_scatter(self.mask, self.source)
        graph.replay()
        self.assertTrue(torch.equal(self.x, want))


if __name__ == "__main__":
    unittest.main()
