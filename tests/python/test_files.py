"""The command loses no file, and reads no more of one than it needs."""

from __future__ import annotations

import io
import json
import os
import resource
import signal
import struct
import subprocess
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, load_file, save_file
from support import InFolder, heddle_command, run

X = np.arange(6, dtype=np.float32).reshape(2, 3)
PADDED = np.pad(X, ((0, 0), (1, 1)))
RUN = "run", "pad", "--set=pads=1,1", "--target=cpu"
LOOPS = "compile", "pad", "--arg=x=bf16[4,8]", "--set=pads=1,1", "--emit=loops"
RECORD = (
    '{"version":1,"operator":"pad","definition":"d","inputs":[],"gpu":"g","arch":90,"knobs":{},'
    '"schedule":"s","status":"ok","microseconds":9}\n'
)


def entry(first: int, last: int) -> dict[str, Any]:
    return {"dtype": "F32", "shape": [(last - first) // 4], "data_offsets": [first, last]}


def write_tensors(path: Path, header: dict[str, Any], data_bytes: int) -> None:
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + data_bytes)


def limited(which: int, most: int, *words: object) -> subprocess.CompletedProcess[str]:
    def set_limit() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(which, (most, most))

    command = ["heddle", *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, preexec_fn=set_limit
    )


class WithFiles(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.input, self.output = self.folder / "in.safetensors", self.folder / "out.safetensors"
        save_file({"x": X}, self.input)
        self.records = self.folder / "records.jsonl"
        self.records.write_text(RECORD)

    def assert_refused(self, done: subprocess.CompletedProcess[str], text: str) -> None:
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(text, done.stderr)


class Writing(WithFiles):
    def test_a_run_onto_its_own_input_keeps_the_other_tensors_and_the_metadata(self) -> None:
        others = {"x": X, "odd": np.arange(3, dtype="u1"), "wide": np.ones(2), "none": X[:0]}
        save_file(others | {"out": X}, self.input, metadata={"format": "pt"})
        self.output.symlink_to(self.input)
        run("heddle", *RUN, self.input, "-o", self.output)
        np.testing.assert_equal(load_file(self.input), others | {"out": PADDED})
        with safe_open(self.input, "np") as file:
            self.assertEqual(file.metadata(), {"format": "pt"})

    def test_no_other_input_is_overwritten_or_appended_to(self) -> None:
        bundle = self.compile("pad", "x=f32[n,3]", pads="1,1").rename(self.folder / "pad.c")
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        for words in [
            ("report", self.records, "-o", f"{self.folder}/./records.jsonl"),
            (*LOOPS, "--records", self.records, "-o", self.records),
            (*RUN, self.input, "--records", self.records, "-o", self.records),
            ("run", bundle, self.input, "-o", bundle),
            ("embed", bundle, "--name=pad", "-o", self.folder),
        ]:
            self.assert_refused(heddle_command(*words), "the output would overwrite the input")
        for words in ("merge", self.records), ("tune", "pad", self.input, "--set=pads=1,1"):
            self.assert_refused(heddle_command(*words, "--records", self.input), "holds no record")
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)

    def test_a_dash_is_standard_output(self) -> None:
        words = ["heddle", *RUN, self.input, "-o", "-"]
        np.testing.assert_equal(load(subprocess.check_output(words)), {"out": PADDED})
        self.assertIn("</table>", run("heddle", "report", self.records, "-o", "-").stdout)

    def test_a_failed_write_to_standard_output_fails_the_command(self) -> None:
        for words in LOOPS, ["ops"], ["--help"], (*RUN, self.input, "-o", "-"):
            done = run("sh", "-c", 'heddle "$@" > /dev/full', "sh", *words, check=False)
            self.assert_refused(done, "cannot write to standard output: No space left")

    def test_an_overwrite_keeps_the_mode_and_the_links(self) -> None:
        target, link = self.folder / "deeper/target", self.folder / "link"
        target.parent.mkdir()
        (self.folder / "deeper/step").symlink_to("target")
        link.symlink_to("deeper/step")
        for mode in 0o600, 0o666, 0o751:
            run("heddle", *LOOPS, "-o", link)
            target.write_text("old")
            target.chmod(mode)
            run("heddle", *LOOPS, "-o", link)
            self.assertEqual((link.is_symlink(), target.stat().st_mode & 0o777), (True, mode))
            self.assertIn("[thread_x]", target.read_text())
            target.unlink()
        target.symlink_to(link)
        self.assert_refused(heddle_command(*LOOPS, "-o", link), "Too many levels of symbolic links")

    def test_a_stream_that_appends_keeps_its_lines(self) -> None:
        run("sh", "-c", 'heddle "$@" -o /dev/stdout >> "$0"', self.records, *LOOPS)
        self.assertEqual(self.records.read_text(), RECORD + heddle_command(*LOOPS).stdout)

    def test_a_writer_that_is_killed_leaves_the_old_file_and_no_draft(self) -> None:
        try:
            os.close(os.open(self.folder, os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            self.skipTest("this file system has no unnamed files")
        self.output.write_text("precious")
        before = set(self.folder.iterdir())
        done = limited(resource.RLIMIT_FSIZE, 20, *RUN, self.input, "-o", self.output)
        self.assertEqual(done.returncode, -signal.SIGXFSZ)
        self.assertEqual(
            (set(self.folder.iterdir()), self.output.read_text()), (before, "precious")
        )

    def test_records_whose_first_line_is_torn_are_appended_to(self) -> None:
        (torn := self.folder / "torn.jsonl").write_text(RECORD[:18])
        done = run("heddle", "merge", self.records, "--records", torn)
        self.assertIn(f"skipped {torn}:1: ", done.stderr)
        self.assertEqual(json.loads(torn.read_text().splitlines()[1])["microseconds"], 9)
        for whole, text in [
            (RECORD.replace(":1,", ":99,"), "record format 99"),
            (RECORD.replace("\n", "\r") * 2, "no whole JSON object"),
        ]:
            torn.write_text(whole)
            self.assert_refused(heddle_command("merge", self.records, "--records", torn), text)


class Reading(WithFiles):
    def test_a_huge_file_is_not_read_whole(self) -> None:
        if "asan" in os.environ.get("HEDDLE_BUILD", ""):
            self.skipTest("ASan reserves more addresses than any limit allows")
        write_tensors(self.input, {"x": entry(0, 8), "w": entry(8, 64 << 30)}, 64 << 30)
        capped = resource.RLIMIT_AS, 32 << 30
        done = limited(*capped, *RUN, self.input, "-o", self.output)
        self.assertEqual(load_file(self.output)["out"].tolist(), [0] * 4, done.stderr)
        self.assert_refused(limited(*capped, "inspect", self.input), "is not a Heddle bundle")
        self.assert_refused(limited(*capped, "report", self.input, "-o-"), "holds no record")

    def test_many_entries_take_linear_time(self) -> None:
        empty = {f"layers.{i}.w": entry(8, 8) for i in range(100_000)}
        write_tensors(self.input, {"x": entry(0, 8)} | empty, 8)
        done = limited(resource.RLIMIT_CPU, 20, *RUN, self.input, "-o", self.output)
        self.assertEqual(done.returncode, 0, done.stderr)
        for many in [{}] * 240_000, dict.fromkeys(range(80_000), 0):
            self.records.write_text(json.dumps(json.loads(RECORD) | {"more": many}))
            done = limited(resource.RLIMIT_CPU, 8, "report", self.records, "-o", self.output)
            self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_reads_a_pipe(self) -> None:
        words = ["heddle", *RUN, "/dev/stdin", "-o", "-"]
        printed = subprocess.check_output(words, input=self.input.read_bytes())
        np.testing.assert_equal(load(printed), {"out": PADDED})

    def test_refuses_the_offsets_that_the_safetensors_library_refuses(self) -> None:
        for other, size, text in [
            (entry(4, 12), 12, "tensors x and y overlap"),
            (entry(0, 8), 8, "tensors x and y overlap"),
            (entry(4, 4), 8, "tensors x and y overlap"),
            (entry(12, 16), 16, "the 4 bytes before y belong to no tensor"),
            (entry(8, 12), 15, "its last 3 bytes belong to no tensor"),
        ]:
            write_tensors(self.input, {"x": entry(0, 8), "y": other}, size)
            self.assertRaises(SafetensorError, load_file, self.input)
            self.assert_refused(heddle_command(*RUN, self.input, "-o", self.output), text)

    def test_names_a_file_of_another_format(self) -> None:
        np.save(array := io.BytesIO(), X)
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
            file.writestr("model/data.pkl", "")
        for data, text in [
            (array.getvalue(), "a NumPy .npy file"),
            (archive.getvalue(), "a zip archive, such as PyTorch's .pt"),
            (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "an old PyTorch .pt file"),
            (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ]:
            self.input.write_bytes(data)
            done = heddle_command(*RUN, self.input, "-o", self.output)
            self.assert_refused(done, f"in.safetensors is not a safetensors file, but {text}")
