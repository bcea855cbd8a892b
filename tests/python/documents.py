"""The code in the manual. A comment before a block says how to build it:

<!-- file: NAME -->         it is that whole file
<!-- given: CODE -->        it is C++ statements that follow CODE, which is also the default
<!-- with a GPU: CODE -->   likewise, but it is only compiled
<!-- runs after: CODE -->   it is Python that runs after CODE, and after the blocks before it
"""

import re
from dataclasses import dataclass

from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([\w ]+): (.*) -->\n)?```(\w+)\n((?s:.*?))^```", re.MULTILINE)


@dataclass
class Block:
    page: str
    line: int
    kind: str
    note: str
    language: str
    code: str


def blocks():
    for page in PAGES:
        text = page.read_text()
        for match in BLOCK.finditer(text):
            yield Block(str(page), text.count("\n", 0, match.start(4)) + 1, *match.groups(""))


def files():
    return {block.note: block.code for block in blocks() if block.kind == "file"}


def program_of_statements():
    includes, bodies = {"#include <heddle/heddle.h>", "#include <iostream>"}, []
    for block in blocks():
        if block.kind == "file" or block.language == "python":
            continue
        assert block.language == "cpp", f"nothing builds {block.page}:{block.line}"
        includes.update(re.findall("#include.*", block.code))
        code = re.sub("#include.*", "", block.code)
        runs = "false" if block.kind == "with a GPU" else "true"
        bodies.append(f'if ({runs}) {{ {block.note}\n#line {block.line} "{block.page}"\n{code}}}')
    return "\n".join([*sorted(includes), "using namespace heddle;", "int main() {", *bodies, "}"])
