import json
import os
import pty
import re
import shlex
import struct
import subprocess
import unittest

import numpy as np
from safetensors.numpy import load_file, save_file
from support import InFolder, has_gpu, heddle_command, run

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class CommandLine(InFolder):
    def setUp(self):
        super().setUp()
        self.input, self.output = self.folder / "in.safetensors", self.folder / "out.safetensors"
        save_file({"x": X}, self.input)

    def write(self, header, data):
        text = header if isinstance(header, bytes) else json.dumps(header).encode()
        self.input.write_bytes(struct.pack("<Q", len(text)) + text + data)

    def run_pad(self, *words, subject="pad"):
        return heddle_command("run", subject, self.input, "-o", self.output, *words)

    def assert_refused(self, done, *texts, status=1):
        self.assertEqual(done.returncode, status, done.stderr)
        for text in texts:
            self.assertIn(text, done.stderr)
        if status == 1:
            self.assertEqual(len(done.stderr.splitlines()), 1)
        self.assertEqual(list(self.folder.glob("out*")), [])

    def test_reads_and_writes_what_the_safetensors_library_does(self):
        extra = {"a": np.zeros(3, np.uint8), "x": X, "z": np.ones((2, 0), np.int64)}
        save_file(extra, self.input, metadata={"format": "pt", "note": "ünïcode"})
        done = self.run_pad("--set", "pads=(2, 1)", "--set", "mode=reflect")
        self.assertRegex(done.stderr, "ran on cuda" if has_gpu() else "ran on cpu")
        np.testing.assert_equal(
            load_file(self.output), {"out": np.pad(X, ((0, 0), (2, 1)), "reflect")}
        )

    def test_a_gradient_is_given_for_each_float_tensor(self):
        index, grad = np.array([1, 0, 1]), X + 10
        source = np.zeros((3, 3), np.float32)
        save_file({"x": X, "index": index, "source": source, "grad_out": grad}, self.input)
        done = self.run_pad("--gradient", "--set=dim=0", "--set=alpha=2", subject="index_add")
        self.assertEqual(done.returncode, 0, done.stderr)
        np.testing.assert_equal(
            load_file(self.output), {"grad_x": grad, "grad_source": 2 * grad[index]}
        )

    def test_compiles_a_gradient(self):
        bundle = self.folder / "gradient.heddle"
        words = "compile", "pad", "--gradient", "--set=pads=1,1", "--arg=x=f32[2,3]", "-o", bundle
        self.assert_refused(heddle_command(*words), "pad_gradient needs one --arg for grad_out")
        run("heddle", *words, "--arg=grad_out=f32[2,5]")
        self.assertRegex(run("heddle", "inspect", bundle).stdout, r"grad_x\W+f32\[2,3\]")
        done = self.run_pad("--gradient", subject=bundle)
        self.assert_refused(done, "a bundle has no definition to differentiate")

    def test_refuses_a_gradient_that_is_missing_or_does_not_fit(self):
        for tensors, text in [
            ({"x": X}, "has no tensor named grad_out"),
            ({"x": X, "grad_out": X}, "grad_out has size 3 on axis 1, but pad has 5"),
            ({"x": X.astype(np.int32), "grad_out": X}, "pad has no gradient"),
        ]:
            save_file(tensors, self.input)
            self.assert_refused(self.run_pad("--gradient", "--set=pads=1,1"), text)

    def test_a_stored_grouping_takes_the_place_of_the_index(self):
        index, source = np.array([1, 0, 1]), np.arange(9, dtype=np.float32).reshape(3, 3)
        save_file({"x": X, "index": index}, self.input)
        self.assertEqual(self.run_pad("--set=dim=0", subject="group_index_add").returncode, 0)
        grouping = load_file(self.output)
        np.testing.assert_equal(grouping["grouping_order"], [1, 0, 2])
        save_file({"x": X, "index": index * 0, "source": source, **grouping}, self.input)
        self.assertEqual(self.run_pad("--set=dim=0", subject="index_add").returncode, 0)
        want = X.copy()
        np.add.at(want, index, source)
        np.testing.assert_equal(load_file(self.output), {"out": want})

    def test_reads_any_key_order_an_unpadded_header_and_unknown_extra_types(self):
        x = {"data_offsets": [1, 25], "shape": [2, 3], "dtype": "F32"}
        other = {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}
        self.write({"x": x, "__metadata__": None, "other": other}, b"?" + X.tobytes())
        self.assertEqual(
            self.run_pad("--set=pads=1,0", "--set=value=-inf", "--target=sim").returncode, 0
        )
        np.testing.assert_equal(
            load_file(self.output)["out"], np.pad(X, ((0, 0), (1, 0)), constant_values=-np.inf)
        )

    def test_moves_types_that_it_cannot_compute_with(self):
        self.write({"x": {"dtype": "F8_E8M0", "shape": [2], "data_offsets": [0, 2]}}, b"ab")
        self.assert_refused(self.run_pad("--set=pads=1,1", "--set=value=1"), "F8_E8M0")
        self.assertEqual(self.run_pad("--set=pads=1,1", "--set=mode=circular").returncode, 0)
        self.assertRegex(self.output.read_bytes(), b'"F8_E8M0".*baba$')

    def test_computes_with_fp8(self):
        for dtype, one_and_a_half in ("F8_E4M3", b"<"), ("F8_E5M2", b">"):
            self.write({"x": {"dtype": dtype, "shape": [2], "data_offsets": [0, 2]}}, b"ab")
            self.assertEqual(self.run_pad("--set=pads=1,0", "--set=value=1.5").returncode, 0)
            self.assertIn(f'"{dtype}"'.encode(), self.output.read_bytes())
            self.assertTrue(self.output.read_bytes().endswith(one_and_a_half + b"ab"))

    def test_fills_with_an_integer_that_no_double_holds(self):
        save_file({"x": np.zeros(0, np.int64)}, self.input)
        self.run_pad("--set=pads=1,0", f"--set=value={2**63 - 1}")
        self.assertEqual(load_file(self.output)["out"].tolist(), [2**63 - 1])

    def test_refuses_a_cut_off_or_damaged_tensor_file(self):
        whole = self.input.read_bytes()
        for size in (0, 5, 20, len(whole) - 1):
            self.input.write_bytes(whole[:size])
            self.assert_refused(self.run_pad("--set=pads=1,1"), "in.safetensors is cut off")
        entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
        for header, text in [
            (b"{not json", "no JSON object"),
            (b"[" * 100_000, "nested too deeply"),
            (b'{"x": %s, "x": %s}' % ((json.dumps(entry).encode(),) * 2), "two tensors named x"),
            ({"y": entry}, "no tensor named x; it has y"),
            ({"x": entry | {"shape": [-2]}}, "lacks a valid dtype, shape or data_offsets"),
            ({"x": entry | {"shape": [2**62, 4]}}, "but has 8 bytes"),
            ({"x": entry | {"dtype": "F6"}}, "dtype F6"),
        ]:
            self.write(header, bytes(8))
            self.assert_refused(self.run_pad("--set=pads=1,1"), text)

    def test_refuses_option_values_by_name(self):
        for settings, text in [
            ("", "option pads is needed"),
            ("pads=1,x2", "'x2' is not an integer"),
            ("pads=1,1.5", "'1.5' is not an integer"),
            ("pads=1,1,1", "has 3 values"),
            ("pads=1,1 mode=edge", "'edge' is not one of constant, replicate"),
            ("pads=1,1 value=much", "'much' is not a number"),
            ("pads=1,1 pad=2", "pad has no option pad"),
            ("pads=1,1 pads=2,2", "pads is given twice"),
        ]:
            self.assert_refused(self.run_pad(*(f"--set={s}" for s in settings.split())), text)
        self.assert_refused(self.run_pad("--set=pads=1,1", "--knob=warps=2"), "no knob warps")
        self.assert_refused(self.run_pad(subject="pod"), "no operator pod")

    def test_trims_a_selection_and_writes_in_place_results_under_their_names(self):
        save_file({"x": X, "mask": X > 3, "source": -X}, self.input)
        self.assert_refused(
            self.run_pad("--set=capacity=1", subject="masked_select"), "capacity is 1"
        )
        self.run_pad(subject="masked_select")
        np.testing.assert_equal(load_file(self.output), {"out": X[X > 3]})
        self.run_pad("--set=in_place=true", subject="masked_scatter")
        np.testing.assert_equal(
            load_file(self.output), {"x": np.float32([[0, 1, 2], [3, -0.0, -1]])}
        )

    def test_a_refusal_keeps_an_older_output(self):
        self.output.write_text("precious")
        self.assertEqual(self.run_pad("--set=pads=-9,0").returncode, 1)
        self.assertEqual(self.output.read_text(), "precious")

    def test_wrong_usage_exits_with_two(self):
        bare = heddle_command()
        self.assert_refused(bare, "subcommand is required; the commands are ops, ", status=2)
        self.assert_refused(heddle_command("report", "x", "-o", ""), "its name is empty", status=2)
        self.assert_refused(heddle_command("run", "pad"), "required", status=2)
        self.assert_refused(self.run_pad("--target=tpu"), "tpu", status=2)
        self.assert_refused(self.run_pad("--set", "pads"), "KEY=VALUE", status=2)

    def test_explains_each_mapping_and_the_call(self):
        said = self.run_pad("--set=pads=1,0", "--target=sim", "--explain").stderr
        self.assertIn("kernel pad: one flat loop of vectors", said)
        self.assertRegex(said, r"variant dense\n  kernel pad_dense: 1 blocks of \d+ threads")

    def test_lists_operators(self):
        listing = heddle_command("ops").stdout
        self.assertRegex(listing, r"^pad\n  Adds elements at the edges.*\n  tensors: x\n  pads: ")
        self.assertIn("  tensors: table, index, offsets (optional), weights (optional)\n", listing)

    def test_says_what_one_operator_does(self) -> None:
        shown = heddle_command("ops", "pad").stdout
        self.assertRegex(shown, r"^pad\n  Adds elements at the edges.*\n(  .*\n)+$")

    def test_suggests_the_word_that_was_meant(self) -> None:
        for words, text, status in [
            ("comiple pad", "there is no command comiple; did you mean compile?", 2),
            ("help run", "there is no command help; the commands are ops, run, ", 2),
            ("weave", "there is no command weave; the commands are ops, run, ", 2),
            ("compile pad --out=x", "there is no flag --out; did you mean --output?", 2),
            ("compile pad --arhc=sm_80", "there is no flag --arhc; did you mean --arch?", 2),
            ("ops cumsun", "did you mean cumsum?", 1),
        ]:
            self.assert_refused(heddle_command(*words.split()), text, status=status)

    def test_two_spellings_of_one_cubin_give_one(self) -> None:
        words = "compile", "pad", "--arg=x=f32[4]", "--set=pads=1,1", "--cubin=90", "-o"
        run("heddle", *words, once := self.folder / "once")
        run("heddle", *words, twice := self.folder / "twice", "--cubin=sm_90a")
        self.assertEqual(twice.read_bytes(), once.read_bytes())

    def test_each_help_has_an_example_that_works(self) -> None:
        def example(*command: str) -> list[str]:
            shown = heddle_command(*command, "--help").stdout
            return shlex.split(shown.split("Example:\n")[1])

        commands = re.findall(r"^  (\w+)  ", heddle_command("--help").stdout, re.M)
        self.assertLessEqual({"ops", "run", "tune", "report"}, set(commands))
        work = self.folder / "work"
        work.mkdir()
        save_file({"x": X}, work / "in.safetensors")
        run("env", "-C", work, *example())
        for command in commands:
            self.assertEqual(example(command)[:2], ["heddle", command])
            # Tuning needs a GPU, but exporting does not, and leaves records for the others.
            more = ["--export=job", "--trials=1"] if command == "tune" else []
            run("env", "-C", work, *example(command), *more)
            if more:
                (work / "job/candidates.jsonl").rename(work / "new.jsonl")

    def test_takes_the_spellings_of_other_tools(self) -> None:
        words = ["compile", "pad", "--set=pads=1,1", "--emit=ptx", "--arg=x=f32[4]"]
        for arch in "sm_90a", "SM_90", "sm90", "compute_90", "9.0", "9.0+PTX", "90":
            self.assertIn(".target sm_90\n", heddle_command(*words, "--arch", arch).stdout)
        self.assert_refused(heddle_command(*words, "--arch=H100"), "'H100' is no architecture")
        refused = heddle_command(*words, "--arch=7.5")
        self.assert_refused(refused, "sm_75 with NVRTC 13.0; the choices are sm_80")
        for pair in [
            "bfloat16:bf16",
            "torch.float32:f32",
            "fp16:f16",
            "half:f16",
            "int64:i64",
            "long:i64",
            "uint8:u8",
            "float8_e4m3fn:f8e4m3",
            "F8_E5M2:f8e5m2",
        ]:
            typed, own = pair.split(":")
            done = heddle_command(*words[:3], "--emit=ir", f"--arg=x={typed}[4]")
            self.assertIn(f"x: {own}[4] = input", done.stdout)

    def test_inspect_fits_a_screen(self) -> None:
        bundle = self.compile("masked_scatter", "x=bf16[n] mask=bool[n] source=bf16[m]")
        shown = heddle_command("inspect", bundle).stdout
        for text in "source: bf16[m], input", "a driver for CUDA 12.1", "a status block", "general":
            self.assertIn(text, shown)
        self.assertLessEqual(len(shown.splitlines()), 24)
        self.assertLessEqual(max(map(len, shown.splitlines())), 80)

    def test_a_long_compile_shows_progress_on_a_terminal(self) -> None:
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        words = ["heddle", "compile", "rowwise_adagrad", "-o-"]
        tensors = "table=bf16[n,d] moment=f32[n] index=i64[k] offsets=i64[b] grad=bf16[b,d]"
        words += [f"--arg={tensor}" for tensor in tensors.split()]
        uncached = os.environ | {"HEDDLE_CACHE": ""}
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=theirs, env=uncached) as job:
            os.close(theirs)
            shown = b""
            while b"kernels" not in shown:
                shown += os.read(ours, 200)
            job.kill()
        self.assertRegex(shown, rb"\r\x1b\[Kcompiling rowwise_adagrad: \d+ s, \d+ of \d+ kernels")

    def test_compiles_each_form_and_inspects_a_bundle(self):
        words = [
            "compile",
            "pad",
            "--arg",
            "x=bf16[n,64,h,w]:0,2,3,1",
            "--set",
            "pads=l,1",
            "-o",
            "-",
        ]
        self.assertIn("[thread_x]", heddle_command(*words[:-2], "--emit", "loops").stdout)
        for form, text in {
            "loops": "[thread_x]",
            "cuda": "load<8, 8>(x",
            "ptx": ".target sm_90",
        }.items():
            self.assertIn(text, heddle_command(*words, "--emit", form).stdout)
        bundle = self.compile("pad", "x=bf16[n,64]", pads="l,1")
        shown = heddle_command("inspect", "--all", bundle).stdout
        for text in ("sm_80", "l: i32, scalar", "variant general", "kernel pad_dense", "[block_x]"):
            self.assertIn(text, shown)

    def test_shows_the_ir_after_each_pass_or_after_one(self):
        words = ["compile", "pad", "--arg", "x=bf16[n,64]", "--set", "pads=8,8"]
        everything = heddle_command(*words, "--emit", "ir").stdout
        self.assertIn("pad: bf16[n, 80] = map, from pad[constant] of x\n", everything)
        passes = re.findall(r"^// kernel pad after (\w+) \(\d+\.\d\d ms\)", everything, re.M)
        self.assertEqual((passes[0], passes[-1]), ("halide", "extract_parameters"))
        one = heddle_command(*words, "--emit", "ir", "--after", "vectorize").stdout
        self.assertEqual(re.findall(r"^// kernel pad after (\w+)", one, re.M), ["vectorize"])
        self.assertIn("bf16x8", one)
        done = heddle_command(*words, "--emit", "ir", "--after", "vectorise")
        self.assert_refused(done, "there is no pass vectorise; the passes are definitions, halide")
        for more, text in ([], "--output is required"), (["--after=unroll", "-o-"], "--emit ir"):
            done = heddle_command(*words, *more)
            self.assertEqual(done.returncode, 2)
            self.assertIn(text, done.stderr)

    def test_refuses_a_bad_tensor_description(self):
        for arg, text in [
            ("x=bf16[n", "expected the form"),
            ("x=bf17[n]", "'bf17' is no dtype"),
            ("x=bf16[-1]", "'-1' is not an integer"),
            ("x=bf16[n,m]:0,0", "layout 0,0"),
            ("y=bf16[n]", "pad has no tensor y"),
        ]:
            done = heddle_command(
                "compile", "pad", "--arg", arg, "--set=pads=1,1", "-o", self.output
            )
            self.assert_refused(done, text)

    def test_refuses_a_cut_off_bundle_and_tensors_that_do_not_fit_one(self):
        bundle = self.compile("pad", "x=bf16[n,3]", pads="1,1")
        self.assert_refused(self.run_pad(subject=bundle), "must have dtype bf16, but has f32")
        self.assert_refused(self.run_pad("--target=cpu", subject=bundle), "cuda only")
        bundle = self.compile("pad", "x=f32[n]", pads="1,1")
        self.assert_refused(self.run_pad(subject=bundle), "must have rank 1")
        bundle.write_bytes(bundle.read_bytes()[:-1])
        self.assert_refused(self.run_pad(subject=bundle), "pad.heddle is cut off")
        self.assert_refused(heddle_command("inspect", bundle), "pad.heddle is cut off")

    @unittest.skipIf(has_gpu(), "this machine has a GPU")
    def test_says_so_when_there_is_no_driver(self):
        self.assert_refused(self.run_pad("--set=pads=1,1", "--target=cuda"), "NVIDIA driver")
        bundle = self.compile("pad", "x=f32[n,3]", pads="1,1")
        self.assert_refused(self.run_pad(subject=bundle), "NVIDIA driver")
