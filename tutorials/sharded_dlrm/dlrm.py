"""Trains a small DLRM on generated clicks, with its tables sharded over the ranks.

torchrun --standalone --nproc-per-node 2 dlrm.py --checkpoint saved
torchrun --standalone --nproc-per-node 3 dlrm.py --checkpoint saved --steps 600

The second command goes on from where the first stopped. It takes a GPU for each rank if there are
enough of them, and else the CPU.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import NamedTuple

import heddle.torch as ht
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

WIDTH, COUNTERS, SAMPLES = 16, 4, 512  # the samples of all ranks in a step
ROWS = {"user": 100_000, "advert": 5_000, "site": 800, "history": 5_000, "hour": 24}
MOST_IDS = {"history": 8}  # in a bag; the others have one


class Clicks(NamedTuple):
    counters: torch.Tensor
    indices: torch.Tensor
    offsets: torch.Tensor
    clicked: torch.Tensor


def generated_clicks(samples: int, seed: int) -> Clicks:
    """A few ids are popular, and each makes a click more or less likely."""
    random = torch.Generator().manual_seed(seed)
    counters = torch.randn(samples, COUNTERS, generator=random)
    odds, indices, lengths = counters[:, 0] / 2, [], []
    for name, rows in ROWS.items():
        most = MOST_IDS.get(name, 1)
        ids = (rows ** torch.rand(samples, most, generator=random)).long() - 1
        length = torch.randint(1, most + 1, (samples,), generator=random)
        is_in_bag = torch.arange(most) < length[:, None]
        odds = odds + (torch.sin(ids * 2.4 + rows) * is_in_bag).sum(1) * 1.5
        indices.append(ids[is_in_bag])
        lengths.append(length)
    # All the bags of the first table come first, then those of the second.
    offsets = torch.cat([torch.zeros(1, dtype=torch.int64), *lengths]).cumsum(0)
    clicked = torch.bernoulli(odds.sigmoid(), generator=random)
    return Clicks(counters, torch.cat(indices), offsets, clicked)


class Dlrm(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.bags = ht.ShardedEmbeddingBags(
            {name: (rows, WIDTH) for name, rows in ROWS.items()},
            optimizer=ht.RowwiseAdagrad(lr=0.1),
            plan={"user": "rows"},  # the others go whole to the ranks that hold least
            device=device,
        )
        vectors = len(ROWS) + 1
        self.bottom = nn.Sequential(nn.Linear(COUNTERS, 32), nn.ReLU(), nn.Linear(32, WIDTH))
        self.top = nn.Sequential(nn.Linear(WIDTH + vectors**2, 64), nn.ReLU(), nn.Linear(64, 1))
        self.to(device)

    def forward(self, clicks: Clicks) -> torch.Tensor:
        dense = self.bottom(clicks.counters)
        pooled = self.bags(clicks.indices, clicks.offsets)
        vectors = torch.cat([dense, pooled.float()], 1).unflatten(1, (-1, WIDTH))
        products = (vectors @ vectors.mT).flatten(1)
        return self.top(torch.cat([dense, products], 1)).squeeze(1)


def start_rank() -> torch.device:
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return device


def checkpoint_of(model: Dlrm, optimizer: torch.optim.Optimizer) -> dict[str, object]:
    """The model's state includes that of the tables' optimizer."""
    return {"model": model.state_dict(), "optimizer": get_optimizer_state_dict(model, optimizer)}


def train(device: torch.device, steps: int, checkpoint: Path | None) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = Dlrm(device)
    # The tables are no parameters, so neither Adam nor DDP touches them.
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    if checkpoint and checkpoint.exists():
        state = checkpoint_of(model, optimizer)
        dcp.load(state, checkpoint_id=checkpoint)
        model.load_state_dict(state["model"])
        set_optimizer_state_dict(model, optimizer, state["optimizer"])
    parallel = nn.parallel.DistributedDataParallel(model)
    if rank == 0:
        print(f"{ranks} ranks on {device.type}, with the plan {model.bags.plan}")

    losses = []
    for step in range(int(model.bags.step) + 1, steps + 1):
        own = generated_clicks(SAMPLES // ranks, seed=step * ranks + rank)
        clicks = Clicks(*(x.to(device) for x in own))
        loss = nn.functional.binary_cross_entropy_with_logits(parallel(clicks), clicks.clicked)
        optimizer.zero_grad()
        loss.backward()  # this updates the tables
        optimizer.step()
        losses.append(loss.detach())
        if step % 20 == 0:
            total, losses = torch.stack(losses).mean(), []
            dist.all_reduce(total)
            if rank == 0:
                print(f"step {step:4}: loss {total.item() / ranks:.4f}", flush=True)
    if checkpoint:
        dcp.save(checkpoint_of(model, optimizer), checkpoint_id=checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--checkpoint", type=Path, help="a folder to resume from and to save to")
    args = parser.parse_args()
    train(start_rank(), args.steps, args.checkpoint)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
