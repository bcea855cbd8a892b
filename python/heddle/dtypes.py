"""Element types."""

from __future__ import annotations

import enum

from ._native import Error

__all__ = [
    "DType", "bf16", "boolean", "f8e4m3", "f8e5m2", "f16", "f32", "f64",
    "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64",
]  # fmt: skip


class DType(str, enum.Enum):
    """An element type. Its `library_name` is the one that PyTorch, NumPy, CuPy and JAX share."""

    bf16 = "bf16", "bfloat16", 4, 16
    f16 = "f16", "float16", 2, 16
    f32 = "f32", "float32", 2, 32
    f64 = "f64", "float64", 2, 64
    f8e4m3 = "f8e4m3", "float8_e4m3fn", 10, 8
    f8e5m2 = "f8e5m2", "float8_e5m2", 12, 8
    i8 = "i8", "int8", 0, 8
    i16 = "i16", "int16", 0, 16
    i32 = "i32", "int32", 0, 32
    i64 = "i64", "int64", 0, 64
    u8 = "u8", "uint8", 1, 8
    u16 = "u16", "uint16", 1, 16
    u32 = "u32", "uint32", 1, 32
    u64 = "u64", "uint64", 1, 64
    boolean = "bool", "bool", 6, 8

    library_name: str
    dlpack: tuple[int, int]  # its code and its bits

    def __new__(cls, name: str, library_name: str, code: int, bits: int) -> DType:
        member = str.__new__(cls, name)
        member._value_, member.library_name, member.dlpack = name, library_name, (code, bits)
        return member

    def __repr__(self) -> str:
        return self._value_

    __str__ = __repr__

    def __eq__(self, other: object) -> bool:
        """It equals PyTorch's and NumPy's names for it, too."""
        return str.__eq__(self, other) if isinstance(other, str) else find_dtype(other) is self

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def itemsize(self) -> int:
        return self.dlpack[1] // 8

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.library_name


_SPELLINGS: dict[object, DType] = {
    spelling: each for each in DType for spelling in (each, each.library_name, each.dlpack)
}


def find_dtype(given: object) -> DType | None:
    """From Heddle's type, another library's, the name of either, or DLPack's code and bits."""
    name = given if isinstance(given, tuple) else getattr(given, "__name__", None) or str(given)
    return _SPELLINGS.get(name.removeprefix("torch.") if isinstance(name, str) else name)


def dtype_of(given: object) -> DType:
    if (found := find_dtype(given)) is None:
        raise Error(f"Heddle has no element type {given}; it has {', '.join(DType)}")
    return found


bf16, f16, f32, f64, f8e4m3, f8e5m2 = (
    DType.bf16, DType.f16, DType.f32, DType.f64, DType.f8e4m3, DType.f8e5m2
)  # fmt: skip
i8, i16, i32, i64 = DType.i8, DType.i16, DType.i32, DType.i64
u8, u16, u32, u64, boolean = DType.u8, DType.u16, DType.u32, DType.u64, DType.boolean
