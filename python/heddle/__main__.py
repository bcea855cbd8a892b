"""The `heddle` command of a wheel."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin/heddle"
    if not program.exists():
        sys.exit("heddle: this package is the runtime alone, which has no command")
    os.execv(program, ["heddle", *sys.argv[1:]])


if __name__ == "__main__":
    main()
