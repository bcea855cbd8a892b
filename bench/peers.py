"""Compiles, checks and times the peers of a job. This runs in the workers of peer_pool.py."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from accuracy import at_most, error_over_one_rounding
from cub_peers import cub_peer
from implementations import Implementation
from jobs import Job
from stored_peers import stored_peers
from torch_peers import torch_peers
from triton_peers import triton_peers
from workloads import Case, median_us

AnyPeer = Callable[..., Any]

SLOW_US, VERY_SLOW_US, SURELY_SLOW_US = 2_000, 50_000, 400_000


@functools.lru_cache(1)
def _made(job: Job) -> tuple[Case, Implementation, dict[str, list[AnyPeer]]]:
    """With the configurations of each peer. Eager comes first."""
    case, how = job.make()
    if how.stored_by:
        return case, how, {"eager": [case.peer], **stored_peers(case, how)}
    # A skewed workload would be tuned to the same kernels, and each trial may take seconds.
    autotunes = not job.name.startswith(("skew.", "density."))
    peers: dict[str, list[AnyPeer]] = {k: [p] for k, p in torch_peers(case, how, autotunes).items()}
    if how.cub:
        peers["cub"] = [partial(cub_peer, how.cub)]
    return case, how, peers | triton_peers(case, how)


def release() -> None:
    _made.cache_clear()
    gc.collect(1)
    torch.cuda.empty_cache()


def keys_of(job: Job) -> list[str]:
    return list(_made(job)[2])


def compile_peers(job: Job) -> None:
    """Calls those that compile on their first call."""
    case, _, peers = _made(job)
    for key, configurations in peers.items():
        if key.startswith(("compiled", "max_autotune", "cub", "triton")):
            for peer in configurations:
                with suppress(Exception):  # measure_peer meets it again, and it is reported then
                    peer(*case.args)
    torch.cuda.synchronize()


def _time(call: Callable[[], object], once: float, repeats: int) -> float:
    """`once` is the time of one call, which for a very slow peer is exact enough."""
    if once > VERY_SLOW_US:
        return once
    return median_us(call, 3, warmups=0) if once > SLOW_US else median_us(call, repeats)


def _trial(call: Callable[[], object]) -> float:
    return _time(call, median_us(call, 1, warmups=0), 5)


def _trimmed(result: Any) -> torch.Tensor:
    return result[0][: result[1].item()] if isinstance(result, tuple) else result


def measure_peer(job: Job, key: str, most_error: float) -> tuple[float, float, bool]:
    """The time and error of the fastest configuration, and whether two runs gave the same bits."""
    case, how, peers = _made(job)
    best = peers[key][0]
    if len(peers[key]) > 1:
        best = min(peers[key], key=lambda peer: _trial(partial(peer, *how.fresh_args(case))))
    first = _trimmed(best(*how.fresh_args(case)))
    error = at_most(error_over_one_rounding(case, how, first), most_error)
    call, second = partial(best, *how.fresh_args(case)), []
    once = median_us(lambda: second.append(call()), 1, warmups=0)
    repeats = torch.equal(first.view(torch.int16), _trimmed(second.pop()).view(torch.int16))
    if once < SURELY_SLOW_US:  # which may have been the time to allocate a second result
        once = median_us(call, 1, warmups=0)
    return _time(call, once, 15), error, repeats
