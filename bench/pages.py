"""Markdown tables, and the marked parts of the manual that they go into."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

Row = dict[str, Any]
Rows = dict[str, Row]


def table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *lines))


def time(row: Row, key: str) -> str:
    return f"{row[key]:.{1 if row[key] < 20 else 0}f}" if key in row else ""


def beside_floor(row: Row) -> list[str]:
    return [time(row, "floor"), time(row, "heddle"), f"**{row['heddle'] / row['floor']:.2f}**"]


def is_over(row: Row) -> bool:
    return "target" in row and row["heddle"] > row["target"] * row["floor"]


def target(row: Row) -> str:
    return f"{row['target']:.2f}{', missed' if is_over(row) else ''}" if "target" in row else ""


def without_paths(command: str) -> str:
    for flag, name in ("--json", "run.json"), ("--peers-from", "earlier.json"):
        command = re.sub(rf"'{flag}=[^']*'|{flag}[ =]('[^']*'|\S+)", f"{flag} {name}", command)
    return command


def machine(run: dict[str, Any]) -> str:
    return (
        f"One run of `{without_paths(run['command'])}`\n"
        f"on an {run['device']}, with CUDA {run['cuda']} and PyTorch {run['pytorch']}."
    )


def origin(run: dict[str, Any], rows: Rows) -> str:
    aimed = [row for row in rows.values() if "target" in row]
    return (
        f"{machine(run)}\n"
        f"The copy moved {run['bytes_per_microsecond'] / 1e6:.2f} TB/s. "
        f"{sum(not is_over(row) for row in aimed)} of the {len(aimed)} workloads that have a target"
        " are within it."
    )


def write(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".tmp")
    draft.write_text(text)
    draft.replace(path)


def fill_in(page: Path, parts: dict[str, str]) -> None:
    """Each part goes between the lines `<!-- NAME -->` and `<!-- end -->`."""

    def filled(old: re.Match[str]) -> str:
        return f"<!-- {old[1]} -->\n{parts[old[1]]}\n\n<!-- end -->" if old[1] in parts else old[0]

    marked = re.compile(r"^<!-- ([\w ]+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)
    write(page, marked.sub(filled, page.read_text()))
