"""heddle.torch.override() against plain PyTorch. opinfo.py has the wide sweep."""

import contextlib
import ctypes
import gc
import io
import threading
import unittest
from unittest import mock

import documents
import heddle
import torch
import torch.nn.functional as F
from devices import DEVICES, floats
from heddle import _module
from heddle.torch import definitions, override
from heddle.torch.rows import index_of_rows
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

EDGES = [3, 0, 3, 1, 3]


def on_each_device(test):
    def run(self):
        for device in DEVICES:
            with self.subTest(device=device):
                test(self, device)

    return run


def graph(device):
    """Most tests share these shapes, and so their compilations."""
    return floats(4, 8, device=device, dtype=torch.float32), torch.tensor(EDGES, device=device)


def pass_messages(x, index):
    messages = x.index_select(0, index).sin()
    return torch.zeros_like(x).scatter_add_(0, index[:, None].expand_as(messages), messages)


FORWARD = {"index_select": 1, "scatter_add_": 1}
BOTH = {**FORWARD, "gather": 1, "index_add_": 1}


def with_gradient(function, x, *more):
    y = function(x, *more)
    return y, *torch.autograd.grad(y, x, floats(*y.shape, device=y.device, dtype=y.dtype))


class Results(unittest.TestCase):
    def check(self, function, x, *more, taken):
        expected = with_gradient(function, x, *more)
        with override(x.device.type, always=True) as routed:
            got = with_gradient(function, x, *more)
        assert_close(got, expected, check_stride=True)
        self.assertEqual((sorted(routed.taken), routed.left), (sorted(taken.split()), {}))

    @on_each_device
    def test_message_passing(self, device):
        self.check(pass_messages, *graph(device), taken=" ".join(BOTH))

    @on_each_device
    def test_a_pad_of_channels_last_keeps_pytorchs_strides(self, device):
        x = floats(2, 4, 5, 3, device=device).permute(0, 3, 1, 2)
        taken = "replication_pad2d replication_pad2d_backward"
        self.check(lambda x: F.pad(x, (1, 2, 0, 1), "replicate"), x, taken=taken)

    @on_each_device
    def test_a_circular_pad(self, device):
        x = floats(2, 3, 5, device=device)
        self.check(lambda x: F.pad(x, (2, 1), "circular"), x, taken="_pad_circular")

    @on_each_device
    def test_a_circular_pad_has_batched_and_second_gradients(self, device):
        x, grads = floats(2, 3, 4, 5, device=device), floats(2, 2, 3, 7, 6, device=device).detach()

        def results():
            y = F.pad(x, (1, 0, 2, 1), "circular")
            options = {"retain_graph": True}
            batched = torch.autograd.grad(y, x, grads, is_grads_batched=True, **options)
            mapped = torch.vmap(lambda grad: torch.autograd.grad(y, x, grad, **options))(grads)
            (first,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
            return batched, mapped, torch.autograd.grad(first.square().sum(), x)

        expected = results()
        with override(device, always=True) as routed:
            assert_close(results(), expected)
        self.assertEqual(routed.taken["_pad_circular"], 1)

    @on_each_device
    def test_a_pad_of_labels(self, device):
        with override(device, always=True) as routed:
            labels = F.pad(torch.tensor([[4, 7]], device=device), (0, 1), value=-100)
        self.assertEqual((labels.tolist(), routed.taken), ([[4, 7, -100]], {"constant_pad_nd": 1}))

    @on_each_device
    def test_masks_in_place(self, device):
        def function(x, mask):
            return x.cos().masked_scatter_(mask, x)

        mask = torch.tensor([True, False, True], device=device)
        taken = "masked_scatter_ masked_scatter_backward masked_fill"
        self.check(function, floats(2, 3, device=device), mask, taken=taken)

    @on_each_device
    def test_a_subscript_counts_from_the_end(self, device):
        x, index = graph(device)
        self.check(lambda x: x[index - 2], x, taken="index _index_put_impl_")

    @on_each_device
    def test_an_embedding_with_padding(self, device):
        x, index = graph(device)
        taken = "index_select embedding_dense_backward"
        self.check(lambda x: F.embedding(index, x, padding_idx=1), x, taken=taken)

    @on_each_device
    def test_bags(self, device):
        x, index = graph(device)
        offsets = torch.tensor([0, 2, 2], device=device)
        taken = "_embedding_bag _embedding_bag_dense_backward"
        self.check(lambda x: F.embedding_bag(index, x, offsets), x, taken=taken)

    @on_each_device
    def test_maxima_of_rows_share_the_gradient_as_in_pytorch(self, device):
        x, index = graph(device)

        def maxima(x):
            messages = x.index_select(0, index).relu()
            rows = index[:, None].expand_as(messages)
            return x.new_zeros(4, 8).scatter_reduce_(0, rows, messages, "amax", include_self=False)

        expected = with_gradient(maxima, x)
        with override(device, always=True) as routed:
            assert_close(with_gradient(maxima, x), expected)
        self.assertEqual(routed.taken["scatter_reduce_"], 1)

    @on_each_device
    def test_a_sum_in_bf16_is_rounded_once(self, device):
        ones = torch.ones(1000, device=device, dtype=torch.bfloat16)
        with override(device):
            counts = ones.new_zeros(2).scatter_add_(0, torch.ones_like(ones).long(), ones)
        self.assertEqual(counts.tolist(), [0, 1000])

    @on_each_device
    def test_an_expanded_index_takes_the_path_for_rows(self, device):
        """Rows are added in fp32 and lone values exactly, which tells the two apart."""
        terms = torch.tensor([[2.0**30], [1], [-(2.0**30)], [0], [0]], device=device).repeat(1, 8)
        rows = torch.zeros(5, 1, dtype=torch.int64, device=device).expand(5, 8)
        with override(device):
            sums = [terms.new_zeros(4, 8).scatter_add_(0, i, terms) for i in (rows, rows.clone())]
        self.assertEqual([each[0].tolist() for each in sums], [[0] * 8, [1] * 8])

    @on_each_device
    def test_a_constant_pad_and_the_crop_that_is_its_gradient(self, device):
        self.check(lambda x: F.pad(x, (2, 1)), floats(2, 5, device=device), taken="constant_pad_nd")

    def test_which_indices_are_rows(self):
        x, index = torch.zeros(2, 4, 8), torch.zeros(2, 5, 1, dtype=torch.int64)
        dim, rows, by_rows = index_of_rows(x, -2, index.expand(2, 5, 8))
        self.assertEqual((dim, rows.shape, by_rows), (1, (2, 5, 1), True))
        for other in index, index.expand(2, 5, 7), index.expand(2, 5, 8).contiguous():
            self.assertFalse(index_of_rows(x, 1, other)[2])
        self.assertFalse(index_of_rows(x, 1, index.expand(2, 5, 8), torch.zeros(2, 6, 8))[2])


class FallingThrough(unittest.TestCase):
    @on_each_device
    def test_it_lists_what_it_left_and_why(self, device):
        x, index = graph(device)
        with override(device) as routed:
            pass_messages(x, index)
            waves = torch.tensor([1j, 2], device=device)
            waves = waves.index_add(0, index[1:2], waves[:1])
            counts = index.new_zeros(4).index_add_(0, index, index)
        self.assertEqual((waves.tolist(), counts.tolist()), ([2j, 2], [0, 1, 0, 9]))
        self.assertRegex(str(routed), r"index_select +1 +left: small, and PyTorch's result is repe")
        self.assertRegex(str(routed), r"index_add_ +1 +left: a sum of integers")
        self.assertRegex(str(routed), r"index_add +1 +left: of the type torch.complex64")
        self.assertRegex(str(routed), r"scatter_add_ +1 +taken")

    @on_each_device
    def test_what_heddle_refuses_is_left(self, device):
        x = torch.ones((1,) * 8 + (3,), device=device)
        with override(device) as routed:
            sums = [x.cumsum(-1).flatten().tolist() for _ in range(2)]
        self.assertEqual(sums, [[1, 2, 3]] * 2)
        self.assertRegex(str(routed), r"cumsum +2 +left: Heddle refuses it: .*rank")

    def test_bags_that_leave_indices_out_do_not_keep_later_ones_from_being_taken(self):
        x, index = graph("cpu")
        with override("cpu", always=True) as routed:
            for end in 4, 5:
                F.embedding_bag(index, x, torch.tensor([0, 2, end]), include_last_offset=True)
        self.assertEqual(routed.left, {("_embedding_bag", "indices after the last bag"): 1})
        self.assertEqual(routed.taken["_embedding_bag"], 1)

    @on_each_device
    def test_a_bad_call_gets_pytorchs_error(self, device):
        x, index = graph(device)
        x = x.detach()
        with override(device, always=True):
            with self.assertRaisesRegex(IndexError, "Dimension out of range"):
                x.index_select(2, index)
            with self.assertRaisesRegex(RuntimeError, "cannot be converted to type .*Half"):
                x.half().masked_fill(x > 0, -1e9)
            with self.assertRaisesRegex(RuntimeError, "only supports boolean masks"):
                x.masked_fill((x > 0).byte(), 0)
            with self.assertRaisesRegex(RuntimeError, "single memory location"):
                x[:1].expand(4, 8).index_add_(0, index, x.new_ones(5, 8))

    @on_each_device
    def test_a_bad_index_is_an_exception_and_changes_nothing(self, device):
        x, index = graph(device)
        y, source = x.detach().clone(), x.new_ones(5, 8)
        message = "index_add.* 4" if device == "cuda" else "index out of range|out of bounds"
        with (
            self.assertRaisesRegex((RuntimeError, IndexError, heddle.Error), message),
            override(device),
        ):
            y.index_add_(0, index + 1, source)
            heddle.check()
        if device == "cuda":
            assert_close(y, x)
        with override(device) as routed:
            y.index_add_(0, index, source)
        self.assertEqual(routed.taken, {"index_add_": 1})

    @unittest.skipUnless("cuda" in DEVICES, "needs a GPU")
    def test_a_later_call_or_the_end_of_the_block_raises_a_fault(self):
        x, index = graph("cuda")
        y, source = x.detach().clone(), x.new_ones(5, 8)
        for later in (lambda: y.index_add_(0, index, source), lambda: None):
            with self.assertRaisesRegex(heddle.Error, "index_add.* 4"), override():
                y.index_add_(0, index + 1, source)
                torch.cuda.synchronize()
                later()

    def test_a_fault_of_an_earlier_call_does_not_fall_through_in_a_backward_pass(self):
        x, index = graph("cpu")
        fault = mock.patch.object(definitions, "index_add", side_effect=_module.Fault("earlier"))
        with override("cpu"), fault, self.assertRaisesRegex(heddle.Error, "earlier"):
            x.index_select(0, index).sum().backward()

    def test_the_fault_of_an_operator_that_is_not_called_again_is_raised_by_others(self):
        status = (ctypes.c_int32 * 8)()
        module = mock.Mock(_status=ctypes.addressof(status))
        module._raise_unless_capturing.side_effect = _module.Fault("earlier")
        x, index = graph("cpu")

        def later_calls():
            for _ in range(64):
                x.index_select(0, index)

        with override("cpu"), mock.patch.object(_module, "_checking", [module]):
            later_calls()
            self.assertEqual(module.mock_calls, [])  # nothing waits
            status[0] = 1
            with self.assertRaisesRegex(heddle.Error, "earlier"):
                later_calls()

    def test_a_device_that_it_does_not_know(self):
        with self.assertRaisesRegex(
            heddle.Error, "takes the devices 'cuda' and 'cpu', but got 'mps'"
        ):
            override("mps")


class Scope(unittest.TestCase):
    @on_each_device
    def test_a_call_holds_on_all_threads_until_it_is_closed(self, device):
        routed = override(device, always=True)
        self.addCleanup(routed.close)
        thread = threading.Thread(target=lambda: with_gradient(pass_messages, *graph(device)))
        thread.start()
        thread.join()
        routed.close()
        with_gradient(pass_messages, *graph(device))
        self.assertEqual(routed.taken, BOTH)

    @on_each_device
    def test_the_backward_pass_of_a_block_is_routed_after_it_and_no_other(self, device):
        x, index = graph(device)
        before = pass_messages(x, index)
        with override(device, always=True) as routed:
            y = pass_messages(x, index)
        after = pass_messages(x, index)
        expected = torch.autograd.grad((before + after).sum() / 2, x)
        self.assertEqual(routed.taken, FORWARD)
        assert_close(torch.autograd.grad(y, x, torch.ones_like(y)), expected)
        self.assertEqual(routed.taken, BOTH)

    @on_each_device
    def test_pytorchs_kernels_are_back_once_the_graphs_are_gone(self, device):
        def kernels():
            for each in DEVICES:  # a device's kernels go at its next call
                pass_messages(*graph(each))
            return torch._C._dispatch_dump("aten::index_select")

        gc.collect()
        own = kernels()
        with override(device, always=True):
            y = pass_messages(*graph(device))
        self.assertIn("inactive", kernels())
        del y
        self.assertEqual(kernels(), own)
        self.assertNotIn("inactive", own)

    @on_each_device
    def test_the_innermost_block_counts(self, device):
        with override(device, always=True) as outer:
            with override(device, always=True) as inner:
                pass_messages(*graph(device))
            with_gradient(pass_messages, *graph(device))
        self.assertEqual((inner.taken, outer.taken), (FORWARD, BOTH))

    @on_each_device
    def test_one_that_is_entered_twice_holds_until_the_outer_block_ends(self, device):
        with override(device, always=True) as routed:
            with routed:
                pass
            pass_messages(*graph(device))
        pass_messages(*graph(device))
        self.assertEqual(routed.taken, FORWARD)


class Company(unittest.TestCase):
    @on_each_device
    def test_checkpoints(self, device):
        x, index = graph(device)
        expected = torch.autograd.grad(pass_messages(x, index).exp().sum(), x)[0]
        for is_reentrant in False, True:
            with override(device, always=True) as routed:
                y = checkpoint(
                    lambda x: pass_messages(x, index).exp(), x, use_reentrant=is_reentrant
                )
                if is_reentrant:
                    y.sum().backward()
            if not is_reentrant:
                y.sum().backward()
            assert_close(x.grad, expected)
            self.assertEqual(routed.taken, {**BOTH, "index_select": 2, "scatter_add_": 2})
            x.grad = None

    @on_each_device
    def test_autocast_and_inference_mode(self, device):
        x, _ = graph(device)
        with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
            expected = (x @ x.T).cumsum(0)
            with override(device) as routed:
                assert_close((x @ x.T).cumsum(0), expected, atol=0.1, rtol=0.02)
        self.assertEqual(routed.taken, {"cumsum": 1})

    @on_each_device
    def test_torch_compile_sees_only_pytorchs_operators(self, device):
        graphs = []

        def record(module, inputs):
            graphs.append(module.code)
            return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

        uncompiled = torch.compiler.disable(pass_messages, recursive=False)

        def model(x, index):
            return uncompiled(pass_messages(x, index), index)

        expected = with_gradient(model, *graph(device))
        torch.compiler.reset()
        with override(device, always=True) as routed:
            got = with_gradient(torch.compile(model, backend=record), *graph(device))
        assert_close(got, expected)
        self.assertEqual((len(graphs), "heddle" in graphs[0]), (1, False))
        self.assertEqual(routed.taken["index_select"], 2)

    @on_each_device
    def test_transforms_and_second_derivatives(self, device):
        x, index = graph(device)

        def results():
            slope = torch.func.jvp(lambda x: pass_messages(x, index), (x,), (x,))
            batch = torch.vmap(pass_messages, (0, None))(x[None], index)
            (first,) = torch.autograd.grad(
                pass_messages(x, index).exp().sum(), x, create_graph=True
            )
            return slope, batch, torch.autograd.grad(first.exp().sum(), x)

        expected = results()
        with override(device, always=True) as routed:
            assert_close(results(), expected)
        self.assertGreater(routed.taken["index_add_"], 1)


class Manual(unittest.TestCase):
    @unittest.skipUnless(len(documents.PAGES) > 1, "the kit has no manual")
    def test_its_python_runs(self):
        blocks = [b for b in documents.blocks() if b.page.endswith("pytorch.md") and b.kind]
        self.assertGreater(len(blocks), 2)
        names = {"device": DEVICES[-1]}
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            for block in blocks:
                exec(block.note, names)
                exec(compile("\n" * (block.line - 1) + block.code, block.page, "exec"), names)
        self.assertRegex(printed.getvalue(), "embedding_dense_backward +1 +taken")
