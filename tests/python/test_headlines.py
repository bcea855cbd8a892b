"""What `make publish` writes of a run into the README."""

import sys
import unittest

from support import ROOT

sys.path.insert(0, str(ROOT / "bench"))
from headlines import headline_table, overall
from pages import without_paths

ROWS = {
    "ahead": {"floor": 90, "heddle": 100, "eager": 3200, "compiled": 1600},
    "behind": {"floor": 90, "heddle": 200, "eager": 900, "triton": 100},
    "level": {"floor": 90, "heddle": 101, "eager": 100},
}


class Headlines(unittest.TestCase):
    def test_a_row_names_its_fastest_peer_and_marks_the_winner(self):
        lines = headline_table("Operator", {"ahead": "A", "behind": "B"}, ROWS).splitlines()
        self.assertEqual(lines[2], "| A | 90 | **100** | 1600 | `torch.compile` |")
        self.assertEqual(lines[3], "| B | 90 | 200 | **100** | Triton |")

    def test_the_mean_is_geometric_and_counts_the_losses(self):
        text = overall(ROWS, "page.md")  # the cube root of 16 * 1/2 * 100/101
        self.assertIn("all 3 workloads](page.md), Heddle is **1.99 times**", text)
        self.assertIn("ahead in 1 of them", text)

    def test_a_workload_with_no_peer_is_refused(self):
        with self.assertRaisesRegex(ValueError, "no peer's time"):
            overall({"alone": {"heddle": 1}}, "page.md")

    def test_a_command_loses_the_paths_of_its_machine(self):
        for words in "--json /tmp/a.json", "--json=/tmp/a.json", "--json '/tmp/a b.json'":
            self.assertEqual(
                without_paths(f"python run.py {words} --entries --peers-from /tmp/old.json"),
                "python run.py --json run.json --entries --peers-from earlier.json",
            )
