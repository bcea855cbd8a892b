"""Builds and calls one module for the `cpu` target at a time, through calls.cpp."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from itertools import count

import torch
from bundles import BUILD

_ROLES = "input", "output", "in_place", "scalar"
# By DLPack's code and width.
_DTYPES = {
    (0, 8): torch.int8,
    (0, 32): torch.int32,
    (0, 64): torch.int64,
    (1, 8): torch.uint8,
    (2, 32): torch.float32,
    (4, 16): torch.bfloat16,
    (6, 8): torch.bool,
    (10, 8): torch.float8_e4m3fn,
}
_Sizes = c_int64 * 8


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str
    dtype: torch.dtype | None


def _span(shape: list[int], strides: list[int]) -> int:
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


class CpuModule:
    """An operator of the registry or, with no placeholders, of the gallery."""

    def __init__(self, operator: str, placeholders: str = "", settings: str = "") -> None:
        self._c = c = ctypes.CDLL(str(BUILD / "lib/libheddle_cpu_calls.so"))
        for function in c.open_from_gallery, c.open_from_registry, c.parameter_at, c.call:
            function.restype = c_char_p
        c.tensor_at.restype = c_void_p
        words = [text.encode() for text in (operator, placeholders, settings)]
        self._check(c.open_from_registry(*words) if placeholders else c.open_from_gallery(words[0]))
        self.parameters: list[Parameter] = []
        role, code, bits = c_int(), c_int(), c_int()
        for index in count():
            name = c.parameter_at(c_size_t(index), byref(role), byref(code), byref(bits))
            if name is None:
                break
            dtype = _DTYPES.get((code.value, bits.value))
            self.parameters.append(Parameter(name.decode(), _ROLES[role.value], dtype))

    @staticmethod
    def _check(message: bytes | None) -> None:
        if message is not None:
            raise RuntimeError(message.decode())

    def give(self, arguments: Mapping[str, torch.Tensor | float]) -> None:
        """The module keeps copies."""
        for index, parameter in enumerate(self.parameters):
            value = arguments.get(parameter.name)
            if isinstance(value, torch.Tensor):
                shape, strides = list(value.shape), list(value.stride())
                memory = c_void_p(value.data_ptr()), c_int64(_span(shape, strides))
                sizes = len(shape), _Sizes(*shape), _Sizes(*strides)
                self._c.give_tensor(c_size_t(index), *memory, *sizes)
            elif value is not None:
                self._c.give_number(c_size_t(index), c_double(value))

    def __call__(self) -> None:
        self._check(self._c.call())

    def results(self) -> dict[str, torch.Tensor]:
        """Copies of what the last call wrote."""
        results = {}
        for index, parameter in enumerate(self.parameters):
            if parameter.role not in ("output", "in_place") or parameter.dtype is None:
                continue
            rank, sizes, steps = c_int(), _Sizes(), _Sizes()
            address = self._c.tensor_at(c_size_t(index), byref(rank), sizes, steps)
            shape, strides = sizes[: rank.value], steps[: rank.value]
            memory = ctypes.c_char * (_span(shape, strides) * parameter.dtype.itemsize)
            flat = torch.frombuffer(memory.from_address(address), dtype=parameter.dtype)
            results[parameter.name] = flat.as_strided(shape, strides).clone()
        return results
