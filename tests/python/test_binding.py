"""What the Python binding does before it needs PyTorch or a GPU."""

import sys
from types import SimpleNamespace
from unittest import mock

import heddle
import numpy as np
from support import InFolder


class Binding(InFolder):
    def setUp(self):
        super().setUp()
        self.path = self.compile("pad", "x=f32[n,w]", pads="left,2", mode="reflect")
        self.pad = heddle.load(self.path)
        self.x = np.zeros((3, 5), np.float32)

    def test_describes_the_signature_and_answers_queries(self):
        self.assertEqual(self.pad.parameters[0], heddle.Parameter("x", "input", "f32[n,w]"))
        self.assertEqual([p.role for p in self.pad.parameters], ["input", "scalar", "output"])
        self.assertEqual(self.pad.output_shapes(self.x, left=1), {"out": (3, 8)})
        self.assertEqual(self.pad.workspace_size(self.x, 1), 0)

    def test_refuses_bad_arguments_by_name(self):
        for args, text in [
            ((self.x,), "takes x, left, but got 1"),
            ((self.x.astype(np.int8), 1), "must have dtype f32, but has i8"),
            ((self.x[0], 1), "must have rank 2"),
            ((self.x, 5), "pads 5,2 on axis 1 of size 5"),
            ((self.x, 2**64), "left does not fit i32"),
            ((self.x, "1"), "left must be a tensor or a number"),
            ((self.x, 1), "x must be on a CUDA device"),
        ]:
            with self.assertRaisesRegex(heddle.Error, text):
                self.pad(*args)
        with self.assertRaisesRegex(heddle.Error, "right is unknown"):
            self.pad(self.x, 1, right=1)

    def test_loads_bytes_and_takes_a_tensor_from_before_dlpack_1(self):
        x = self.x

        class Old:
            def __dlpack_device__(self):
                return x.__dlpack_device__()

            def __dlpack__(self, stream=None):
                return x.__dlpack__()

        pad = heddle.load(self.path.read_bytes())
        self.assertEqual(pad.output_shapes(Old(), np.int8(2)), {"out": (3, 9)})

    def test_refuses_to_write_a_read_only_tensor(self):
        out = np.zeros((3, 8), np.float32)
        self.x.flags.writeable = out.flags.writeable = False
        self.assertEqual(self.pad.workspace_size(self.x, 1), 0)
        with self.assertRaisesRegex(heddle.Error, "out is written, but is read-only"):
            self.pad(self.x, 1, out=out)

    def test_refuses_a_pytorch_that_is_too_old_before_it_does_anything(self) -> None:
        old = SimpleNamespace(__version__="2.0.1+cu118", Tensor=np.ndarray)
        with (
            mock.patch.dict(sys.modules, torch=old),
            self.assertRaisesRegex(heddle.Error, r"needs PyTorch 2.1 or later, but this is 2.0.1"),
        ):
            self.pad(self.x, 1)

    def test_refuses_a_cut_off_bundle(self):
        self.path.write_bytes(self.path.read_bytes()[:100])
        with self.assertRaisesRegex(heddle.Error, "pad.heddle is cut off"):
            heddle.load(self.path)
