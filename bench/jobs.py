"""A workload at a size, in a form that can be sent to another process."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from implementations import IMPLEMENTATIONS, Implementation
from more_workloads import MORE_WORKLOADS
from scales import scaled_case
from targets import TARGETS
from workloads import WORKLOADS, Case, M

# The workloads that --entries takes through many sizes, with their entries at full size.
FULL_ENTRIES = {"accumulate.index_add_graph": 2 * M, "accumulate.scatter_add_bins": 32 * M}
# Two to a decade, and one on each side of 2^16 and 2^17, where a sum may change its method.
ENTRIES = sorted(
    [10**power for power in range(3, 9)]
    + [3 * 10**power for power in range(3, 8)]
    + [64_000, 68_000, 128_000, 136_000]
)


@dataclass(frozen=True)
class Job:
    name: str
    scale: float = 1
    entries: int | None = None  # for a point of --entries

    @property
    def label(self) -> str:
        if self.entries:
            return f"{self.name} @{self.entries}"
        return self.name if self.scale == 1 else f"{self.name} x{self.scale:g}"

    @property
    def place(self) -> tuple[str, str, str]:
        """The keys that lead to its row in the results."""
        if self.entries:
            return "entries", self.name, str(self.entries)
        return "scales", f"{self.scale:g}", self.name

    @property
    def has_peers(self) -> bool:
        return ":" not in self.name

    def make(self) -> tuple[Case, Implementation]:
        """The same tensors, in any process."""
        torch.manual_seed(0)
        workload, how = self.name.partition(":")[0], IMPLEMENTATIONS[self.name]
        if self.scale == 1:
            return (WORKLOADS | MORE_WORKLOADS)[workload](), how
        case = scaled_case(workload, self.scale)
        if "tokens" in how.options:
            how = replace(how, options={"tokens": str(int(case.args[2].max()) + 1)})
        # torch.compile takes seconds for each size, and is far behind on these sums.
        return replace(case, compiles=False) if self.entries else case, how


def jobs_of(prefixes: list[str], scales: list[float], sweeps_entries: bool) -> list[Job]:
    names = [name for name in IMPLEMENTATIONS if f"{name}.".startswith(tuple(prefixes) or "")]
    jobs = [Job(name, scale) for scale in scales for name in names if scale == 1 or name in TARGETS]
    swept = [name for name in names if sweeps_entries and name in FULL_ENTRIES]
    return jobs + [Job(name, n / FULL_ENTRIES[name], n) for name in swept for n in ENTRIES]
