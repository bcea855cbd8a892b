"""What the binding does with PyTorch's tensors before it needs a GPU."""

from __future__ import annotations

import contextlib
import warnings

import heddle
import torch
from read_only import read_only
from support import InFolder
from torch._subclasses import FakeTensorMode


class WithoutAGpu(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.pad = heddle.load(self.compile("pad", "x=bf16[n,w]", pads="1,2"))
        self.x = torch.zeros(3, 5, dtype=torch.bfloat16)

    def test_queries_take_meta_and_fake_tensors(self) -> None:
        for x in self.x, self.x.to("meta"), FakeTensorMode().from_tensor(self.x):
            self.assertEqual(self.pad.output_shapes(x), {"out": (3, 8)})
            self.assertEqual(self.pad.workspace_size(x), 0)
            with self.assertRaisesRegex(heddle.Error, "x must be on a CUDA device"):
                self.pad(x)
        for dtype, text in (torch.half, "has f16"), (torch.cfloat, "has dtype torch.complex64"):
            with self.assertRaisesRegex(heddle.Error, text):
                self.pad.output_shapes(self.x.to("meta", dtype))

    def test_a_read_only_tensor_may_be_read_but_not_written(self) -> None:
        self.assertEqual(self.pad.output_shapes(read_only(self, self.x)), {"out": (3, 8)})
        with self.assertRaisesRegex(heddle.Error, "x must be on a CUDA device"):
            self.pad(read_only(self, self.x))
        with self.assertRaisesRegex(heddle.Error, "out is written, but is read-only"):
            self.pad(self.x, out=read_only(self, self.x.new_zeros(3, 8)))

    def test_a_tensor_that_needs_a_gradient_is_warned_of_once(self) -> None:
        self.x.requires_grad_()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for is_enabled, count in (False, 0), (True, 1), (True, 1):
                with torch.set_grad_enabled(is_enabled), contextlib.suppress(heddle.Error):
                    self.pad(self.x)
                self.assertEqual(len(caught), count)
        self.assertIn("x requires a gradient, but a loaded bundle", str(caught[0].message))
        self.assertEqual(caught[0].filename, __file__)

    def test_autograd_is_told_of_each_write(self) -> None:
        from heddle import _pytorch

        with torch.inference_mode():
            unversioned = torch.zeros(1)
        other = torch.zeros(1)
        _pytorch.mark_written([self.x, unversioned, other])
        self.assertEqual((self.x._version, other._version), (1, 1))
