"""Trains a mixture-of-experts layer whose combine is a Heddle operator, under torch.compile.

cmake -S . -B build && cmake --build build
python train.py build

To tune the kernels on this model's own tensors, and build them again:

python train.py build --save build/batch.safetensors
cmake --build build --target tune && cmake --build build
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import heddle
import torch

TOKENS, WIDTH, EXPERTS, CHOICES = 8192, 1024, 8, 2
CAPACITY = TOKENS * CHOICES // EXPERTS  # rows of one expert; a token that finds it full is dropped

kernels: dict[str, heddle.Module] = {}


@torch.library.custom_op("moe::combine", mutates_args=(), device_types="cuda")
def combine(
    source: torch.Tensor, weight: torch.Tensor, token: torch.Tensor, tokens: int
) -> torch.Tensor:
    return kernels["combine"](source, weight, token, tokens)


@torch.library.custom_op("moe::combine_backward", mutates_args=(), device_types="cuda")
def combine_backward(
    source: torch.Tensor, weight: torch.Tensor, token: torch.Tensor, grad: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return kernels["combine_backward"](source, weight, token, grad, len(grad))


def _save(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    return *combine_backward(*ctx.saved_tensors, grad), None, None


combine.register_autograd(_backward, setup_context=_save)
# What torch.compile traces in the kernels' place.
combine.register_fake(lambda source, weight, token, tokens: source.new_empty(tokens, WIDTH))
combine_backward.register_fake(
    lambda source, weight, token, grad: (
        source.new_empty(source.shape),
        weight.new_empty(weight.shape),
    )
)


def route(
    x: torch.Tensor, router: torch.Tensor, experts: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The experts' outputs, with the weight and the token of each row. An unused row has -1."""
    weights, chosen = (x.float() @ router).softmax(-1).topk(CHOICES)
    chosen = chosen.flatten()
    queue = torch.nn.functional.one_hot(chosen, EXPERTS).cumsum(0).gather(1, chosen[:, None])[:, 0]
    rows = EXPERTS * CAPACITY
    row = torch.where(queue <= CAPACITY, chosen * CAPACITY + queue - 1, rows)  # or a spare one
    owner = torch.arange(TOKENS * CHOICES, device=x.device) // CHOICES
    token = owner.new_full((rows + 1,), -1).scatter(0, row, owner)[:rows]
    weight = weights.new_zeros(rows + 1).scatter(0, row, weights.flatten())[:rows]
    source = x[token.clamp(min=0)].view(EXPERTS, CAPACITY, WIDTH) @ experts.bfloat16()
    return source.view(rows, WIDTH), weight, token


def check_against_fp64(source: torch.Tensor, weight: torch.Tensor, token: torch.Tensor) -> None:
    ours = [tensor.detach().requires_grad_() for tensor in (source, weight)]
    exact = [tensor.detach().double().requires_grad_() for tensor in (source, weight)]
    kept = token >= 0
    want = exact[0].new_zeros(TOKENS, WIDTH)
    want = want.index_add(0, token[kept], (exact[0] * exact[1][:, None])[kept])
    got = combine(*ours, token, TOKENS)
    grad = torch.randn_like(got)
    got.backward(grad)
    want.backward(grad.double())
    print(f"{(~kept).sum()} of {len(token)} rows are dropped")
    for name, a, b, bound in (
        ("out", got, want, 2**-9),
        ("grad_source", ours[0].grad, exact[0].grad, 2**-9),
        ("grad_weight", ours[1].grad, exact[1].grad, 2**-20),
    ):
        error = ((a - b).norm() / b.norm()).item()
        print(f"{name}: {error:.1e} from fp64")
        if not error < bound:
            sys.exit(f"{name} is wrong")


def train(x: torch.Tensor, router: torch.Tensor, experts: torch.Tensor) -> None:
    def loss_of(x: torch.Tensor) -> torch.Tensor:
        return (combine(*route(x, router, experts), TOKENS).float() - x).square().mean()

    compiled = torch.compile(loss_of, fullgraph=True)
    optimizer = torch.optim.Adam([router, experts], lr=3e-3)
    first = loss_of(x).item()
    for step in range(101):
        optimizer.zero_grad()
        loss = compiled(x)
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    kernels["combine"].check()  # raises if a token was out of range
    if not loss.item() < first / 4:
        sys.exit("the model did not learn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path, help="CMake's build folder")
    parser.add_argument("--save", type=Path, help="write a batch to tune on, and stop")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("train.py needs a CUDA GPU, and PyTorch finds none")
    for name in ("combine", "combine_backward"):
        kernels[name] = heddle.load(args.build / f"heddle_kernels/{name}/{name}.heddle")

    torch.manual_seed(0)
    x = torch.randn(TOKENS, WIDTH, device="cuda", dtype=torch.bfloat16)
    router = (torch.randn(WIDTH, EXPERTS, device="cuda") / WIDTH**0.5).requires_grad_()
    experts = (torch.randn(EXPERTS, WIDTH, WIDTH, device="cuda") / WIDTH**0.5).requires_grad_()
    source, weight, token = (tensor.detach() for tensor in route(x, router, experts))
    if args.save:
        from safetensors.torch import save_file

        save_file({"source": source, "weight": weight, "token": token, "grad_out": x}, args.save)
        return
    check_against_fp64(source, weight, token)
    train(x, router, experts)


if __name__ == "__main__":
    main()
