"""Three processes in one process group on loopback, which the tests of many ranks share."""

import datetime
import multiprocessing
import os
import pickle
import signal
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
import torch.distributed as dist
from devices import DEVICES

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
PROCESSES = 3
PATIENCE = datetime.timedelta(minutes=3)  # so a rank that hangs fails its test


class World(NamedTuple):
    """The first `size` processes, as a group."""

    size: int
    device: str = "cpu"
    backend: str = "gloo"

    @property
    def group(self):
        return _groups[self.size, self.backend]


WORLDS = [World(1), World(2), World(3)]
if "cuda" in DEVICES:
    WORLDS += [World(1, "cuda", "nccl"), World(2, "cuda")]
_groups = {(PROCESSES, "gloo"): None}


def _join(rank, path):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    warnings.filterwarnings("error", module="heddle")
    store = dist.FileStore(path, PROCESSES)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=PROCESSES, timeout=PATIENCE)
    for size, _, backend in WORLDS:
        if (size, backend) not in _groups:
            _groups[size, backend] = dist.new_group([*range(size)], PATIENCE, backend)


def _leave():
    signal.alarm(60)  # PATIENCE does not cover a process's exit
    dist.destroy_process_group()
    _groups.clear()  # while the other ranks and CUDA are still there


def _call(function, *args):
    return pickle.dumps(function(*args))  # or tensors would come back in shared memory


class Workers:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        context = multiprocessing.get_context("spawn")
        self._each = [ProcessPoolExecutor(1, context) for _ in range(PROCESSES)]
        path = f"{self._folder.name}/store"
        for joined in [each.submit(_join, rank, path) for rank, each in enumerate(self._each)]:
            joined.result()

    def run(self, world, function, *args):
        """What function(world, rank, *args) gives on each rank."""
        ranks = enumerate(self._each[: world.size])
        calls = [each.submit(_call, function, world, rank, *args) for rank, each in ranks]
        if errors := [call.exception() for call in calls if call.exception()]:
            raise errors[0]
        return [pickle.loads(call.result()) for call in calls]

    def close(self):
        for left in [each.submit(_leave) for each in self._each]:
            left.result()
        for each in self._each:
            each.shutdown()
        self._folder.cleanup()
