"""A page for each public header, which Breathe fills from Doxygen's XML."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

INTRODUCTION = """\
# C++ and C

These pages are made from the public headers. `<heddle/heddle.h>` includes all that you need to
define, schedule and build an operator. An app that only runs bundles takes `<heddle/runtime.h>`,
which is C, or `<heddle/bundle.h>`.
"""


def opening_comment(code: str) -> str:
    """The comment on the whole header, or else that on its first declaration."""
    comment = code.partition("\n#")[0]
    if comment.startswith("#"):
        comment = "///" + code.partition("///")[2].partition("\n")[0]
    text = re.sub(r"^(///?|/\*| \*/?) ?", "", comment, flags=re.MULTILINE)
    return re.sub(r"docs/[\w-]+\.md", r"[\g<0>](../\g<0>)", text)


def for_doxygen(code: str) -> str:
    """Drops what is private, and marks the plain comments that Doxygen would skip."""
    code = code[code.index("\n#") :]
    code = re.sub(r"^( *) private:\n(?s:.*?)^\1};", r"\1};", code, flags=re.MULTILINE)
    code = re.sub(r"([;,]) +// (?!NOLINT)", r"\1 ///< ", code)
    code = re.sub(r"([;,]) +/\* ", r"\1 /**< ", code)
    return re.sub(r"^/\* (?!.*\*/\n\n)", "/** ", code, flags=re.MULTILINE)


def write_cpp_reference(headers: list[Path], pages: Path, work: Path) -> None:
    pages.mkdir()
    (work / "heddle").mkdir(parents=True)
    rows = []
    for header in sorted(headers, key=lambda header: header.name):
        code = header.read_text()
        comment = opening_comment(code)
        (work / "heddle" / header.name).write_text(for_doxygen(code))
        members = f"```{{eval-rst}}\n.. doxygenfile:: {header.name}\n```"
        (pages / f"{header.stem}.md").write_text(f"# {header.name}\n\n{comment}\n\n{members}\n")
        first_sentence = re.split(r"\.\s", comment)[0].replace("\n", " ").rstrip(".")
        rows.append(f"| [{header.name}]({header.stem}.md) | {first_sentence} |\n")
    table = "".join(["| Header | Holds |\n| --- | --- |\n", *rows])
    contents = "```{toctree}\n:glob:\n:hidden:\n\n*\n```"
    (pages / "index.md").write_text(f"{INTRODUCTION}\n{table}\n{contents}\n")
    doxygen = Path(sys.executable).with_name("doxygen")
    subprocess.run([doxygen, Path(__file__).with_name("Doxyfile")], cwd=work, check=True)
