"""Derived gradients agree with PyTorch's in fp64 to one rounding, and repeat their bits."""

import importlib.util
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support import ROOT, SKIPPED, has_gpu

if not has_gpu() or importlib.util.find_spec("torch") is None:
    sys.exit(SKIPPED)

sys.path.insert(0, str(ROOT / "bench"))

import torch
import torch.nn.functional as F
from accuracy import check_repeats
from bundles import CORES, Bundles, compile_command, compile_production
from gradients.autograd import checked_error, exact_gradients, floats_among
from gradients.cases import CASES
from gradients.training import Pass, Training, modules_of
from implementations import Implementation
from production.cases import Case
from workloads import randn, uniform


def gradient_at(function, x, grad):
    """For a `function` that is linear in `x`. It can be differentiated again."""
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, grad, create_graph=True)[0]


def padded_to(size, values):
    return F.pad(values, (0, size - len(values)))


def pads_and_masks():
    x, mask, pads = randn(6, 40, 72), uniform(6 * 40 * 72, 2).view(6, 40, 72).bool(), (3, 5, 2, 0)
    for mode in "constant", "replicate", "reflect", "circular":
        options, pad = {"pads": "3,5,2,0", "mode": mode}, partial(F.pad, pad=pads, mode=mode)
        yield "pad", options, {"x": x}, pad
        yield "pad_backward", options, {"grad": pad(x)}, partial(gradient_at, pad, x.double())
    for dim in 1, 2:
        yield "cumsum", {"dim": dim}, {"x": x}, partial(torch.cumsum, dim=dim)
    masked, size = {"x": x, "mask": mask}, x.numel()
    yield "masked_fill", {"value": 2}, masked, lambda x, m: x.masked_fill(m, 2)
    yield "masked_scatter", {}, masked | {"source": randn(size)}, torch.masked_scatter
    yield "masked_select", {}, masked, lambda x, m: padded_to(size, x[m])
    yield (
        "masked_scatter_backward",
        {"source_size": size},
        {"grad": x, "mask": mask},
        lambda grad, m: (grad.masked_fill(m, 0), padded_to(size, grad[m])),
    )


def indices():
    def along_rows(function, **options):
        return lambda x, *rest: function(x, 0, *rest, **options)

    x, source, dim = randn(300, 64), randn(900, 64), {"dim": 0}
    rows = {"x": x, "index": uniform(900, 300)}
    cells = {"x": x, "index": uniform(900 * 64, 300).view(900, 64)}
    yield "index_select", dim, rows, along_rows(torch.index_select)
    yield "gather", dim, cells, along_rows(torch.gather)
    added = along_rows(torch.index_add, alpha=3)
    yield "index_add", dim | {"alpha": 3}, rows | {"source": source}, added
    yield "scatter_add", dim, cells | {"source": source}, along_rows(torch.scatter_add)
    # PyTorch gives a gradient even to a duplicate that was overwritten.
    distinct = {"x": x, "index": randn(300, 64).argsort(0)[:200], "source": source[:200]}
    yield "scatter", dim, distinct, along_rows(torch.scatter)
    for reduce in "sum", "prod", "mean", "amax", "amin":
        for has_self in True, False:
            options = dim | {"reduce": reduce, "include_self": str(has_self).lower()}
            # PyTorch counts an element of x among the ties even where it takes no part.
            start = {} if has_self else {"x": x.abs() + 9}
            peer = along_rows(torch.scatter_reduce, reduce=reduce, include_self=has_self)
            yield "scatter_reduce", options, cells | start | {"source": source}, peer


def bags():
    def pooled(table, index, offsets, weights=None, *, mode):
        return F.embedding_bag(index, table, offsets, mode=mode, per_sample_weights=weights)

    def table_gradient(table, index, offsets, grad, *, mode):
        # By indexing, since PyTorch cannot differentiate its own bags twice.
        owner = torch.searchsorted(offsets, torch.arange(len(index)).to(index), right=True) - 1
        counts = owner.bincount()[owner, None] if mode == "mean" else 1
        return torch.zeros_like(table).index_add(0, index, grad[owner] / counts)

    offsets = F.pad(uniform(199, 3000).sort().values, (1, 0))
    given = {"table": randn(500, 64), "index": uniform(3000, 500), "offsets": offsets}
    for mode in "sum", "mean", "max":
        yield "embedding_bag", {"mode": mode}, given, partial(pooled, mode=mode)
    weighted = given | {"weights": randn(3000)}
    yield "embedding_bag", {"mode": "sum"}, weighted, partial(pooled, mode="sum")
    for mode in "sum", "mean":
        peer = partial(table_gradient, mode=mode)
        yield "embedding_bag_backward", {"mode": mode}, given | {"grad": randn(200, 64)}, peer


class Gradients(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_of_the_library(self):
        bundles, prepared = Bundles(), []
        for operator, options, tensors, peer in (*pads_and_masks(), *indices(), *bags()):
            case = Case(tuple(tensors.values()), peer)
            wide = (t.double() if t.is_floating_point() else t for t in case.args)
            grads = [randn(*y.shape) for y in floats_among(peer(*wide))]
            values = tensors | dict(zip(("grad_out", "grad_out_2"), grads, strict=False))
            how = Implementation(operator, options)
            command = (*compile_command(how, values, symbolic=False, knobs={}), "--gradient")
            bundles.start(command)
            prepared.append((how, command, case, values, grads))
        for how, command, case, values, grads in prepared:
            with self.subTest(how.operator, **how.options):
                backward = Pass(bundles.load(command), values)
                checked_error(backward.results, exact_gradients(case, grads))
                check_repeats(backward.run)

    def test_of_the_gallery(self):
        with ThreadPoolExecutor(CORES) as pool:
            built = {
                name: {key: pool.submit(compile_production, op) for key, op in passes.items()}
                for name, passes in zip(CASES, map(modules_of, CASES), strict=True)
            }
            for name, (make, count) in CASES.items():
                with self.subTest(name):
                    modules = {key: module.result() for key, module in built[name].items()}
                    # An odd batch, which fills no block. Training raises if a gradient is wrong.
                    self.assertLess(Training(modules, make(count // 64 | 1)).error, 1.05)


if __name__ == "__main__":
    unittest.main()
