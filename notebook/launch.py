"""Runs the notebooks, JupyterLab or cling's prompt on the Heddle that `make` installs for them.

It needs the Python of the Jupyter environment.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = ROOT / "tutorials/notebooks"
WORK = ROOT / "build/notebooks"
PREFIX = WORK / "prefix"
PROGRAMS = Path(sys.prefix, "bin")
PYTORCH = ROOT / ".deps/pytorch/bin/python"

INCLUDES = [PREFIX / "include", PREFIX / "include/heddle/third_party"]
CLING_FLAGS = [
    "-std=c++17",
    "-ftemplate-backtrace-limit=2",  # or the user's own line comes after a page of Heddle's
    *(f"-I{path}" for path in INCLUDES),
    f"-L{PREFIX}/lib",
]


def environment() -> dict[str, str]:
    """The environment is not activated, which would give sim its old compiler. cling runs that one,
    though, to find its headers. The rest lets a cell run `heddle` and link the runtime."""
    return {
        "PATH": f"{PREFIX}/bin:{os.environ['PATH']}:{PROGRAMS}",
        "C_INCLUDE_PATH": ":".join(map(str, INCLUDES)),
        "LIBRARY_PATH": str(PREFIX / "lib"),
    }


def add_kernels() -> None:
    cling = [str(PROGRAMS / "xcpp"), *CLING_FLAGS, "-DHEDDLE_IN_JUPYTER"]
    specifications = {
        "heddle": {
            "display_name": "Heddle (C++17)",
            "language": "C++17",
            "argv": [sys.executable, str(ROOT / "notebook/kernel.py"), "{connection_file}", *cling],
            "env": environment() | {"LD_LIBRARY_PATH": library_path()},
        },
        "heddle-python": {
            "display_name": "Heddle (Python)",
            "language": "python",
            "argv": [str(PYTORCH), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
            "env": environment() | {"PYTHONPATH": str(ROOT / "build/python")},
        },
    }
    for name, specification in specifications.items():
        folder = WORK / "jupyter/kernels" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "kernel.json").write_text(json.dumps(specification, indent=1))
    os.environ["JUPYTER_PATH"] = str(WORK / "jupyter")


def library_path() -> str:
    return ":".join(filter(None, [str(ROOT / "build/lib/cling"), os.getenv("LD_LIBRARY_PATH")]))


def joined_streams(outputs: list[Any]) -> list[Any]:
    """nbclient's own way would move text past the pictures between."""
    joined: list[Any] = []
    for output in outputs:
        if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def execute(notebook: Any, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as sockets:
        NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            resources={"metadata": {"path": str(folder)}},
            # Kernels that start side by side could pick the same TCP port.
            config=Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}}),
        ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = joined_streams(cell.outputs)


def run_notebook(path: Path, update: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    start = time.monotonic()
    try:
        execute(notebook, WORK / "run")
    except CellExecutionError as error:
        sys.exit(f"{path.name}: {error}")
    print(f"{path.name}: {time.monotonic() - start:.0f} s", flush=True)
    page, _ = HTMLExporter().from_notebook_node(notebook)
    (WORK / f"{path.stem}.html").write_text(page)
    if update:
        draft = path.with_suffix(".tmp")
        nbformat.write(notebook, draft)
        draft.replace(path)


def run_notebooks(prefixes: list[str], update: bool) -> None:
    paths = [
        p for p in sorted(NOTEBOOKS.glob("*.ipynb")) if p.name.startswith(tuple(prefixes) or "")
    ]
    if not paths:
        sys.exit(f"no notebook in {NOTEBOOKS} starts with {' or '.join(prefixes)}")
    shutil.rmtree(WORK / "run", ignore_errors=True)
    shutil.copytree(NOTEBOOKS, WORK / "run", ignore=shutil.ignore_patterns("*.ipynb", "scratch"))
    # Side by side they would spoil each other's times on a GPU.
    with ThreadPoolExecutor(1 if shutil.which("nvidia-smi") else 2) as pool:
        list(pool.map(lambda path: run_notebook(path, update), paths))


def prompt_command() -> list[str]:
    start = WORK / "prompt.h"
    start.write_text("#include <heddle/notebook.h>\nusing namespace heddle;\n")
    return [str(PROGRAMS / "cling"), *CLING_FLAGS, "-l", str(start)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["notebooks", "lab", "repl"])
    parser.add_argument("--update", action="store_true", help="keep the notebooks' new outputs")
    args, rest = parser.parse_known_args()
    add_kernels()
    if args.what == "notebooks":
        run_notebooks(rest, args.update)
    elif args.what == "lab":
        # Jupyter hides the plots of a notebook that it does not trust.
        subprocess.run([PROGRAMS / "jupyter-trust", *NOTEBOOKS.glob("*.ipynb")], check=True)
        lab = str(PROGRAMS / "jupyter-lab")
        os.execv(lab, [lab, f"--notebook-dir={NOTEBOOKS}", *rest])
    else:
        command = [*prompt_command(), *rest]
        os.execve(command[0], command, os.environ | environment())


if __name__ == "__main__":
    main()
