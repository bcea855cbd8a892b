"""PyTorch's own OpInfo samples under heddle.torch.override(), against plain PyTorch in fp64.

Each sample runs forward, backward and in place, and must keep PyTorch's strides. Each of its bad
inputs must raise what it does without the override. Nearly every sample is compiled anew, so the
types take turns, and every third sample is made non-contiguous. With --functions the samples go to
heddle.torch's functions instead, whose strides and errors are their own.
"""

import argparse
import importlib.util
import math
import multiprocessing
import os
import re
import sys
import time
import types
import unittest
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import heddle
import heddle.torch
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

OPERATORS = [
    "constant_pad_nd",
    "nn.functional.pad",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "cumsum",
    "index_select",
    "gather",
    "__getitem__",
    "index_put",
    "index_add",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "nn.functional.embedding",
    "nn.functional.embedding_bag",
]
COLUMNS = "samples", "taken", "in part", "left", "bad inputs", "failed", "not reached"


def op_infos(names):
    if importlib.util.find_spec("expecttest") is None:
        # PyTorch's test library derives a class from it, which the samples do not use.
        sys.modules["expecttest"] = types.ModuleType("expecttest")
        sys.modules["expecttest"].TestCase = unittest.TestCase
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if op.name in names]


def copy_of(x, dtype, device):
    """With the same strides, even those of an expanded tensor."""
    length = x.untyped_storage().nbytes() // x.element_size()
    whole = x.detach().as_strided((length,), (1,), 0)
    whole = whole.to(device, dtype if x.is_floating_point() else x.dtype, copy=True)
    copy = whole.as_strided(x.shape, x.stride(), x.storage_offset())
    return copy.detach().requires_grad_(x.requires_grad)


def results_of(op, sample, dtype, device, function=None):
    def copy(x):
        return copy_of(x, dtype, "cpu" if x.is_cpu else device)

    def arguments():
        return tree_map_only(torch.Tensor, copy, (sample.input, sample.args, sample.kwargs))

    x, args, kwargs = given = arguments()
    y = (function or op)(x, *args, **kwargs)
    results = {"output": y.detach()}
    wanted = [x for x in tree_leaves(given) if isinstance(x, torch.Tensor) and x.requires_grad]
    if y.requires_grad:
        # Eighths, which every type holds.
        grad = torch.randint(-16, 17, y.shape, generator=torch.Generator().manual_seed(0)) / 8
        grads = torch.autograd.grad(y, wanted, grad.to(y), allow_unused=True)
        results |= {f"gradient {at}": g for at, g in enumerate(grads) if g is not None}
    if op.inplace_variant and not (function or sample.broadcasts_input) and y.dtype == x.dtype:
        x, args, kwargs = arguments()
        with torch.no_grad():
            op.inplace_variant(x, *args, **kwargs)
        results["in place"] = x.detach()
    return results


def strides_of(x):
    return [s for n, s in zip(x.shape, x.stride(), strict=True) if n > 1 and x.numel()]


def difference(ours, plain, exact, with_strides):
    """Ours may be off by one rounding, and by twice what PyTorch is in the same type."""
    if (ours.shape, ours.dtype, ours.layout) != (plain.shape, plain.dtype, plain.layout):
        return f"is {ours.dtype}{list(ours.shape)}, not {plain.dtype}{list(plain.shape)}"
    if with_strides and not ours.is_sparse and strides_of(ours) != strides_of(plain):
        return f"has the strides {ours.stride()}, not {plain.stride()}"
    eps = torch.finfo(ours.dtype).eps if ours.is_floating_point() else 0
    ours, plain, exact = (x.to_dense().double().cpu() for x in (ours, plain, exact))
    if not exact.numel():
        return None
    finite = exact.nan_to_num(0, 0, 0)
    allowed = 2 * (plain - exact).nan_to_num(0, 0, 0).abs().max() + 2 * eps * finite.abs().max()
    if torch.allclose(ours, exact, rtol=0, atol=allowed.item(), equal_nan=True):
        return None
    return f"is off by {(ours - exact).abs().max():.3g}, where {allowed:.3g} is allowed"


def through_override(op, sample, dtype, device):
    """The results, whether Heddle took a call, and why it left others."""
    with heddle.torch.override(device, always=True) as routed:
        results = results_of(op, sample, dtype, device)
    return results, bool(routed.taken), {reason for _, reason in routed.left}


def function_of(op):
    return getattr(heddle.torch, op.name.removeprefix("nn.functional."), None)


def through_function(op, sample, dtype, device):
    def function(x, *args, **kwargs):
        if "embedding" in op.name:  # its samples have the table first
            return function_of(op)(args[0], x, *args[1:], **kwargs)
        return function_of(op)(x, *args, **kwargs)

    try:
        return results_of(op, sample, dtype, device, function), True, set()
    except heddle.Error as error:
        if option := re.search(r"\w+ is not supported", str(error)):
            return {}, False, {option[0]}
        raise


def check_sample(op, sample, dtype, options):
    """Its column, the reasons for what was left, and what is wrong if anything is."""
    device = options.device
    plain = results_of(op, sample, dtype, device)
    # On a GPU, PyTorch lets any of a scatter's duplicates win.
    exact = results_of(op, sample, torch.float64, "cpu" if op.name == "scatter" else device)
    exact.setdefault("in place", exact["output"])  # a sample may name its result's type
    through = through_function if options.functions else through_override
    ours, is_taken, reasons = through(op, sample, dtype, device)
    heddle.check()
    kind = "left" if not is_taken else "in part" if reasons else "taken"
    expected = [name for name in plain if not options.functions or (ours and name != "in place")]
    if list(ours) != expected:
        return kind, reasons, f"gives {list(ours)}, not {expected}"
    wrong = {n: difference(ours[n], plain[n], exact[n], not options.functions) for n in ours}
    return kind, reasons, "; ".join(f"{name} {how}" for name, how in wrong.items() if how)


def error_of(op, sample):
    try:
        op(sample.input, *sample.args, **sample.kwargs)
    except Exception as error:
        return type(error), str(error).partition("\n")[0]
    return None


def check_bad_input(op, sample, device):
    expected = error_of(op, sample)
    with heddle.torch.override(device, always=True):
        got = error_of(op, sample)
    heddle.check()
    return None if got == expected else f"raises {got}, not {expected}"


def samples_of(op, dtype, device):
    torch.manual_seed(0)
    plain = [*op.sample_inputs(device, dtype)]
    if not (dtype.is_floating_point and dtype in op.supported_backward_dtypes(device)):
        return plain
    # Some operators have samples that come only without a gradient.
    with_gradient = [*op.sample_inputs(device, dtype, requires_grad=True)]
    return with_gradient + (plain if len(plain) > len(with_gradient) else [])


def cases(options):
    """Each is an operator, its place among that operator's, a sample, and a type or None."""
    for op in op_infos(options.operators):
        if options.functions and not function_of(op):
            continue
        dtypes = [getattr(torch, name) for name in options.dtypes.split(",")]
        dtypes = [dtype for dtype in dtypes if op.supports_dtype(dtype, options.device)]
        of_each_type = [samples_of(op, dtype, options.device) for dtype in dtypes]
        for at, samples in enumerate(zip(*of_each_type, strict=False)):
            sample = samples[at % len(dtypes)]
            # On a GPU, PyTorch's own max_norm runs past the rows of a strided table.
            if at % 3 == 2 and sample.kwargs.get("max_norm") is None:
                sample = sample.noncontiguous()
            yield op, at, sample, dtypes[at % len(dtypes)]
        if op.error_inputs_func and not options.functions:
            for at, bad in enumerate(op.error_inputs(options.device)):
                yield op, at, bad.sample_input, None


def work(options, share, deadline):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts, reasons, failures = Counter(), Counter(), []
    # The first samples of all operators come first, so that a run that is cut short is even.
    chosen = sorted([*cases(options)][:: options.every], key=lambda case: case[1])
    for op, at, sample, dtype in chosen[share :: options.jobs]:
        name = op.full_name.removeprefix("nn.functional.")
        if time.time() > deadline:
            counts[name, "not reached"] += 1
            continue
        counts[name, "samples" if dtype else "bad inputs"] += 1
        try:
            if dtype is None:
                wrong = check_bad_input(op, sample, options.device)
            else:
                kind, own, wrong = check_sample(op, sample, dtype, options)
                counts[name, kind] += 1
                reasons.update(own)
        except Exception as error:
            wrong = f"raises {error!r:.400}"
        if wrong:
            counts[name, "failed"] += 1
            failures.append(f"{name} {at} {dtype or 'bad input'}: {wrong}\n    {sample.summary()}")
    return counts, reasons, failures


def report(counts, reasons, failures):
    names = sorted({name for name, _ in counts})
    rows = [(name, [counts[name, column] for column in COLUMNS]) for name in names]
    totals = [sum(row[at] for _, row in rows) for at in range(len(COLUMNS))]
    for name, row in ("", COLUMNS), *rows, ("all", totals):
        print(f"{name:26}" + "".join(f"{value:>12}" for value in row))
    print("\nSamples in which a call was left to PyTorch, by its reason:")
    for reason, count in reasons.most_common():
        print(f"{count:6}  {reason}")
    for failure in failures:
        print("FAILED", failure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=OPERATORS, help="as OpInfo names them")
    parser.add_argument("--functions", action="store_true", help="in place of the override")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtypes", default="bfloat16,float32", help="they take turns")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    parser.add_argument("--every", type=int, default=1, help="takes only one in so many")
    parser.add_argument("--seconds", type=float, default=math.inf, help="none starts later")
    options = parser.parse_args()
    if unknown := set(options.operators) - set(OPERATORS):
        parser.error(f"{', '.join(sorted(unknown))} is none of {', '.join(OPERATORS)}")
    start = time.time()
    shares = [(options, share, start + options.seconds) for share in range(options.jobs)]
    counts, reasons, failures = Counter(), Counter(), []
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for done in [pool.submit(work, *share) for share in shares]:
            if error := done.exception():
                failures.append(f"a worker ended with {error!r}")
            else:
                for total, part in zip((counts, reasons), done.result(), strict=False):
                    total.update(part)
                failures += done.result()[2]
    report(counts, reasons, failures)
    print(f"\nPyTorch {torch.__version__} on {options.device}, {time.time() - start:.0f} s")
    sys.exit(1 if failures or not counts else 0)


if __name__ == "__main__":
    main()
