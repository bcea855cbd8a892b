"""The C ABI of runtime.h, through ctypes."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

INPUT, OUTPUT, IN_PLACE, SCALAR = range(4)
ARG_TENSOR, ARG_INT, ARG_FLOAT = range(3)
MAX_RANK = 8
STATUS_BYTES = 32


class Error(RuntimeError):
    """A refused bundle or argument, a driver failure, or a fault in the data."""


class DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type_text", c_char_p),
        ("role", c_int32),
        ("rank", c_int32),
        ("dtype", DataType),
    )


class _ArgValue(ctypes.Union):
    _fields_ = (("tensor", c_void_p), ("integer", c_int64), ("real", ctypes.c_double))


class Arg(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("value", _ArgValue))


library = ctypes.CDLL(str(Path(__file__).with_name("libheddle_runtime.so")))
library.heddle_last_error.restype = c_char_p
library.heddle_free.argtypes = (c_void_p,)
library.heddle_free.restype = None


def _raise_on_error(result: int, *_: object) -> int:
    if result != 0:
        raise Error(library.heddle_last_error().decode(errors="replace"))
    return result


_CALL = (c_void_p, POINTER(Arg), c_size_t)
for _name, _types in {
    "heddle_load_file": (c_char_p, POINTER(c_void_p)),
    "heddle_parameter_count": (c_void_p, POINTER(c_size_t)),
    "heddle_parameter_at": (c_void_p, c_size_t, POINTER(Parameter)),
    "heddle_needs_status": (c_void_p, POINTER(c_int)),
    "heddle_output_shape": (*_CALL, c_size_t, POINTER(c_int64), POINTER(c_int64)),
    "heddle_workspace_size": (*_CALL, POINTER(c_size_t)),
    "heddle_call": (*_CALL, c_void_p, c_size_t, c_void_p, c_void_p),
    "heddle_check_status": (c_void_p, c_void_p),
}.items():
    getattr(library, _name).argtypes = _types
    getattr(library, _name).errcheck = _raise_on_error

# A DLPack capsule points to a DLManagedTensor, which starts with its DLTensor.
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
