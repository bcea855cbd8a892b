"""Tuples, lists and dicts, as a structure and a list of what they hold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

# None for a leaf. Otherwise the container's type, a dict's keys, and the children's structures.
Structure = tuple[type, tuple[str, ...], tuple["Structure", ...]] | None


def flatten(tree: Any, leaves: list[Any]) -> Structure:
    if isinstance(tree, dict):
        return dict, tuple(tree), tuple(flatten(child, leaves) for child in tree.values())
    if isinstance(tree, tuple | list):
        kind = type(tree) if hasattr(tree, "_make") else tuple if isinstance(tree, tuple) else list
        return kind, (), tuple(flatten(child, leaves) for child in tree)
    leaves.append(tree)
    return None


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    children = [unflatten(part, leaves) for part in parts]
    if kind is dict:
        return dict(zip(keys, children, strict=True))
    return getattr(kind, "_make", kind)(children)


def count_leaves(structure: Structure) -> int:
    return 1 if structure is None else sum(map(count_leaves, structure[2]))
