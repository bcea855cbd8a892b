"""The peers, by the keys of their times in a row."""

from __future__ import annotations

from pages import Row

PEERS = {
    "eager": "Eager",
    "compiled": "Compiled",
    "max_autotune": "Max-autotune",
    "deterministic": "Deterministic",
    "scatter_add": "`scatter_add_`",
    "scatter_add_deterministic": "`scatter_add_`, deterministic",
    "cub": "CUB",
    "cusparse": "cuSPARSE",
    "triton": "Triton",
    "triton_fp32_atomic": "Triton, fp32 atomics",
    "triton_bf16_atomic": "Triton, bf16 atomics",
}
# Beside those times, a row has these, each by peer.
PEER_NOTES = ("peer_errors", "peer_repeats", "peer_failures")
MOST_ERROR_OF_ONE_ROUNDING = 1.05


def fastest_peer(row: Row) -> str | None:
    return min((key for key in PEERS if key in row), key=row.__getitem__, default=None)


def fastest_like_heddle(row: Row) -> str | None:
    """Among the peers that were seen to round once and to repeat their bits."""
    errors, repeats = row.get("peer_errors", {}), row.get("peer_repeats", {})
    return fastest_peer(
        {
            key: row[key]
            for key, error in errors.items()
            if error <= MOST_ERROR_OF_ONE_ROUNDING and repeats[key] and "atomic" not in key
        }
    )
