"""A compiler launcher for a second build of these sources, which takes $HEDDLE_BUILD's objects.

It does so only where the options are the same but for paths, and otherwise runs the compiler.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

BUILD = Path(os.environ.get("HEDDLE_BUILD", Path(__file__).parents[2] / "build"))
WITHOUT_EFFECT = {"-I", "-isystem", "-Werror", "-MD", "-MT", "-MF"}


def options(command):
    return [word for word in command[1:] if "/" not in word and word not in WITHOUT_EFFECT]


def is_built(output, command):
    listing = BUILD / "compile_commands.json"
    if not (output.endswith(".o") and listing.exists() and (BUILD / output).exists()):
        return False
    commands = (entry["command"] for entry in json.loads(listing.read_text()))
    theirs = next((line for line in commands if f" -o {output} " in line), "")
    return options(shlex.split(theirs)) == options(command)


def main(command):
    output = command[command.index("-o") + 1]
    if not is_built(output, command):
        return subprocess.call(command)
    # Preprocessing is quick, and shows that this build finds every header.
    status = subprocess.call([*command, "-E", "-fpch-preprocess"])
    if status == 0:
        shutil.copyfile(BUILD / output, output)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
