"""A PyTorch tensor that may only be exported, and not written."""

from __future__ import annotations

import unittest
from typing import Any
from unittest import mock

import torch


class OnlyExported(torch.Tensor):
    """Behaves as the ReadOnlyTensorWrapper of newer PyTorch does."""

    @staticmethod
    def __new__(cls, tensor: torch.Tensor) -> Any:
        return tensor.as_subclass(cls)

    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> Any:
        raise RuntimeError(f"{function} is not allowed")


def read_only(test: unittest.TestCase, tensor: torch.Tensor) -> Any:
    if not hasattr(torch.utils.dlpack, "ReadOnlyTensorWrapper"):
        patch = mock.patch("torch.utils.dlpack.ReadOnlyTensorWrapper", OnlyExported, create=True)
        patch.start()
        test.addCleanup(patch.stop)
    return torch.utils.dlpack.ReadOnlyTensorWrapper(tensor)
