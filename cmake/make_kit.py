"""Packs build/heddle-kit.tar.gz: the GPU tests and the benchmark, to run on another machine."""

from __future__ import annotations

import lzma
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
MOST_BYTES = 60 << 20

# By their places in the kit.
CONTENTS = {
    "run": ROOT / "cmake/kit_run.sh",
    "bench": ROOT / "bench",
    "tests/cases": ROOT / "tests/cases",
    "tests/python": ROOT / "tests/python",
    "tests/data/released": ROOT / "tests/data/released",
    "as_programs.py": ROOT / "notebook/as_programs.py",
    "tutorials/notebooks": ROOT / "tutorials/notebooks",
    "tutorials/sharded_dlrm": ROOT / "tutorials/sharded_dlrm",
    "python": BUILD / "python",
    **{
        f"tutorials/{app.parent.name}": app.parent
        for app in ROOT.glob("tutorials/*/CMakeLists.txt")
    },
    **{
        f"bin/heddle_{name}": BUILD / f"bin/heddle_{name}"
        for name in ("bench", "call_cost", "production", "tests")
    },
}


def packed_halide() -> Path:
    """Halide's library is nine tenths of the kit and takes minutes to compress, so it is kept."""
    library = next(ROOT.glob(".deps/venv/lib/python3*/site-packages/halide/lib64/libHalide.so"))
    packed = ROOT / ".deps/libHalide.so.xz"
    if not packed.exists() or packed.stat().st_mtime < library.stat().st_mtime:
        print("Compressing Halide, once.", flush=True)
        draft = packed.with_suffix(".tmp")
        filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6}]
        with library.open("rb") as source, lzma.open(draft, "wb", filters=filters) as target:
            shutil.copyfileobj(source, target)
        draft.replace(packed)
    return packed


def main() -> None:
    kit, draft = BUILD / "heddle-kit.tar.gz", BUILD / "heddle-kit.tmp"
    with tarfile.open(draft, "w:gz", compresslevel=6) as archive, TemporaryDirectory() as prefix:
        # An installation, but with Halide packed tighter, and with the other machine's NVRTC.
        for component in "runtime", "compiler":
            install = ["cmake", "--install", str(BUILD), "--component", component]
            subprocess.run([*install, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        more = {"": Path(prefix), "lib/heddle/libHalide.so.xz": packed_halide()}
        for name, path in (more | CONTENTS).items():
            archive.add(
                path,
                f"heddle-kit/{name}",
                filter=lambda member: None if "__pycache__" in member.name else member,
            )
    size = draft.stat().st_size
    if size >= MOST_BYTES:
        sys.exit(f"the kit would take {size / 2**20:.1f} MiB; the limit is 60")
    draft.replace(kit)
    print(f"{kit.relative_to(ROOT)}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
