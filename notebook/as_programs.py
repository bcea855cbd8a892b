"""Runs each notebook as a program, for a GPU machine that has no Jupyter or cling.

python as_programs.py PREFIX NOTEBOOKS      an installed Heddle, and the folder of notebooks
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FUNCTION = re.compile(r"[\w:<>]+ \w+\([^;]*\) \{\n")


def program_of(cells: list[str]) -> str:
    start, *rest = cells
    functions = [cell for cell in rest if FUNCTION.match(cell)]
    # A last line that is no statement is an expression to show.
    body = [
        re.sub(r"\n(.*[^;}])\Z", r"\nshow(\1);", cell) for cell in rest if cell not in functions
    ]
    return "\n".join([start, *functions, "int main() {", *body, "}\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefix", type=Path)
    parser.add_argument("notebooks", type=Path)
    args = parser.parse_args()
    paths = {
        "CPATH": f"{args.prefix}/include:{args.prefix}/include/heddle/third_party",
        "LIBRARY_PATH": f"{args.prefix}/lib:{args.prefix}/lib/heddle",
    }
    os.environ.update(paths)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:

        def command_of(notebook: Path) -> list[str]:
            content, program = json.loads(notebook.read_text()), Path(folder, notebook.stem)
            cells = ["".join(c["source"]) for c in content["cells"] if c["cell_type"] == "code"]
            if content["metadata"]["kernelspec"]["language"] == "python":
                program.write_text("\n".join(cells))
                return [sys.executable, str(program)]
            command = f"c++ -std=c++17 -w -x c++ - -lheddle -lHalide -o {program}".split()
            subprocess.run(command, input=program_of(cells), text=True, check=True)
            return [str(program)]

        notebooks = sorted(args.notebooks.glob("*.ipynb"))
        for notebook, command in zip(notebooks, list(pool.map(command_of, notebooks)), strict=True):
            print(f"== {notebook.stem}", flush=True)
            subprocess.run(command, cwd=args.notebooks, check=True)


if __name__ == "__main__":
    main()
