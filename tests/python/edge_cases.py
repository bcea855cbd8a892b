"""Runs cases/edge.jsonl on one target, for the operators that `heddle ops` lists."""

import subprocess
import sys
from pathlib import Path

from support import SKIPPED, has_gpu, heddle_command

CASES = Path(__file__).resolve().parents[1] / "cases"

if __name__ == "__main__":
    target = sys.argv[1]
    if target == "cuda" and not has_gpu():
        sys.exit(SKIPPED)
    operators = [line for line in heddle_command("ops").stdout.splitlines() if line[0] != " "]
    check = [sys.executable, CASES / "check.py", CASES / "edge.jsonl", "--heddle", "heddle"]
    sys.exit(subprocess.call([*check, "--target", target, "--ops", ",".join(operators)]))
