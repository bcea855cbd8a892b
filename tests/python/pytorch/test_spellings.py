"""The same lines of Python, run by PyTorch and as an operator."""

import unittest

import heddle as hd
import torch
import torch.nn.functional as F
from torch.testing import assert_close

NAMES = "x, y, rows, mask"


def arguments(dtype=torch.float64):
    x, y = torch.randn((2, 4, 6), generator=torch.Generator().manual_seed(0)).to(dtype)
    return x.clone(), y.clone(), torch.tensor([3, 0]), y > 0


def function_of(lines, result):
    scope = {"torch": torch, "F": F}
    exec(f"def function({NAMES}):\n    {lines}\n    return {result}", scope)
    return scope["function"]


class Spellings(unittest.TestCase):
    def agree(self, expressions, dtype=torch.float64, **tolerance):
        function = function_of("pass", f"[{', '.join(expressions)}]")
        results = hd.operator(function)(*arguments(dtype)), function(*arguments(dtype))
        for expression, got, want in zip(expressions, *results, strict=True):
            with self.subTest(expression):
                assert_close(got, want, **tolerance)

    def test_methods_and_their_keywords(self):
        self.agree(
            [
                "x.var(False) + x.std(1, False, True) + x.var(0, unbiased=False)",
                "x.norm(dim=1, keepdim=True) + x.norm(1) + x.max(y).min(x.sign())",
                "mask.sum(1, dtype=torch.int32) + mask.cumsum(1, dtype=torch.int8)[:, 2]",
                "x.softmax(1, dtype=torch.float32) + x.log_softmax(0, torch.float32)",
                "x.argsort(descending=True)",
                "x.t().repeat(2, 1, 3)",
                "x.repeat_interleave(2, 0).unflatten(1, (-1, 2))",
                "x.tril(1) - y.triu(-1).flatten().view_as(x)",
                "x.add(y, alpha=2).sub(y, alpha=3).mul(y).div(2).neg().clamp_min(-1).clamp_max(1)",
                "x[rows[0]] * x.ge(y).to(x)",
            ]
        )

    def test_a_method_of_several_steps_rounds_once(self):
        steps = ["x.lerp(y, 0.3)", "x.lerp(y, 0.9)", "x.addcmul(y, y, value=3)", "x.addcdiv(x, y)"]
        self.agree([*steps, "F.gelu(x, approximate='tanh')"], torch.bfloat16, rtol=0, atol=1e-5)

    def test_pytorchs_functions(self):
        self.agree(
            [
                "torch.where(mask, torch.rsqrt(x * x), 0) + torch.pow(2, x) + torch.ones_like(x)",
                "torch.cat([x, mask], dim=1)",
                "torch.stack([x[0, 0], y[-1, 2]])",
                "torch.max(x, 1).values + torch.sum(x, dim=1) + torch.norm(x, dim=1)",
                "F.silu(x) + F.softmax(x, dim=-1) + F.softplus(x) + torch.nn.GELU()(x)",
                "F.pad(torch.split(x, 2, dim=1)[1], (1, 2))",
            ]
        )

    def test_pytorchs_functions_under_compile(self):
        operator, x = hd.operator(lambda x: F.silu(torch.exp(x))), torch.randn(3, 4)
        compiled = torch.compile(lambda x: operator(x), fullgraph=True, backend="aot_eager")
        assert_close(compiled(x), F.silu(x.exp()))

    def test_std_and_norm_have_a_finite_gradient_at_zero(self):
        x = torch.zeros(2, 3, requires_grad=True)
        hd.operator(lambda x: x.std(1).sum() + x.norm())(x).backward()
        assert_close(x.grad, torch.zeros(2, 3))

    def test_writes_reach_through_views(self):
        for lines in (
            "v = x.view(-1); v -= 1; x[1:, -5::2] *= 3; x[-1, 0] = 7",
            "v = x[0]; a, b = x.T.chunk(2); b.copy_(a); x[:, 1:] = x[:, :-1].clone()",
            "v = x.double().contiguous().detach(); v.mul_(2).addcmul_(y, y); x[mask] = 0; x **= 2",
            "v = x.T.reshape(-1); v += 1; x[:, :4].reshape(4, 2, 2)[:, 1].zero_()",
            "v = x[rows]; x[rows] += y[:2]; x[:, rows] = 1; v *= 2; mask &= x > 0; rows %= 2",
            "v = x.roll(1, 0); x.copy_(v); y.copy_(x.index_add(0, rows, y[:2]))",
            "v = x.clone(); F.relu(v[1:], inplace=True); x[mask[:, 0]] = 5",
        ):
            with self.subTest(lines):
                function, given, wanted = function_of(lines, "v + 0"), arguments(), arguments()
                assert_close((hd.operator(function)(*given), given), (function(*wanted), wanted))

    def test_an_assignment_has_a_gradient(self):
        lines = "v = x * 2; v[:, ::2] = y[:, 1::2]; v[0] *= 3; v[rows] = y[:2]; v.detach().add_(1)"
        function, given = function_of(lines, "v * v"), arguments()
        floats = [x.requires_grad_() for x in given[:2]]
        got, want = (f(*given).sum() for f in (hd.operator(function), function))
        assert_close(torch.autograd.grad(got, floats), torch.autograd.grad(want, floats))

    def test_a_missing_method_is_said_to_be_heddles(self):
        with self.assertRaisesRegex(AttributeError, "is Heddle's, which has no item"):
            hd.operator(lambda x: x.sum().item())(torch.ones(3))

    def test_what_heddle_lacks_is_refused_at_its_line(self):
        for lines, text in (
            ("x @ y", "has no matrix product"),
            ("F.layer_norm(x, (6,))", "Heddle has no layer_norm"),
            ("F.softmax(x)", "softmax differs from PyTorch's: missing a required argument: 'dim'"),
            ("torch.ones(6) * x", "got a torch.Tensor; pass it to the operator as an argument"),
            ("x[mask]", r"x\[mask\] would depend on the data"),
            ("x[mask] = y", r"x\[mask\] takes one value"),
            ("x[rows, rows]", "takes one tensor among its indices"),
            ("x[:, 6] = 0", "index 6 is outside axis 1 of x"),
            ("rows /= 2", "cannot hold a result of type f32"),
            ("x[:1].expand(2, 6).zero_()", "expanded view of slice cannot be written"),
        ):
            refused = self.assertRaisesRegex((hd.Error, TypeError), f"^<string>:2: .*({text})")
            with self.subTest(lines), refused:
                hd.operator(function_of(lines, "x"))(*arguments())
