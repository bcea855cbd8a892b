"""Programs in PyTorch: eagerly, under autograd, and as the operator heddle::run for its tracers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _native
from ..dsl.binding import compiler, refusal
from ..dtypes import dtype_of
from . import keys, shapes
from .forms import TensorForm, Unknown, tensor_form
from .program import Program
from .torch_state import PLAIN, forward_mode, jit_trace, modes, transforms
from .training import Training, training_of

SYMBOLS = torch.SymInt, torch.SymFloat


def key_of(values: tuple[Any, ...]) -> object:
    """None if the call is being traced, or if its tensors have no key."""
    if modes() or transforms() or jit_trace() or forward_mode._current_level >= 0:
        return None
    key = _native.key_of_call(values, PLAIN)
    return key and (key, torch.is_grad_enabled())


def outline_of(values: tuple[Any, ...]) -> tuple[object, tuple[int, ...]]:
    """For a call that has a key: what calls of other sizes may share with it, and its sizes."""
    outline, sizes = _native.outline_of_call(values, PLAIN)
    return (outline, torch.is_grad_enabled()), sizes


def is_traced(tensors: Sequence[Any]) -> bool:
    """Whether something other than Heddle must see the call, or its tensors have no data."""
    is_special = (type(x) not in PLAIN or x.is_meta for x in tensors)
    return bool(modes() or transforms() or any(is_special))


def known_or_unknown(number: Any) -> Any:
    if not isinstance(number, SYMBOLS):
        return number
    kind = int if isinstance(number, torch.SymInt) else float
    if number.node.expr.is_number:
        return kind(number)
    example = 2 if number.node.hint is None else number.node.hint
    return Unknown(str(number), kind(example), lambda: kind(number))


def form_of(tensor: Any) -> TensorForm:
    """It needs no data, and holds the tracer to no size."""
    if jit_trace():
        raise refusal("torch.jit cannot trace an operator; use torch.export")
    shape, strides = ([*map(known_or_unknown, each)] for each in (tensor.shape, tensor.stride()))
    examples = [int(each.example) if isinstance(each, Unknown) else each for each in strides]
    return tensor_form(dtype_of(tensor.dtype), shape, examples)


def needs_of(program: Program, tensors: Sequence[Any]) -> tuple[bool, ...] | None:
    """Which tensors need a gradient, if any does."""
    if transforms():
        raise refusal(f"{program.origin[0]} cannot be transformed by torch.func")
    if forward_mode._current_level >= 0 and any(
        forward_mode.unpack_dual(x).tangent is not None for x in tensors
    ):
        raise refusal(f"{program.origin[0]} has gradients in reverse mode only")
    needs = tuple(x.requires_grad for x in tensors)
    if not torch.is_grad_enabled() or not any(needs):
        return None
    if program.overwritten:
        raise refusal(
            f"{program.origin[0]} overwrites an argument, so it has no gradient; "
            "call it under torch.no_grad()"
        )
    return needs if any(y.dtype.is_floating_point for y in program.outputs) else None


def call(program: Program, tensors: Sequence[Any], numbers: Sequence[Any]) -> Sequence[Any]:
    """The outputs, with their gradients."""
    needs, is_seen = needs_of(program, tensors), is_traced(tensors)
    if is_seen and program.overwritten:
        outputs = _empty_outputs(program, tensors, numbers)
        read = [x for at, x in enumerate(tensors) if at not in program.overwritten]
        written = [*(tensors[at] for at in program.overwritten), *outputs]
        torch.ops.heddle.run_(keys.key_of(program), written, read, *_parted(program, numbers))
        return outputs
    if needs is None and not is_seen:
        return _run(program, tensors, numbers)
    if needs is not None and not is_seen:
        return _Eager.apply(training_for(program, needs), numbers, *tensors)
    forward = program if needs is None else training_for(program, needs).forward
    results = torch.ops.heddle.run(keys.key_of(forward), [*tensors], *_parted(program, numbers))
    return results[: len(program.outputs)]


# An exported graph cannot hold integers and floats in one list.
def _parted(program: Program, numbers: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    integers, reals = parts = list[Any](), list[Any]()
    for (_, dtype), number in zip(program.scalars, numbers, strict=True):
        parts[dtype.is_floating_point].append(number)
    return integers, reals


def _joined(key: str, integers: list[Any], reals: list[Any]) -> tuple[Program, list[Any]]:
    program, parts = keys.program_of(key), (iter(integers), iter(reals))
    return program, [next(parts[dtype.is_floating_point]) for _, dtype in program.scalars]


def training_for(program: Program, needs: tuple[bool, ...]) -> Training:
    # A schedule by hand is for the outputs alone, and an exported graph may never be trained.
    is_exporting = getattr(torch.compiler, "is_exporting", bool)()
    return training_of(program, needs, saves=program.scheduled is None and not is_exporting)


def _run(program: Program, tensors: Sequence[Any], numbers: Sequence[Any]) -> Sequence[Any]:
    values = (*tensors, *numbers)
    key = _native.key_of_call(values, PLAIN)
    run = program.ready.find(key, values)
    if run is None:
        runner = program.runner_for(tensors, numbers)

        def run(values: tuple[Any, ...]) -> Any:
            return runner.call(*values)

        if key is not None:
            program.ready.add(key, values, [len(tensors) + at for at in runner.fixed_scalars], run)
    return program.outputs_among(run(values))


def _version_watch(output: Any) -> Any:
    """A tensor that shares the output's count of writes. Outside a tracer it holds no memory."""
    watch = output.detach()
    if not is_traced([watch]):
        watch.data = watch.new_empty(0)
    return watch


def _keep(
    ctx: Any, training: Training, tensors: Sequence[Any], numbers: Any, results: Sequence[Any]
) -> None:
    ctx.training, ctx.numbers = training, numbers
    sizes = training.program.sizes.items()
    ctx.sizes = {name: tensors[at].shape[axis] for name, (at, axis) in sizes}
    ctx.set_materialize_grads(False)
    # If the caller overwrites a saved output, as in `h += y`, the backward pass starts from the
    # inputs. Autograd would refuse that pass, so it is given `data`, which it does not watch.
    count, saved = len(training.program.outputs), training.saved_results
    watches = (_version_watch(results[at]) for at in saved if at < count)
    ctx.versions = [(watch, watch._version) for watch in watches]
    ctx.save_for_backward(
        *(tensors[at] for at in training.kept_inputs),
        *(results[at].data if at < count else results[at] for at in saved),
    )


def _backward(ctx: Any, gradients: Sequence[Any]) -> list[Any]:
    training: Training = ctx.training
    gradients = gradients[: len(training.program.outputs)]
    present = tuple(each is not None for each in gradients)
    if not any(present):
        return [None for _ in training.needs]
    is_stale = any(watch._version != version for watch, version in ctx.versions)
    program, reads, sizes = training.backward(present, is_stale or torch.is_grad_enabled())
    offered = (*ctx.saved_tensors, *gradients)
    numbers = (*ctx.numbers, *(ctx.sizes[name] for name in sizes))
    results = iter(call(program, [offered[at] for at in reads], numbers))
    return [next(results) if is_needed else None for is_needed in training.needs]


class _Eager(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """It costs the host far less than a way through the dispatcher."""

    @staticmethod
    def forward(ctx: Any, training: Training, numbers: Any, *tensors: Any) -> tuple[Any, ...]:
        results = _run(training.forward, tensors, numbers)
        if training.without_gradient:
            ctx.mark_non_differentiable(*(results[at] for at in training.without_gradient))
        _keep(ctx, training, tensors, numbers, results)
        return tuple(results[: len(training.program.outputs)])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return None, None, *_backward(ctx, gradients)


def _empty_outputs(program: Program, tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    arguments, outputs = (*tensors, *numbers), []
    for y, formulas in zip(
        program.outputs, compiler.shape_formulas(program.arguments), strict=True
    ):
        shape = [
            shapes.evaluate(each, arguments, torch.sym_min, torch.sym_max) for each in formulas
        ]
        dtype, device = getattr(torch, y.dtype.library_name), tensors[0].device
        outputs.append(torch.empty_permuted(shape, y.layout, dtype=dtype, device=device))
    return outputs


def _implementation(function: Callable[..., Sequence[Any]]) -> Callable[..., list[Any]]:
    def of_key(key: str, tensors: list[Any], *parts: list[Any]) -> list[Any]:
        program, numbers = _joined(key, *parts)
        return [*function(program, tensors, numbers)]

    return of_key


def _run_in_place(key: str, written: list[Any], read: list[Any], *parts: list[Any]) -> None:
    program, numbers = _joined(key, *parts)
    changed, others = iter(written), iter(read)
    places = range(len(program.inputs))
    tensors = [next(changed if at in program.overwritten else others) for at in places]
    outputs = dict(zip(program.output_names, changed, strict=True))
    program.runner_for(tensors, numbers).call(*tensors, *numbers, **outputs)


def _set_up_context(ctx: Any, inputs: tuple[Any, ...], output: list[Any]) -> None:
    key, tensors, *parts = inputs
    program, numbers = _joined(key, *parts)
    training = training_of(program, tuple(x.requires_grad for x in tensors), False)
    ctx.no_gradients = [None if part else [] for part in parts]  # [] counts as a list of tensors
    saved = output[len(training.program.outputs) :]
    ctx.mark_non_differentiable(*(output[at] for at in training.without_gradient), *saved)
    _keep(ctx, training, tensors, numbers, output)


_library = torch.library.Library("heddle", "DEF")
_library.define(
    "run(str program, Tensor[] tensors, SymInt[] integers, float[] reals) -> Tensor[]",
    tags=torch.Tag.pt2_compliant_tag,
)
_library.define(
    "run_(str program, Tensor(a!)[] written, Tensor[] read, SymInt[] integers, float[] reals)"
    " -> ()",
    tags=torch.Tag.pt2_compliant_tag,
)
_library.impl("run", _implementation(_run), "CompositeExplicitAutograd")
_library.impl("run_", _run_in_place, "CompositeExplicitAutograd")
torch.library.register_fake("heddle::run", _implementation(_empty_outputs), lib=_library)
torch.library.register_fake("heddle::run_", lambda *_: None, lib=_library)
torch.library.register_autograd(
    "heddle::run",
    lambda ctx, gradients: (None, _backward(ctx, gradients), *ctx.no_gradients),
    setup_context=_set_up_context,
    lib=_library,
)
