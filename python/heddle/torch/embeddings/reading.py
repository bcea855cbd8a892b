"""The rows that a call pooled, from which its weights get their gradient.

Two features may share a table. The backward pass of one then updates rows that the other's has yet
to read, so those are copied first. A table with one call in a step is never copied.
"""

from __future__ import annotations

import weakref

import torch

import heddle as hd

from .table_operators import Pooling, pool, weights_gradient

# Not in the modules, which must stay fit to pickle.
_waiting: weakref.WeakKeyDictionary[object, weakref.WeakSet[Reading]] = weakref.WeakKeyDictionary()


class Reading:
    def __init__(
        self, owner: object, table: torch.Tensor, index: torch.Tensor, pooling: Pooling
    ) -> None:
        self._table, self._index, self._pooling = table, index, pooling
        self._version = table._version
        self._others = _waiting.setdefault(owner, weakref.WeakSet())
        self._others.add(self)

    def gradient(self, offsets: torch.Tensor, grad: torch.Tensor) -> torch.Tensor:
        self._others.discard(self)
        if self._table._version != self._version:
            raise hd.Error(
                "per_sample_weights need the table as their forward pass read it, but it has been "
                "written to since, perhaps by an earlier backward pass through the same call"
            )
        return weights_gradient(self._table, self._index, offsets, grad, *self._pooling)

    def _copy_rows(self) -> None:
        if self._table._version != self._version:
            return
        places = torch.arange(len(self._index) + 1, dtype=torch.int32, device=self._index.device)
        one_each = Pooling(padding_idx=self._pooling.padding_idx, is_checked=False)
        self._table = pool(self._table, self._index, places, None, True, *one_each)
        self._index, self._version = places[:-1], self._table._version
        self._pooling = self._pooling._replace(padding_idx=None)


def keep_rows_that_were_read(owner: object) -> None:
    """To call before the table of `owner` is updated."""
    for reading in [*_waiting.pop(owner, ())]:
        reading._copy_rows()
