import json
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from support import InFolder, has_gpu, heddle_command

PADS = "--set=pads=1,2"


class Tuning(InFolder):
    def setUp(self):
        super().setUp()
        self.x = np.arange(4000, dtype=np.float32).reshape(5, 800)
        self.input, self.records = self.folder / "in.safetensors", self.folder / "records.jsonl"
        save_file({"x": self.x}, self.input)

    def succeed(self, *words):
        done = heddle_command(*words)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout + done.stderr

    def tune(self, *words):
        return ["tune", "pad", self.input, PADS, "--records", self.records, *words]

    def exported(self, trials, *words):
        job = self.folder / "job"
        self.assertIn(
            "heddle_runner", self.succeed(*self.tune("--export", job, "--trials", trials, *words))
        )
        return job

    def made_up_results(self, *words):
        """Exported candidates, of which the last is said to be the fastest."""
        lines = (self.exported(4, *words) / "candidates.jsonl").read_text().splitlines()
        records = [
            json.loads(line) | {"gpu": "Made up", "status": "ok", "microseconds": 9 - i, "floor": 2}
            for i, line in enumerate(lines)
        ]
        path = self.folder / "results.jsonl"
        text = "".join(json.dumps(record) + "\r\n" for record in records)
        path.write_text(text + "{oops\n", encoding="utf-8-sig")
        return path, " ".join(f"{k}={v}" for k, v in records[-1]["knobs"].items())

    def test_merged_results_decide_run_compile_and_the_report(self):
        results, winner = self.made_up_results()
        said = self.succeed("merge", results, "--records", self.records)
        self.assertIn("Added 4 of 4", said)
        self.assertIn(f"skipped {results}:5: ", said)
        self.assertIn("Added 0 of 4", self.succeed("merge", results, "--records", self.records))

        output = self.folder / "out.safetensors"
        taking = ["--records", self.records, "--explain", "-o", output]
        said = self.succeed("run", "pad", self.input, PADS, "--target=sim", *taking)
        self.assertIn(f"took the record of x=f32[5,800] on Made up ({winner}, 6 us)", said)
        np.testing.assert_equal(load_file(output)["out"], np.pad(self.x, ((0, 0), (1, 2))))
        compiling = ["compile", "pad", "--arg=x=f32[9,700]", "--emit=loops", *taking]
        self.assertIn("took the nearest record", self.succeed(*compiling, PADS))
        self.assertIn("took the default schedule", self.succeed(*compiling, "--set=pads=2,2"))

        self.succeed("report", self.records, "-o", self.folder / "report.html")
        page = (self.folder / "report.html").read_text()
        best = re.search(r">Best<.*?'>([^<]*=[^<]*)<", page)[1]
        self.assertLessEqual(set(winner.split()), set(best.split()))
        self.assertNotIn("the default knobs", page)
        self.assertNotIn(">default</text>", page)

    def test_a_gradient_has_records_of_its_own(self):
        save_file({"x": self.x, "grad_out": np.ones((5, 803), np.float32)}, self.input)
        results, knobs = self.made_up_results("--gradient")
        self.assertIn('"operator": "pad_gradient"', results.read_text())
        output = self.folder / "out.safetensors"
        words = "run", "pad", self.input, PADS, "--records", results, "--target=sim", "-o", output
        self.assertIn(knobs, self.succeed(*words, "--explain", "--gradient"))
        np.testing.assert_equal(load_file(output), {"grad_x": np.ones_like(self.x)})
        self.assertNotIn("Made up", self.succeed(*words, "--explain"))

    def test_an_outdated_record_is_named_once_and_starts_the_next_search(self):
        results, winner = self.made_up_results()
        older = {"compiler": "older", "definition": "lost", "nests": ["other"]}
        records = map(json.loads, results.read_text(encoding="utf-8-sig").splitlines()[:-1])
        lines = [json.dumps(r | older | {"schedule": f"lost{i}"}) for i, r in enumerate(records)]
        self.records.write_text("\n".join(lines))
        compiling = ["compile", "pad", "--arg=x=f32[5,800]", "--records", self.records]
        compiling += ["--emit=loops", "-o-"]
        for options in [PADS], ["--set=pads=(1, 2)", "--set=mode=constant"]:
            said = self.succeed(*compiling, *options)
            self.assertEqual(said.count("warning"), 1)
            self.assertIn(
                f"pads=1,2 for x=f32[5,800] on Made up ({winner}, 6 us) is outdated", said
            )
        self.assertNotIn("warning", self.succeed(*compiling, "--set=pads=2,2"))

        job = self.folder / "again"
        self.succeed(*self.tune("--export", job, "--trials=1"))
        first = json.loads((job / "candidates.jsonl").read_text())
        self.assertEqual(first["knobs"], json.loads(lines[-1])["knobs"])

    def test_a_shipped_record_serves_only_shapes_near_its_own(self):
        compiling = ["compile", "pad", "--set=pads=1,1,1,1", "--set=mode=replicate"]
        compiling += ["--emit=loops", "--explain", "-o-"]
        for shape, taken in [
            ("8,64,224,224", "the shipped nearest record"),
            ("1,1,4,4", "the default schedule"),
            ("8,16,64,64", "the default schedule"),
            ("32,64,16384,4", "the default schedule"),
        ]:
            self.assertIn(f"took {taken}", self.succeed(*compiling, f"--arg=x=bf16[{shape}]"))

    def test_a_replay_says_that_its_times_are_recorded(self):
        results, winner = self.made_up_results()
        said = self.succeed(*self.tune("--replay", results))
        self.assertIn("on Made up, from recorded times", said)
        self.assertRegex(said, rf"default +9.0 +4.50 *\nbest +6.0 +3.00  {winner}\nfloor +2.0")

    def test_fp8_that_is_declared_as_bytes_is_tuned_as_bytes(self):
        header = b'{"x":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}'
        self.input.write_bytes(len(header).to_bytes(8, "little") + header + b"ab")
        job = self.folder / "job"
        self.succeed(*self.tune("--arg=x=u8[n]", "--export", job, "--trials", 1))
        self.assertIn(b"\0ab\0\0", [path.read_bytes() for path in job.iterdir() if path.is_file()])

    def test_a_file_that_holds_no_records_is_refused(self):
        done = heddle_command("report", self.input, "-o", self.folder / "report.html")
        self.assertEqual(done.returncode, 1)
        self.assertIn("holds no record that can be read", done.stderr)

    def test_the_runner_measures_an_export_or_says_that_there_is_no_gpu(self):
        job = self.exported(3)
        done = subprocess.run(["heddle_runner", job], capture_output=True, text=True, check=False)
        if not has_gpu():
            self.assertEqual(done.returncode, 1)
            self.assertIn("no NVIDIA driver", done.stderr)
            self.assertIn("tuning measures on a GPU", heddle_command(*self.tune()).stderr)
            self.assertFalse(self.records.exists())
            return
        self.assertIn(
            "Added 6", self.succeed("merge", job / "records.jsonl", "--records", self.records)
        )
        self.assertIn("5 trials, 0 failed", self.succeed(*self.tune("--trials=5")))

    def test_every_shipped_record_still_fits_the_code(self):
        shipped = Path(__file__).resolve().parents[2] / "schedules/tuner/sm_90.jsonl"
        records = [json.loads(line) for line in shipped.read_text().splitlines()]
        self.assertGreater(len(records), 0)
        for record in records:
            words = [f"--set={option}" for option in record["options"].split()]
            words += [f"--arg={x['name']}={x['type']}{x['shape']}" for x in record["inputs"]]
            compiling = ["compile", record["operator"], *words, "--emit=loops", "--explain", "-o-"]
            self.assertIn("took the shipped record of", self.succeed(*compiling))
        self.assertIn("took the default", self.succeed(*compiling, "--default-schedule"))

    def test_the_runner_links_no_compiler(self):
        linked = subprocess.check_output("ldd $(command -v heddle_runner)", shell=True, text=True)
        self.assertIn("libc.so", linked)
        self.assertNotRegex(linked, "Halide|nvrtc|heddle")


if __name__ == "__main__":
    unittest.main()
