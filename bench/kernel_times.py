"""Where the time of a call goes."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile
from workloads import M


def kernel_times(call: Callable[[], object]) -> list[tuple[str, float]]:
    """Each kernel of one call from a cold L2 cache, in order, and how far it moves the end."""
    evict = torch.empty(256 * M, device="cuda", dtype=torch.int32)
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as trace:
        for _ in range(4):  # long enough to hide the profiler's own time on the host
            evict.max()
        call()
        torch.cuda.synchronize()
    events = [e for e in trace.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    times: list[tuple[str, float]] = []
    end = 0.0
    for event in sorted(events, key=lambda e: e.time_range.end):
        times.append((event.name.partition("_dense")[0], event.time_range.end - end))
        end = event.time_range.end
        if "reduce_kernel" in event.name:
            times.clear()
    return times
