"""Trains three models of other libraries with and without heddle.torch.override(), in bf16."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import heddle
import heddle.torch
import torch
from torch.nn.functional import cross_entropy

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Whether each has the override, and whether it has PyTorch's deterministic mode.
MODES = {
    "pytorch": (False, False),
    "override": (True, False),
    "deterministic": (False, True),
    "both": (True, True),
}
STEPS_COMPARED = 3
# PyTorch rounds at each add, so the two differ. A term that is lost or doubled differs by about 1.
MOST_GRADIENT_DIFFERENCE = 0.25
Made = tuple[torch.nn.Module, Callable[[], torch.Tensor]]  # a model, and its loss on one batch


def graph_sage(is_tiny: bool) -> Made:
    """A random graph with the sizes of ogbn-arxiv, whose edges go both ways."""
    from torch_geometric.nn import GraphSAGE

    nodes, edges, width = (200, 1500, 16) if is_tiny else (169_343, 1_166_243, 128)
    model = GraphSAGE(width, 2 * width, num_layers=3, out_channels=40)
    x, labels = torch.randn(nodes, width, dtype=torch.bfloat16), torch.randint(40, (nodes,))
    one_way = torch.randint(nodes, (2, edges))
    edge_index = torch.cat([one_way, one_way.flip(0)], 1)
    return model, lambda: cross_entropy(model(x, edge_index).float(), labels)


def olmoe(is_tiny: bool) -> Made:
    """Two layers with 64 experts, of which a token takes 8."""
    from transformers import OlmoeConfig, OlmoeForCausalLM

    width, words, length = (32, 128, 16) if is_tiny else (2048, 50_304, 2048)
    config = OlmoeConfig(
        vocab_size=words,
        hidden_size=width,
        intermediate_size=width // 2,
        num_hidden_layers=2,
        eos_token_id=None,
        use_cache=False,
    )
    model, tokens = OlmoeForCausalLM(config), torch.randint(words, (4, length))
    return model, lambda: model(tokens, labels=tokens).loss


def resnet(is_tiny: bool) -> Made:
    """ResNet-18, whose convolutions pad by reflection."""
    from torchvision.models import resnet18

    batch, side = (2, 64) if is_tiny else (256, 224)
    model = resnet18()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d) and any(layer.padding):
            layer.padding_mode = "reflect"
    images = torch.randn(batch, 3, side, side, dtype=torch.bfloat16)
    labels = torch.randint(1000, (batch,))
    return model, lambda: cross_entropy(model(images).float(), labels)


class Model(NamedTuple):
    make: Callable[[bool], Made]
    package: str
    least_speedup: float


MODELS = {
    "graph_sage": Model(graph_sage, "torch_geometric", 2),
    "olmoe": Model(olmoe, "transformers", 1),
    "resnet": Model(resnet, "torchvision", 1),
}


class Training:
    """Each starts from the same weights and batch."""

    def __init__(self, model: Model, is_tiny: bool) -> None:
        torch.manual_seed(0)
        with torch.device(DEVICE):
            module, self._loss = model.make(is_tiny)
        self.weights = [*module.to(torch.bfloat16).train().parameters()]
        self._optimizer = torch.optim.AdamW(self.weights, fused=True)

    def run(self, steps: int) -> Training:
        for _ in range(steps):
            self._optimizer.zero_grad()
            self._loss().backward()
            self._optimizer.step()
        return self

    def gradients(self) -> list[torch.Tensor]:
        return [w.grad for w in self.weights if w.grad is not None]

    def milliseconds(self, steps: int) -> float:
        self.run(1)
        wait()
        start = time.perf_counter()
        self.run(steps)
        wait()
        return (time.perf_counter() - start) * 1e3 / steps


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


@contextlib.contextmanager
def in_mode(mode: str, is_tiny: bool) -> Iterator[Any]:
    has_override, is_deterministic = MODES[mode]
    torch.use_deterministic_algorithms(is_deterministic)
    # Tiny tensors would be left to PyTorch, and a trial would try nothing.
    routed = heddle.torch.override(always=is_tiny) if has_override else None
    try:
        yield routed
        heddle.check()
    finally:
        torch.use_deterministic_algorithms(False)
        if routed:
            routed.close()


def first_step(start: Callable[[], Training], is_tiny: bool) -> dict[str, Any]:
    """What the override takes in it, and how far that moves the gradient."""
    theirs, ours = start().run(1).gradients(), start()
    with in_mode("override", is_tiny) as routed:
        began = time.perf_counter()
        pairs = zip(ours.run(1).gradients(), theirs, strict=True)
        wait()
        seconds = time.perf_counter() - began
    squares = [[x.float().square().sum().item() for x in (a - b, b)] for a, b in pairs]
    difference, whole = map(sum, zip(*squares, strict=True))
    print(routed)
    return {
        "first_step_seconds": seconds,
        "gradient_difference": (difference / whole) ** 0.5,
        "taken": dict(routed.taken),
        "left": {f"{name}: {reason}": count for (name, reason), count in routed.left.items()},
    }


def end_with_the_same_bits(start: Callable[[], Training]) -> bool:
    runs = [start().run(STEPS_COMPARED) for _ in range(2)]
    first, second = ([*run.weights, *run.gradients()] for run in runs)
    return all(map(torch.equal, first, second))  # NaN equals nothing, so it cannot pass


def measure(model: Model, options: argparse.Namespace) -> dict[str, Any]:
    def start() -> Training:
        return Training(model, options.tiny)

    row = {model.package: version(model.package), **first_step(start, options.tiny)}
    times: dict[str, list[float]] = {}
    for mode in MODES:
        try:
            with in_mode(mode, options.tiny):
                row[mode] = {"same_bits": end_with_the_same_bits(start)}
            times[mode] = []
        except RuntimeError as error:
            if "does not have a deterministic implementation" not in str(error):
                raise
            row[mode] = {"refused": str(error).partition(",")[0]}
    training = start()
    for _ in range(options.rounds):
        for mode, own in times.items():
            with in_mode(mode, options.tiny):
                own.append(training.milliseconds(options.steps))
    for mode, own in times.items():
        row[mode] |= {"milliseconds": statistics.median(own), "rounds": own}
    row["speedup"] = row["pytorch"]["milliseconds"] / row["override"]["milliseconds"]
    row["least_speedup"] = model.least_speedup
    return row


def report(row: dict[str, Any]) -> None:
    for mode in MODES:
        own = row[mode]
        bits = "the same bits" if own.get("same_bits") else "other bits"
        said = own.get("refused") or f"{own['milliseconds']:9.2f} ms a step, {bits} in a second run"
        print(f"  {mode:14}{said}")
    verdict = "met" if row["speedup"] >= row["least_speedup"] else "MISSED"
    print(
        f"  {row['speedup']:.2f} times as fast (at least {row['least_speedup']}: {verdict}); "
        f"the first gradient differs by {row['gradient_difference']:.2g} of its norm",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS], help=", ".join(MODELS))
    parser.add_argument("--json", type=Path, help="where to save the results")
    parser.add_argument("--rounds", type=int, default=5, help="the modes take turns in each")
    parser.add_argument("--steps", type=int, default=5, help="timed in each round")
    parser.add_argument("--tiny", action="store_true", help="a trial, whose times mean nothing")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"{unknown[0]} is none of {', '.join(MODELS)}")
    if min(options.rounds, options.steps) < 1:
        parser.error("--rounds and --steps must be at least 1")
    if DEVICE == "cpu" and not options.tiny:
        parser.error("PyTorch finds no GPU, and only --tiny runs without one")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # the deterministic mode needs it
    results: dict[str, Any] = {
        "command": shlex.join(["python", "bench/models.py", *sys.argv[1:]]),
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU",
        "pytorch": torch.__version__,
        "models": {},
        "failed": [],
    }
    for name in options.models:
        print(f"\n{name}", flush=True)
        row = results["models"][name] = measure(MODELS[name], options)
        report(row)
        if not (row["taken"] and row["gradient_difference"] <= MOST_GRADIENT_DIFFERENCE):
            results["failed"].append(name)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    if results["failed"]:
        sys.exit(f"the override took nothing, or changed the gradient: {results['failed']}")


if __name__ == "__main__":
    main()
