"""heddle.operator as a citizen of PyTorch, on the GPU if there is one."""

import copy
import io
import pickle
import sys
import unittest
from pathlib import Path

import heddle as hd
import torch
from devices import DEVICES
from support import InFolder, run
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

DEVICE = DEVICES[-1]


@hd.operator
def add_rms_norm(x, residual, w, eps=1e-6):
    h = x + residual
    f = h.to(hd.f64 if h.dtype == hd.f64 else hd.f32)
    return (f * hd.rsqrt((f * f).mean(-1, keepdim=True) + eps) * w).to(x.dtype), h


def reference(x, residual, w, eps=1e-6):
    h = x + residual
    f = h.double()
    return (f * torch.rsqrt((f * f).mean(-1, keepdim=True) + eps) * w).to(x.dtype), h


@hd.operator
def pooled(table, index, more):
    """Its gradient needs a size of the table, but none of its values."""
    return hd.pad(table[index].sum(1), (0, more)), index.argmax(1)


@hd.operator
def decay(p, rate):
    p *= rate
    return p.sum()


def random(*shapes, dtype=torch.float32):
    return [torch.randn(s, dtype=dtype, device=DEVICE, requires_grad=True) for s in shapes]


def inputs(rows, width=48, **options):
    return random((rows, width), (rows, width), (width,), **options)


def with_gradients(function, *given):
    y, h = function(*given)
    tensors = [x for x in given if isinstance(x, torch.Tensor)]
    return y, h, *torch.autograd.grad((y.sin() + h.cos()).sum(), tensors)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(48, 48), add_rms_norm
        self.w = torch.nn.Parameter(torch.rand(48))

    def forward(self, x):
        return self.norm(self.linear(x), x, self.w)[0]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "heddle":
            self.calls.append((function, args))
        return function(*args, **kwargs or {})


class Eagerly(unittest.TestCase):
    def test_bf16_results_and_gradients_are_rounded_once(self):
        given = inputs(5, dtype=torch.bfloat16)
        y, h = add_rms_norm(*given)
        assert_close((y, h), reference(*given), rtol=2**-7, atol=0)
        dy = torch.randn_like(y)
        exact = [x.detach().double().requires_grad_() for x in (h, given[2])]
        dh, dw = torch.autograd.grad(reference(exact[0], 0, exact[1])[0], exact, dy.double())
        got = [each.double() for each in torch.autograd.grad(y, given, dy)]
        assert_close(got, [dh, dh, dw], rtol=2**-8, atol=1e-5)

    def test_first_and_second_derivatives_agree_with_differences(self):
        given = inputs(2, 33, dtype=torch.float64)
        self.assertTrue(torch.autograd.gradcheck(add_rms_norm, given, fast_mode=True))
        self.assertTrue(torch.autograd.gradgradcheck(add_rms_norm, given, fast_mode=True))

    def test_only_what_the_gradient_reads_is_saved(self):
        (table,), index = random((7, 3)), torch.tensor([[1, 6], [6, 6]], device=DEVICE)
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            y, places = pooled(table, index, 1)
        self.assertEqual([x.data_ptr() for x in saved], [index.data_ptr()])
        self.assertFalse(places.requires_grad)
        y.sum().backward()
        self.assertEqual(table.grad[:, 0].tolist(), [0, 1, 0, 0, 0, 0, 3])

    def test_a_warm_call_sees_each_change(self):
        scaled = hd.operator(lambda x, by, dims: (x * by).sum(dims))
        x, dims = torch.arange(17.0, device=DEVICE), [0]
        square = x[:16].view(4, 4)
        for _ in range(2):
            for each in square, square.T, x[1:].view(4, 4), square.int(), square[:3]:
                for by in 2, 2.0, 3.0, True:
                    dims[0] = 1 - dims[0] if by == 3 else dims[0]
                    assert_close(scaled(each, by, dims), (each * by).sum(dims))
        with torch.no_grad():
            self.assertFalse(scaled(square.requires_grad_(), 2.0, dims).requires_grad)
        self.assertTrue(scaled(square, 2.0, dims).requires_grad)

    def test_new_sizes_take_the_form_that_a_first_call_would(self):
        @hd.operator
        def with_its_form(x, y):
            return x + y, hd.full((), sum(isinstance(size, int) for size in x.shape), hd.i32)

        def constants(rows, width, other=None, order=(0, 1)):
            x = torch.rand([(rows, width)[axis] for axis in order], device=DEVICE).permute(order)
            y = torch.rand(other or (rows, width), device=DEVICE)
            total, count = with_its_form(x, y)
            assert_close(total, x + y, check_stride=True)
            return int(count)

        for rows in range(10, 20, 3):
            self.assertEqual([constants(rows + at, 4 + at) for at in range(3)], [1, 0, 0])
            self.assertEqual([constants(1, 4), constants(rows, 1)], [1, 1])
            constants(rows, 5, other=(1, 5))
            constants(rows, 5, order=(1, 0))
            with self.assertRaisesRegex(hd.Error, "broadcast"):
                constants(rows, 5, other=(rows + 1, 5))

    def test_an_overwritten_tensor_is_known_to_autograd(self):
        (p,) = random(4)
        with self.assertRaisesRegex(
            hd.Error, "decay overwrites an argument, so it has no gradient"
        ):
            decay(p, 0.5)
        loss = (p * p).sum()
        with torch.no_grad():
            decay(p, 0.5)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            loss.backward()

    def test_an_output_that_was_saved_may_be_overwritten(self):
        def block(norm):
            def run(*given):
                y, h = norm(*given)
                h[1:] += y[1:]
                return y, h

            return run

        given, own = inputs(3), block(add_rms_norm)
        want = with_gradients(block(lambda *a: [y.clone() for y in reference(*a)]), *given)
        for function in (
            own,
            torch.compile(own, backend="aot_eager", fullgraph=True),
            lambda *a: checkpoint(own, *a, use_reentrant=False),
        ):
            assert_close(with_gradients(function, *given), want)

    def test_no_gradient_is_dropped_in_silence(self):
        x, residual, w = (each.detach() for each in inputs(3))
        add_rms_norm(x, residual, w)
        forward_mode = torch.autograd.forward_ad
        with forward_mode.dual_level(), self.assertRaisesRegex(hd.Error, "reverse mode only"):
            add_rms_norm(forward_mode.make_dual(x, x), residual, w)
        for transform in torch.func.grad, torch.func.jacfwd, torch.func.vmap:
            with self.assertRaisesRegex(hd.Error, "torch.func"):
                transform(lambda x: add_rms_norm(x, residual, w)[0].sum())(x)
        with self.assertRaisesRegex(hd.Error, "batched or vectorized gradient"):
            torch.autograd.functional.jacobian(
                lambda x: add_rms_norm(x, residual, w)[0], x, vectorize=True
            )
        with self.assertRaisesRegex(hd.Error, "only if all its tensors are PyTorch's"):
            add_rms_norm(x.cpu().numpy(), residual, w.requires_grad_())

    def test_a_result_needs_a_gradient_only_where_pytorchs_would(self):
        def function(x, y):
            return x * y, y * 2, x.detach().mean(), (x > 0).to(x.dtype), x.round()

        operator, (x, y) = hd.operator(function), random((3,), (3,))
        compiled = torch.compile(lambda *given: operator(*given), backend="aot_eager")
        want = [each.requires_grad for each in function(x, y.detach())]
        for each in operator, compiled:
            results = each(x, y.detach())
            self.assertEqual([result.requires_grad for result in results], want)
            assert_close(torch.autograd.grad(results[0].sum(), x)[0], y)

    def test_a_type_equals_pytorchs(self):
        self.assertTrue(hd.bf16 in (torch.float16, torch.bfloat16) and torch.bool == hd.boolean)
        self.assertFalse(hd.bf16 != torch.bfloat16 or hd.f16 == torch.bfloat16)

    def test_torch_jit_is_refused(self):
        with self.assertRaisesRegex(hd.Error, "torch.jit cannot trace an operator"):
            torch.jit.trace(Layer().to(DEVICE), random((3, 48)))

    def test_checkpointing_and_autocast_give_the_same_gradients(self):
        layer, (x,) = Layer().to(DEVICE), random((6, 48))
        results = []
        for is_reentrant in None, False, True:
            with torch.autocast(DEVICE, torch.bfloat16):
                y = (
                    layer(x)
                    if is_reentrant is None
                    else checkpoint(layer, x, use_reentrant=is_reentrant)
                )
                assert_close(y, reference(layer.linear(x), x, layer.w)[0])
            x.grad = layer.w.grad = None
            y.square().sum().backward()
            results.append((x.grad, layer.w.grad))
        assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)

    def test_a_model_that_holds_one_can_be_copied_and_pickled(self):
        layer, (x,) = Layer().to(DEVICE), random((6, 48))
        for other in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
            assert_close(other(x), layer(x), rtol=0, atol=0)

    @unittest.skipUnless(DEVICE == "cuda", "needs a GPU")
    def test_a_cuda_graph_replays_both_passes(self):
        given, graph, stream = inputs(64), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with torch.cuda.stream(stream):
            with_gradients(add_rms_norm, *given)
        with torch.cuda.graph(graph, stream=stream):
            results = with_gradients(add_rms_norm, *given)
        given[0].detach().normal_()
        graph.replay()
        assert_close(results, with_gradients(reference, *given), rtol=1e-4, atol=1e-4)

    @unittest.skipUnless(DEVICE == "cuda", "needs a GPU")
    def test_a_bad_index_is_raised_by_check(self):
        pooled(torch.ones(7, 3, device=DEVICE), torch.tensor([[1, 7], [0, 0]], device=DEVICE), 1)
        with self.assertRaisesRegex(hd.Error, r"holds 7 at position 1, outside \[0, 7\)"):
            hd.check()


class Traced(InFolder):
    def test_opcheck_passes_for_each_call_of_both_passes(self):
        (table,), index = random((7, 3)), torch.tensor([[1, 6], [6, 6]], device=DEVICE)
        with Recorder() as recorder:
            with_gradients(add_rms_norm, *inputs(5))
            for more in 1, 2:
                pooled(table, index, more)[0].sum().backward()
            decay(table.detach(), 0.5)
        self.assertEqual(len(recorder.calls), 7)
        for function, args in recorder.calls:
            torch.library.opcheck(function, args)

    def test_compile_makes_one_graph_for_all_sizes(self):
        graphs = []

        def backend(graph, examples):
            graphs.append(graph)
            return torch._dynamo.lookup_backend("aot_eager")(graph, examples)

        compiled = torch.compile(add_rms_norm, fullgraph=True, dynamic=True, backend=backend)
        for rows, width in (5, 48), (9, 40), (3, 64):
            given = inputs(rows, width)
            got, want = with_gradients(compiled, *given), with_gradients(reference, *given)
            assert_close(got, want, rtol=1e-4, atol=1e-4)
        self.assertEqual(len(graphs), 1)
        for eps in 0.5, 0.25, 0.125:
            assert_close(compiled(*given, eps), reference(*given, eps))

    def test_inductor_runs_it_beside_its_own_kernels(self):
        @torch.compile(fullgraph=True, dynamic=True)
        def step(table, index, count):
            return pooled(table.T, index, index.shape[0])[0].relu() * decay(count, 0.5)

        for rows in 2, 5:
            (table,), count = random((3, 7)), torch.full((rows,), 2.0, device=DEVICE)
            index = torch.randint(7, (rows, 4), device=DEVICE)
            got = step(table, index, count)
            want = torch.nn.functional.pad(table.T[index].sum(1), (0, rows)).relu() * rows
            assert_close((got, count), (want, torch.ones_like(count)))
            assert_close(*(torch.autograd.grad(y.sum(), table) for y in (got, want)))

    def test_an_exported_graph_trains_and_runs_in_another_process(self):
        layer, (x,) = Layer().to(DEVICE), random((6, 48))
        open_batch = ({0: torch.export.Dim("batch")},)
        for strict in True, False:
            exported = torch.export.export(layer, (x,), dynamic_shapes=open_batch, strict=strict)
            saved = io.BytesIO()
            torch.export.save(exported, saved)
            (more,) = random((11, 48))
            got, want = exported.module()(more), layer(more)
            assert_close(got, want)
            assert_close(*(torch.autograd.grad(y.sin().sum(), more) for y in (got, want)))
        (self.folder / "layer.pt2").write_bytes(saved.getvalue())
        torch.save((more, want), self.folder / "case.pt")
        script = f"""import sys, torch
sys.path.append({str(Path(__file__).parent)!r})
import {__name__}
x, want = torch.load("case.pt")
torch.testing.assert_close(torch.export.load("layer.pt2").module()(x), want)"""
        run("env", "-C", self.folder, sys.executable, "-B", "-c", script)

    def test_meta_tensors_give_shapes_and_layouts(self):
        x = torch.empty(2, 8, 4, 4, device="meta").to(memory_format=torch.channels_last)
        y = hd.operator(lambda x: hd.pad(x.half(), (1, 1)))(x)
        self.assertEqual(
            (y.shape, y.stride(), y.dtype), ((2, 8, 4, 6), (192, 1, 48, 8), torch.half)
        )
