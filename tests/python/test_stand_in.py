"""The binding and the command on two GPUs and old drivers. Needs the stand-in driver's folder on
LD_LIBRARY_PATH."""

from __future__ import annotations

import ctypes
import sys
import weakref
from typing import Any

import heddle
import numpy as np
from safetensors.numpy import save_file
from support import ROOT, InFolder, heddle_command, nvrtc12, run

CUDA, MANAGED = 2, 13
PAD = ["pad", "--set=pads=1,1"]
driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_number.restype = ctypes.POINTER(ctypes.c_int)
capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype = ctypes.c_void_p
capsule_pointer.argtypes = ctypes.py_object, ctypes.c_char_p


def number(name: str) -> ctypes.c_int:
    return driver.stand_in_number(name.encode()).contents


class OnGpu:
    """A NumPy array that says that it is on a GPU, as CuPy's and JAX's do."""

    def __init__(self, array: np.ndarray, device: int, kind: int = CUDA) -> None:
        self.array, self.place = array, (kind, device)
        self.shape, self.dtype = array.shape, array.dtype
        self.streams: list[int | None] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.place

    def __dlpack__(self, stream: int | None = None) -> object:
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        (ctypes.c_int * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)[:] = self.place
        return capsule


class Binding(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.path = self.compile("index_select", "x=f32[n,3] index=i32[k]", dim=0)
        self.select = heddle.load(self.path)
        self.addCleanup(delattr, self, "select")
        self.addCleanup(self.select.check)
        self.addCleanup(setattr, number("is_capturing"), "value", 0)

    def tensors(self, device: int, kind: int = CUDA) -> dict[str, Any]:
        arrays = np.zeros((4, 3), "f4"), np.zeros(2, "i4"), np.zeros((2, 3), "f4")
        names = "x", "index", "out"
        return {name: OnGpu(a, device, kind) for name, a in zip(names, arrays, strict=True)}

    def inputs(self, device: int, kind: int = CUDA) -> list[Any]:
        return list(self.tensors(device, kind).values())[:2]

    def enter(self, device: int) -> None:
        context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        driver.cuCtxPushCurrent_v2(context)
        self.addCleanup(driver.cuCtxPopCurrent_v2, None)

    def new_stream(self) -> int:
        stream = ctypes.c_void_p()
        driver.cuStreamCreate(ctypes.byref(stream), 0)
        return stream.value or 0

    def test_one_module_serves_two_gpus_and_frees_on_both(self) -> None:
        self.enter(0)
        self.select(*self.inputs(0))
        before = number("live_allocations").value
        for device in 1, 0, 1:
            result = self.select(*self.inputs(device))
            self.assertEqual(number("launch_device").value, device)
            self.assertEqual(result.__dlpack_device__(), (CUDA, device))
        self.select.check()
        del result
        self.assertEqual(number("live_allocations").value, before)

    def test_a_call_on_the_second_gpu_leaves_the_first_alone(self) -> None:
        script = f"""from test_stand_in import *
heddle.load(r"{self.path}")(OnGpu(np.zeros((4, 3), "f4"), 1), OnGpu(np.zeros(2, "i4"), 1))
print(number("opened_devices").value)"""
        self.assertEqual(run(sys.executable, "-B", "-c", script).stdout, f"{1 << 1}\n")

    def test_managed_tensors_go_with_the_others_or_to_the_current_gpu(self) -> None:
        result = self.select(self.inputs(0, MANAGED)[0], self.inputs(1)[1])
        self.assertEqual((number("launch_device").value, result.__dlpack_device__()[1]), (1, 1))
        self.enter(1)
        result = self.select(*self.inputs(0, MANAGED))
        self.assertEqual((number("launch_device").value, result.__dlpack_device__()[1]), (1, 1))

    def test_an_operator_takes_managed_tensors_to_the_gpu_of_the_others(self) -> None:
        add, x = heddle.operator(lambda x, y: x + y), np.zeros((3, 4), "f4")
        for device in 1, 0:
            add(OnGpu(x, 0, MANAGED), OnGpu(x, device))
            self.assertEqual(number("launch_device").value, device)
        add(OnGpu(x, 0, MANAGED), OnGpu(x, 1, MANAGED))
        self.assertEqual(number("launch_device").value, 1)
        with self.assertRaisesRegex(heddle.Error, "y is on the CPU, but x is on GPU"):
            add(OnGpu(x, 0, MANAGED), x)

    def test_nothing_that_may_wait_holds_the_gil(self) -> None:
        waits, held = number("waits").value, number("waits_with_the_gil").value
        live = number("live_allocations").value, number("live_libraries").value
        select = heddle.load(self.path)
        select.preload()
        exported = select(*self.inputs(0)).__dlpack__()
        select(*self.inputs(0))
        del exported, select
        self.assertEqual((number("live_allocations").value, number("live_libraries").value), live)
        self.assertGreater(number("waits").value, waits)
        self.assertEqual(number("waits_with_the_gil").value, held)

    def test_an_operator_compiles_a_variant_when_a_call_first_takes_it(self) -> None:
        script = """from test_stand_in import *
import os
doubled = heddle.operator(lambda x: x * 2)
x = np.zeros((300, 64), "f4")
for each in x[:256], x[:128], x[:, ::2], x[:7, ::2], x:
    shape = doubled(OnGpu(each, 1)).shape
    assert (shape, number("launch_device").value) == (each.shape, 1)
    print(len(os.listdir(os.environ["HEDDLE_CACHE"])))"""
        counts = [
            run(
                sys.executable, "-B", "-c", script, HEDDLE_CACHE=str(self.folder / "cache")
            ).stdout.split()
            for _ in range(2)
        ]
        # A module and its one kernel are an entry each.
        self.assertEqual(counts, [["2", "2", "4", "4", "4"], ["4"] * 5])

    def test_a_query_exports_nothing(self) -> None:
        x, index = self.inputs(0)
        self.assertEqual(self.select.output_shapes(x, index), {"out": (2, 3)})
        self.assertEqual(x.streams + index.streams, [])
        result, waits = self.select(x, index), number("waits").value
        self.assertEqual(self.select.output_shapes(result, index), {"out": (2, 3)})
        self.assertEqual(number("waits").value, waits)

    def test_after_a_preload_a_call_on_a_stream_never_waits(self) -> None:
        self.enter(0)
        stream, result = self.new_stream(), heddle.load(self.path)(*self.inputs(0))
        self.select.preload()
        waits = number("waits").value
        for _ in range(2):
            self.select(*self.inputs(0), out=result, stream=stream)
        self.assertEqual(number("waits").value, waits)
        result.__dlpack__(stream=self.new_stream())
        self.assertEqual(number("waits").value, waits + 1)

    def test_a_temporary_lives_until_its_call_has_run(self) -> None:
        self.enter(0)
        stream, tensors = self.new_stream(), self.tensors(0)
        memory = weakref.ref(tensors["x"].array)
        number("is_busy").value = 1
        self.select(**tensors, stream=stream)
        del tensors
        self.select(**self.tensors(0), stream=stream)
        self.assertIsNotNone(memory())
        number("is_busy").value = 0
        self.select(**self.tensors(0), stream=stream)
        self.assertIsNone(memory())

    def test_a_capture_survives_first_calls_frees_and_calls_that_it_cannot_hold(self) -> None:
        self.enter(0)
        stream, other = self.new_stream(), heddle.load(self.path)
        result = other(*self.inputs(0))
        other(**self.tensors(0), stream=stream)
        launches = number("launches").value
        number("is_capturing").value = 1
        del other, result
        self.select(**self.tensors(0), stream=stream)
        with self.assertRaisesRegex(heddle.Error, "a graph cannot capture it; give every output"):
            self.select(*self.inputs(0), stream=stream)
        self.assertEqual(number("launches").value, launches + 1)
        self.assertEqual(number("spoiled_captures").value, 0)


class OldDrivers(InFolder):
    def run_pad(self, words: list[object], driver: int, **environment: str) -> Any:
        save_file({"x": np.zeros((4, 8), "f4")}, source := self.folder / "in.safetensors")
        words = [*words, source, "-o", self.folder / "out", "--target=cuda"]
        return heddle_command("run", *words, STAND_IN_CUDA_VERSION=str(driver), **environment)

    def test_a_driver_for_cuda_12_1_runs_what_any_nvrtc_builds(self) -> None:
        for words, nvrtc in [
            ([self.compile("pad", "x=f32[n,8]", pads="1,1")], ""),
            (PAD, ""),
            (PAD, nvrtc12("12.1")),
            (PAD, nvrtc12("12.8")),
        ]:
            done = self.run_pad(words, 12010, HEDDLE_NVRTC=nvrtc)
            self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_a_driver_that_is_older_than_nvrtc_gets_machine_code(self) -> None:
        for driver, wants_cubin in (12010, True), (12080, False):
            cache = self.folder / str(driver)
            self.run_pad(PAD, driver, HEDDLE_NVRTC=nvrtc12("12.8"), HEDDLE_CACHE=str(cache))
            compiled = b"".join(path.read_bytes() for path in cache.iterdir())
            self.assertEqual(b"\x7fELF" in compiled, wants_cubin)

    def test_an_older_driver_is_refused_with_both_versions(self) -> None:
        self.assertIn(
            "supports CUDA 12.0, and Heddle needs CUDA 12.1", self.run_pad(PAD, 12000).stderr
        )

    def test_a_run_that_falls_back_to_the_cpu_says_why(self) -> None:
        save_file({"x": np.zeros((4, 8), "f4")}, source := self.folder / "in.safetensors")
        done = run("heddle", "run", *PAD, source, "-o", source, STAND_IN_CUDA_VERSION="12000")
        self.assertIn("ran on cpu, since the NVIDIA driver is too old", done.stderr)

    def test_a_bundle_whose_ptx_is_too_new_is_refused_with_both_versions(self) -> None:
        done = self.run_pad([ROOT / "tests/data/released/pad_1.heddle", "--set=border=2"], 12080)
        self.assertIn("by CUDA 13.0, but the driver supports only CUDA 12.8", done.stderr)

    def test_an_nvrtc_that_cannot_be_used_is_named(self) -> None:
        for path, text in ("/no/such.so", "cannot open HEDDLE_NVRTC"), ("libm.so.6", "lacks nvrtc"):
            self.assertIn(text, self.run_pad(PAD, 13000, HEDDLE_NVRTC=path).stderr)
