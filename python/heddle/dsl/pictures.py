"""What a notebook shows."""

from __future__ import annotations

from typing import Any

from ..arrays import host_view_of
from .binding import compiler


class Picture:
    """HTML in Jupyter, and text elsewhere."""

    def __init__(self, html: str, text: str) -> None:
        self.html, self.text = html, text

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def heat_map(array: Any, title: str = "") -> Picture:
    """An array's values. A large one shows its first rows and columns."""
    return Picture(*compiler.view_array(host_view_of(array), title))
