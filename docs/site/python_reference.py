"""A page for each part of the Python package. Griffe reads the source, so nothing is imported."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import griffe

INTRODUCTION = """\
# Python

These pages are made from the package's source. [Operators in Python](../docs/python.md) explains
how the parts fit together. A function that is listed with no arguments takes PyTorch's, and
tensors also have PyTorch's operators, such as `+` and `<`.
"""
SPECIAL_METHODS = "__call__", "__getitem__"


def signature(function: Any) -> str:
    text: str = function.signature()
    return text.replace("(self, /, ", "(").replace("(self, ", "(").replace("(self)", "()")


def entry(kind: str, text: str, about: Any = None, members: str = "", option: str = "") -> str:
    docstring = about.docstring.value if about is not None and about.docstring else ""
    fence = "````" if members else "```"
    return f"{fence}{{py:{kind}}} {text}\n{option}\n\n{docstring}\n\n{members}{fence}\n\n"


def described_member(member: Any) -> str:
    if member.is_function:
        is_static = bool(member.labels & {"classmethod", "staticmethod"})
        text = signature(member).replace("(cls, ", "(").replace("(cls)", "()")
        return entry("method", text, member, option=":staticmethod:" if is_static else "")
    annotation = f":type: {member.annotation}" if member.annotation else ""
    return entry("attribute", member.name, member, option=annotation)


def assigned_together(cls: Any) -> list[str]:
    """The methods from lines such as `sin, cos = map(...)`, which Griffe skips."""
    return [
        name.id
        for owner in (cls, *cls.mro())
        for node in ast.iter_child_nodes(ast.parse(owner.source).body[0])
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple)
        for name in node.targets[0].elts
        if isinstance(name, ast.Name) and not name.id.startswith("_")
    ]


def described_class(cls: Any) -> str:
    members = [
        described_member(member.final_target if member.is_alias else member)
        for name, member in cls.all_members.items()
        if not name.startswith("_") or name in SPECIAL_METHODS
    ]
    members += [entry("attribute", name) for name in assigned_together(cls)]
    arguments = ""
    if made_by := cls.all_members.get("__init__"):
        arguments = signature(made_by).removeprefix("__init__").rpartition(" ->")[0]
    return entry("class", cls.name + arguments, cls, "".join(members))


def described(name: str, module: Any) -> str:
    found = module.members.get(name)
    if found is None:  # assigned together with others
        return entry("data", name)
    if found.is_attribute:
        return entry("data", name, found, option=f":value: {found.value}")
    return (
        entry("function", signature(found), found) if found.is_function else described_class(found)
    )


def helper_types(module: Any, exported: list[str]) -> list[str]:
    """The module's other classes and aliases, which its signatures name."""
    return [
        name
        for name, member in module.members.items()
        if re.fullmatch("[A-Z][a-z]\\w*", name) and not member.is_alias and name not in exported
    ]


def listed(package: str, module: Any, names: list[str]) -> str:
    entries = "".join(described(name, module) for name in names)
    return f"```{{py:currentmodule}} {package}\n```\n\n{entries}"


def exports(module: Any) -> dict[str, list[str]]:
    """The public names that a module imports, by the module of Heddle that defines them."""
    found = defaultdict(list)
    for name, path in module.imports.items():
        if path.startswith("heddle.") and not name.startswith("_") and not name.endswith("*"):
            found[path.rpartition(".")[0]].append(name)
    return found


def write_python_reference(folder: Path, pages: Path) -> None:
    loader = griffe.GriffeLoader(search_paths=[folder], allow_inspection=False)
    heddle: Any = loader.load("heddle")
    modules = loader.modules_collection
    pages.mkdir()
    index = {}

    def write(
        title: str, text: str, package: str, names: dict[str, list[str]], rest: str = ""
    ) -> None:
        body = "".join(listed(package, modules[path], names[path]) for path in names)
        (pages / f"{title}.md").write_text(f"# {title}\n\n{text}\n\n{body}{rest}")
        index[title] = text.partition("\n")[0].rstrip(".")

    for path, names in sorted(
        exports(heddle["language"]).items(), key=lambda item: ".dsl." in item[0]
    ):
        module = modules[path]
        types = helper_types(module, names) if ".dsl." in path else []
        rest = f"## Types in these signatures\n\n{listed(path, module, types)}" if types else ""
        write(module.name, module.docstring.value, "heddle", {path: names}, rest)
    text = "Element types.\nEach is also a name of the package, as in `heddle.bf16`."
    write("dtypes", text, "heddle", {"heddle.dtypes": ["DType"]})
    of_bundles = {"heddle": ["load"], **exports(heddle), "heddle._native": ["Error"]}
    write("bundles", "Loading and calling bundles.", "heddle", of_bundles)
    for package in (heddle["torch"], *heddle["torch"].modules.values()):
        if not package.is_alias and package.is_init_module and exports(package):
            write(package.path, package.docstring.value, package.path, exports(package))

    table = "".join(f"| [{title}]({title}.md) | {text} |\n" for title, text in index.items())
    contents = "```{toctree}\n:hidden:\n\n" + "\n".join(index) + "\n```"
    (pages / "index.md").write_text(
        f"{INTRODUCTION}\n| Page | Holds |\n| --- | --- |\n{table}\n{contents}\n"
    )
