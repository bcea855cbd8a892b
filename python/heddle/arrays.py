"""The tensors of PyTorch, NumPy and any library that has DLPack, as the compiler sees them."""

from __future__ import annotations

import importlib
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _dlpack, _native
from ._module import is_torch_tensor
from ._native import Error
from .dtypes import DType, dtype_of

Sizes = tuple[int, ...]


class View(NamedTuple):
    address: int
    dtype: DType
    shape: Sizes
    strides: Sizes  # in elements
    gpu: int | None  # None in host memory
    is_read_only: bool
    owner: object
    is_managed: bool = False  # then any GPU reaches it, whichever `gpu` names


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, type | numbers.Number)


def _is_numpy_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def view_of(array: Any) -> View:
    if is_torch_tensor(array):
        return _torch_view(array)
    if _is_numpy_array(array):
        return _numpy_view(array)
    place = array.__dlpack_device__()
    is_on_gpu = place[0] in (_dlpack.CUDA, _dlpack.MANAGED)
    if not is_on_gpu and place[0] not in (_dlpack.CPU, _dlpack.PINNED):
        raise Error(f"Heddle runs on CUDA and the CPU, but a tensor is on DLPack device {place[0]}")
    capsule = _dlpack.capsule_of(array, 0)
    address, dtype, shape, strides, is_read_only = _native.describe(capsule)
    gpu = int(place[1]) if is_on_gpu else None
    is_managed = place[0] == _dlpack.MANAGED
    return View(address, dtype_of(dtype), shape, strides, gpu, is_read_only, capsule, is_managed)


def _torch_view(tensor: Any) -> View:
    if not (tensor.is_cuda or tensor.is_cpu):
        raise Error(f"Heddle runs on CUDA and the CPU, but a tensor is on {tensor.device}")
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested:
        raise Error("Heddle takes dense tensors, but one is sparse or nested")
    if not sys.modules["torch"]._C._has_storage(tensor):
        raise Error("a tensor has no memory of its own, as in a batched or vectorized gradient")
    if tensor.is_neg():
        raise Error("a tensor is a lazily negated view; call resolve_neg() on it")
    dtype, gpu = dtype_of(tensor.dtype), tensor.device.index if tensor.is_cuda else None
    return View(tensor.data_ptr(), dtype, tuple(tensor.shape), tensor.stride(), gpu, False, tensor)


# Not by DLPack, through which NumPy gives no bf16.
def _numpy_view(array: Any) -> View:
    dtype = dtype_of(array.dtype)
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise Error(
            "a masked array would lose its mask; pass its filled() values, or its data and mask"
        )
    if any(stride % dtype.itemsize for stride in array.strides):
        raise Error(f"an array's strides, {array.strides}, are not whole elements; copy it")
    strides = tuple(stride // dtype.itemsize for stride in array.strides)
    address, is_read_only = array.__array_interface__["data"]
    return View(address, dtype, array.shape, strides, None, is_read_only, array)


def host_view_of(array: Any) -> View:
    """Of the array or, if that is on a GPU, of a copy."""
    view = view_of(array)
    if view.gpu is None:
        return view
    if is_torch_tensor(array):
        return view_of(array.cpu())
    return view_of(importlib.import_module("numpy").from_dlpack(array, device="cpu"))


def gpu_of(views: Sequence[View], names: Sequence[str]) -> int | None:
    """The one place of all these tensors."""
    at = next((at for at, view in enumerate(views) if not view.is_managed), 0)
    for view, name in zip(views, names, strict=False):
        if view.gpu != views[at].gpu and not (view.is_managed and views[at].gpu is not None):
            first, own = ("the CPU" if v.gpu is None else f"GPU {v.gpu}" for v in (views[at], view))
            raise Error(f"{names[at]} is on {first}, but {name} is on {own}")
    places = [
        (_dlpack.MANAGED if view.is_managed else _dlpack.CUDA, view.gpu)
        for view in views
        if view.gpu is not None
    ]
    return _dlpack.device_for(places) if places else None


def empty_on_host(like: Sequence[Any], shape: Sizes, strides: Sizes, dtype: DType) -> Any:
    """PyTorch's if one of `like` is, and else NumPy's."""
    if any(map(is_torch_tensor, like)):
        torch = sys.modules["torch"]
        own = getattr(torch, dtype.library_name)
        return torch.empty_strided(shape, strides, dtype=own, device="cpu")
    numpy = importlib.import_module("numpy")
    if dtype.library_name not in numpy.sctypeDict:
        raise Error(f"NumPy has no {dtype.library_name}; import ml_dtypes, or return another type")
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    dense = numpy.empty([shape[axis] for axis in order], dtype.library_name)
    return dense.transpose(numpy.argsort(order))


def in_library_of(array: Any, result: Any) -> Any:
    """A call on CuPy's or JAX's arrays gives theirs."""
    if is_torch_tensor(result) or _is_numpy_array(array):
        return result
    library = (
        array.__array_namespace__()
        if hasattr(array, "__array_namespace__")
        else sys.modules[type(array).__module__.partition(".")[0]]
    )
    convert = getattr(library, "asarray" if _is_numpy_array(result) else "from_dlpack", None)
    return result if convert is None else convert(result)
