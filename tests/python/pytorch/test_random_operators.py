"""Random functions, run both by PyTorch and as operators, on shapes and layouts that change."""

import os
import random
import unittest

import heddle as hd
import torch
from devices import DEVICES
from torch.testing import assert_close

FIRST, _, LAST = os.environ.get("HEDDLE_SEEDS", "1-6").partition("-")
SIZES = 1, 2, 3, 5, 8, 33
# Each takes tensors of rank 3 to one of rank 3, and reads the same in both libraries.
# `d` and `e` are axes, `k` a small number, and `i` holds indices that are valid along any axis.
STEPS = (
    "x * {k} - 0.5",
    "x * s + 1",
    "x.tanh() + x",
    "x.sigmoid() / (x * x + 1)",
    "(x * x + 1).rsqrt()",
    "x.clamp(-0.7, 0.9)",
    "x.relu() - x.abs().log1p()",
    "lib.where(x > 0.1, x, x.exp())",
    "x.masked_fill(x < -0.2, {k})",
    "x + y.sum()",
    "x * y.flatten()[:1]",
    "x - x.mean({d}, keepdim=True) / 2",
    "x.sum({d}, keepdim=True)",
    "x.var({d}, keepdim=True, correction=0) + x",
    "x.amax({d}, keepdim=True) + x",
    "x.logsumexp({d}).unsqueeze({e})",
    "x.softmax({d})",
    "x.log_softmax({d})",
    "x.cumsum({d})",
    "x / x.shape[{d}]",
    "x.transpose({d}, {e})",
    "x.permute(2, 0, 1)",
    "x.flip({d})",
    "x.roll({k}, {d})",
    "x[:, ::2]",
    "x[-{k}:, :, :{k}]",
    "x[..., -1][:, None]",
    "x.flatten(0, 1)[None]",
    "x.reshape(x.shape[1], -1, x.shape[0])",
    "x[:1].expand({k}, -1, -1)",
    "lib.cat([x, x.sin()], {d})",
    "lib.stack([x.select({d}, 0), x.sum({d})], {e})",
    "x.index_select({d}, i % x.shape[{d}])",
    "x.index_add({d}, i % x.shape[{d}], x.index_select({d}, (i + 1) % x.shape[{d}]))",
    "x[i % x.shape[0]]",
)


def source_of(dice):
    lines = ["def function(x, y, i, s):"]
    for step in dice.choices(STEPS, k=dice.randint(2, 4)):
        d, e = dice.randint(-3, 2), dice.randint(-3, 2)
        lines.append("x = " + step.format(d=d, e=e, k=dice.randint(1, 3)))
    return "\n    ".join([*lines, "return x"])


def function_of(source, library):
    names = {"lib": library, "__name__": __name__}
    exec(source, names)
    return names["function"]


def tensor_of(dice, rank, device):
    order = dice.sample(range(rank), rank) if dice.random() < 0.3 else [*range(rank)]
    x = torch.randn(dice.choices(SIZES, k=rank), dtype=torch.float64).to(device).permute(order)
    return x.requires_grad_()


def with_gradients(function, given):
    result = function(*given)
    loss = (result * torch.arange(result.numel()).cos().to(result).view(result.shape)).sum()
    return result, torch.autograd.grad(loss, given[:2], materialize_grads=True)


class RandomOperators(unittest.TestCase):
    def test_results_and_gradients_are_pytorchs(self):
        for seed in range(int(FIRST), int(LAST or FIRST) + 1):
            dice, device = random.Random(seed), DEVICES[-1]
            torch.manual_seed(seed)
            source = source_of(dice)
            operator, reference = hd.operator(function_of(source, hd)), function_of(source, torch)
            for _ in range(3):
                index = torch.randint(100, (dice.choice(SIZES),)).to(device)
                given = tensor_of(dice, 3, device), tensor_of(dice, 2, device), index, dice.random()
                shapes = [(tuple(x.shape), x.stride()) for x in given[:3]]
                with self.subTest(f"seed {seed}, on {shapes}:\n{source}"):
                    assert_close(with_gradients(operator, given), with_gradients(reference, given))
