"""heddle.torch's operators against PyTorch's."""

import inspect
import unittest

import heddle
import heddle.torch as ht
import torch
import torch.nn.functional as F
from devices import DEVICES, floats
from heddle.torch import functional
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode


class Runs(TorchDispatchMode):
    """Records the calls of heddle::run."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.heddle.run.default:
            self.calls.append(args)
        return func(*args, **(kwargs or {}))


class Operators(unittest.TestCase):
    def check(self, name, arguments, has_true_gradient=True, **options):
        """`arguments` takes a maker of floats and one of other tensors."""
        ours, theirs = getattr(ht, name), getattr(F, name, None)
        if name not in ("pad", "embedding", "embedding_bag"):
            theirs = getattr(torch, name)
        for device in DEVICES:
            with self.subTest(device=device):
                given, on_cpu = (
                    arguments(
                        lambda *shape, at=at: floats(*shape, device=at),
                        lambda values, at=at: torch.tensor(values, device=at),
                    )
                    for at in (device, "cpu")
                )
                with Runs() as runs:
                    y = ours(*given, **options)
                expected = theirs(*on_cpu, **options)
                assert_close(y.cpu(), expected)
                grad = floats(*y.shape, device="cpu", seed=1).detach()
                assert_close(gradients(y, given, grad), gradients(expected, on_cpu, grad))
                if has_true_gradient:
                    self.assertTrue(torch.autograd.gradcheck(lambda *a: ours(*a, **options), given))
                self.assertTrue(runs.calls)
                for call in runs.calls:
                    torch.library.opcheck(torch.ops.heddle.run.default, call)

    def test_pad(self):
        self.check("pad", lambda f, t: (f(2, 3, 5), (2, 1)), mode="reflect")

    def test_pad_with_a_value_and_a_crop(self):
        self.check("pad", lambda f, t: (f(2, 5), (2, -1)), value=1.5)

    def test_masked_fill(self):
        self.check("masked_fill", lambda f, t: (f(2, 3), t([True, False, True]), -2.0))

    def test_masked_fill_with_a_tensor(self):
        self.check("masked_fill", lambda f, t: (f(2, 3), t([True, False, True]), f()))

    def test_masked_scatter(self):
        self.check("masked_scatter", lambda f, t: (f(2, 3), t([True, False, True]), f(5)))

    def test_masked_select(self):
        self.check("masked_select", lambda f, t: (f(2, 3), t([True, False, True])))

    def test_cumsum(self):
        self.check("cumsum", lambda f, t: (f(2, 5), -1))

    def test_index_select(self):
        self.check("index_select", lambda f, t: (f(4, 2), 0, t([3, 0, 3])))

    def test_gather(self):
        self.check("gather", lambda f, t: (f(2, 4), 1, t([[3, 0, 3], [1, 1, 2]])))

    def test_index_add(self):
        self.check("index_add", lambda f, t: (f(4, 2), 0, t([3, 0, 3]), f(3, 2)), alpha=0.5)

    def test_scatter(self):
        self.check("scatter", lambda f, t: (f(5), 0, t([3, 0, 1]), f(3)))

    def test_scatter_gives_each_duplicate_the_gradient(self):
        for device in DEVICES:
            x, src = floats(5, device=device), floats(3, device=device)
            y = ht.scatter(x, 0, torch.tensor([3, 0, 3], device=device), src)
            self.assertEqual(y[3].item(), src[2].item())
            grads = gradients(y, [x, src], torch.arange(1.0, 6.0))
            self.assertEqual([g.tolist() for g in grads], [[0, 2, 3, 0, 5], [4, 1, 4]])

    def test_scatter_add(self):
        self.check(
            "scatter_add", lambda f, t: (f(4, 2), 0, t([[3], [0], [3]]).expand(3, 2), f(3, 2))
        )

    def test_scatter_reduce(self):
        self.check(
            "scatter_reduce",
            lambda f, t: (f(4, 2), 0, t([[3], [0], [3]]).expand(3, 2), f(3, 2), "mean"),
        )

    def test_a_maximum_shares_no_gradient_with_an_input_that_is_left_out(self):
        x, src = torch.zeros(1, 2), torch.zeros(2, 2, requires_grad=True)
        index = torch.zeros(2, 1, dtype=torch.int64).expand(2, 2)
        for each in index, index.contiguous():
            y = ht.scatter_reduce(x, 0, each, src, "amax", include_self=False)
            self.assertEqual(gradients(y, [src], x + 1)[0].tolist(), [[0.5, 0.5]] * 2)

    def test_embedding(self):
        self.check("embedding", lambda f, t: (t([[3, 0, 3], [1, 1, 2]]), f(4, 5)))

    def test_embedding_gives_its_padding_no_gradient(self):
        self.check(
            "embedding",
            lambda f, t: (t([3, 0, 3, 1, 1, 1]), f(4, 5)),
            has_true_gradient=False,
            padding_idx=-1,
            scale_grad_by_freq=True,
        )

    def test_embedding_bag(self):
        self.check("embedding_bag", lambda f, t: (t([3, 0, 3, 1, 1]), f(4, 2), t([0, 2, 2])))

    def test_an_empty_index_of_any_rank_and_type(self):
        x = floats(5, device="cpu")
        y = ht.gather(x, 0, torch.empty(2, 0, dtype=torch.uint8))
        self.assertEqual((y.shape, gradients(y, [x], y)[0].tolist()), ((2, 0), [0] * 5))

    def test_they_compile_into_one_graph_for_any_size(self):
        def model(library, x, index):
            messages = library.index_select(x, 0, index)
            return library.scatter_add(x, 0, index[:, None].expand_as(messages), messages)

        counter = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
        for nodes, edges in (4, [3, 0, 3]), (6, [5, 1, 5, 0, 1]):
            x, index = floats(nodes, 2, device=DEVICES[-1]), torch.tensor(edges).to(DEVICES[-1])
            got, expected = compiled(ht, x, index), model(torch, x, index)
            assert_close((got, gradients(got, [x], x)), (expected, gradients(expected, [x], x)))
        self.assertEqual(counter.frame_count, 1)

    def test_each_function_is_checked_above(self):
        names = [n for n, f in inspect.getmembers(ht) if inspect.getmodule(f) is functional]
        names.remove("functional")
        self.assertGreater(len(names), 12)
        self.assertEqual([name for name in names if not hasattr(self, f"test_{name}")], [])


def gradients(y, arguments, grad):
    wanted = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
    return [g.cpu() for g in torch.autograd.grad(y, wanted, grad.to(y))]


class BadInput(unittest.TestCase):
    def test_an_option_that_is_missing_is_named(self):
        x, index = torch.zeros(4, 2), torch.tensor([[0, 1]])
        with self.assertRaisesRegex(heddle.Error, "embedding: max_norm is not supported"):
            ht.embedding(index, x, max_norm=1.0)
        with self.assertRaisesRegex(heddle.Error, "embedding_bag: sparse is not supported"):
            ht.embedding_bag(index, x, sparse=True)
        with self.assertRaisesRegex(heddle.Error, "gather: sparse_grad is not supported"):
            ht.gather(x, 0, index, sparse_grad=True)

    def test_shapes(self):
        x, index = torch.zeros(4, 2), torch.tensor([0])
        with self.assertRaisesRegex(heddle.Error, "padding_idx is 4, but weight has 4 rows"):
            ht.embedding(index, x, padding_idx=4)
        with self.assertRaisesRegex(heddle.Error, "weight must have rank 2, not 1"):
            ht.embedding(index, x[0])
        with self.assertRaisesRegex(heddle.Error, "value must have rank 0, not 1"):
            ht.masked_fill(x, x > 0, x[0])

    def test_types(self):
        x = torch.zeros(4, 2)
        with self.assertRaisesRegex(heddle.Error, "mask must have dtype bool or u8"):
            ht.masked_fill(x, x, x[0, 0])
        with self.assertRaisesRegex(heddle.Error, "index must have dtype i32 or i64, not u8"):
            ht.scatter_add(x, 0, x[:, :1].byte().expand_as(x), x)

    def test_an_index_out_of_range(self):
        for device in DEVICES:
            x, index = floats(4, 2, device=device), torch.tensor([3, 4, 3], device=device)
            with self.assertRaisesRegex(heddle.Error, r"index_select: index.* 4"):
                ht.index_select(x, 0, index)
                heddle.check()
