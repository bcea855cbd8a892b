"""Builds the manual and the reference of the APIs as one site. A warning fails the build."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from pathlib import Path

from cpp_reference import write_cpp_reference
from python_reference import write_python_reference
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def sidebar(readme: str) -> str:
    """The README's lists of pages, so a page that it leaves out is an error."""
    manual = readme.partition("\n## Manual\n")[2]
    groups = [
        (caption, re.findall(r"^\| \[(.+?)\]\((docs/.+?)\.md\)", table, re.MULTILINE))
        for caption, table in re.findall(r"^\| (.+?) \|.*\n((?:\|.*\n)+)", manual, re.MULTILINE)
    ]
    groups.append(("Reference", [("Python", "python/index"), ("C++ and C", "cpp/index")]))
    return "".join(
        f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n"
        + "".join(f"{title} <{page}>\n" for title, page in pages)
        + "```\n"
        for caption, pages in groups
    )


def write_manual(source: Path) -> None:
    # Pages may link to the files of these.
    for folder in ("bench", "docs", "tests", "tutorials"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("build"))
    for page in source.glob("docs/*.md"):
        page.write_text(page.read_text().replace("](../README.md", "](../index.md"))
    readme = (ROOT / "README.md").read_text()
    (source / "index.md").write_text(readme + sidebar(readme))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the site goes into its html/")
    folder = parser.parse_args().folder.resolve()
    source, site, doxygen = folder / "source", folder / "html", folder / "doxygen"
    for old in source, site, doxygen:
        shutil.rmtree(old, ignore_errors=True)
    write_manual(source)
    write_python_reference(ROOT / "python", source / "python")
    write_cpp_reference([*ROOT.glob("*/include/heddle/*.h")], source / "cpp", doxygen)
    settings = f"--conf-dir={HERE}", f"--define=breathe_projects.heddle={doxygen}/xml"
    if build_main(["--quiet", "--fail-on-warning", *settings, str(source), str(site)]) != 0:
        sys.exit(f"The site has the errors above. {source} is a copy: mend the originals.")
    print(f"Open {site}/index.html")


if __name__ == "__main__":
    main()
