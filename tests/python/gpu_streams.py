"""When the Python binding waits, and what it does to other streams and to captures. Needs a GPU."""

from __future__ import annotations

import gc
import importlib.util
import sys
import threading
import time
import unittest
from collections.abc import Callable
from typing import Any

import heddle
from support import SKIPPED, InFolder, has_gpu, run

if not has_gpu() or importlib.util.find_spec("torch") is None:
    sys.exit(SKIPPED)

import torch

if HAS_CUPY := importlib.util.find_spec("cupy") is not None:
    import cupy

HALF_A_SECOND = 900_000_000  # in cycles
WANT = [[9, 10, 11], [0, 1, 2]]


def keep_busy(stream: int) -> None:
    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        torch.cuda._sleep(HALF_A_SECOND)


def longest_stall(action: Callable[[], object]) -> float:
    """The most seconds for which `action` kept another Python thread from running."""
    beats, done = [time.monotonic()], threading.Event()

    def beat() -> None:
        while not done.wait(0.005):
            beats.append(time.monotonic())

    thread = threading.Thread(target=beat)
    thread.start()
    action()
    done.set()
    thread.join()
    return max(b - a for a, b in zip(beats, [*beats[1:], time.monotonic()], strict=True))


@unittest.skipUnless(HAS_CUPY, "needs CuPy")
class Streams(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.path = self.compile("index_select", "x=f32[n,3] index=i32[k]", dim=0)
        self.select = heddle.load(self.path)
        self.x, self.index = cupy.arange(12, dtype="f4").reshape(4, 3), cupy.array([3, 0], "i4")
        self.out, self.side = cupy.zeros((2, 3), "f4"), cupy.cuda.Stream(non_blocking=True)
        # Loading a kernel may wait, so those that the tests use are loaded now.
        torch.cuda._sleep(1)
        (self.x + 0).fill(-1)
        torch.cuda.synchronize()
        self.addCleanup(torch.cuda.synchronize)

    def test_other_threads_run_while_it_allocates_frees_and_unloads(self) -> None:
        other = heddle.load(self.path)
        held: dict[str, Any] = {
            "an array": other(self.x, self.index),
            "an export": cupy.from_dlpack(other(self.x, self.index)),
            "a module": other,
        }
        del other
        for name in [*held, "a call"]:
            with self.subTest(name):
                keep_busy(self.side.ptr)
                stall = longest_stall(
                    lambda n=name: held.pop(n) if n in held else self.select(self.x, self.index)
                )
                self.side.synchronize()
                self.assertLess(stall, 0.2)

    def test_a_temporary_is_not_reused_while_its_call_is_queued(self) -> None:
        self.select.preload()
        cupy.get_default_memory_pool().free_all_blocks()
        temporary = self.x + 0
        keep_busy(self.side.ptr)
        self.select(temporary, self.index, out=self.out, stream=self.side.ptr)
        del temporary
        others = [cupy.empty((4, 3), "f4") for _ in range(8)]
        for other in others:
            other.fill(-1)
        cupy.cuda.Stream.null.synchronize()
        self.assertFalse(self.side.done, "the call has run already, so this shows nothing")
        self.side.synchronize()
        self.assertEqual(self.out.tolist(), WANT)

    def test_after_a_preload_not_even_a_first_call_waits(self) -> None:
        self.select.preload()
        x, index, out = map(torch.from_dlpack, (self.x, self.index, self.out))
        array = heddle.load(self.path)(self.x, self.index)
        keep_busy(self.side.ptr)
        self.select(x, index, out=out)
        self.assertFalse(self.side.done, "with PyTorch's tensors")
        for given in self.out, array:
            self.select(self.x, self.index, out=given, stream=self.side.ptr)
            self.assertFalse(self.side.done, f"into a {type(given)}")

    def test_a_capture_survives_a_first_call_and_the_end_of_a_module_and_an_array(self) -> None:
        x, index = torch.from_dlpack(self.x), torch.from_dlpack(self.index)
        for name in "an array", "a module":
            with self.subTest(name):
                first, other = heddle.load(self.path), heddle.load(self.path)
                held = {"an array": other(self.x, self.index), "a module": other}
                del other
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                    result = first(x, index)
                    del held[name]
                    gc.collect()
                graph.replay()
                self.assertEqual(result.tolist(), WANT)

    def test_a_capture_holds_a_call_on_cupys_tensors_and_refuses_one_that_would_wait(self) -> None:
        with self.side:
            self.side.begin_capture()
            self.select(self.x, self.index, out=self.out, stream=self.side.ptr)
            with self.assertRaisesRegex(heddle.Error, "a graph cannot capture it"):
                self.select(self.x, self.index, stream=self.side.ptr)
            graph = self.side.end_capture()
        self.assertEqual(self.out.tolist(), [[0] * 3] * 2)
        graph.launch(self.side)
        self.side.synchronize()
        self.assertEqual(self.out.tolist(), WANT)

    def test_takes_managed_memory(self) -> None:
        x = cupy.ndarray((4, 3), "f4", cupy.cuda.malloc_managed(48))
        x[...] = self.x
        self.assertEqual(x.__dlpack_device__()[0], 13)
        self.assertEqual(cupy.from_dlpack(self.select(x, self.index)).tolist(), WANT)

    @unittest.skipUnless(importlib.util.find_spec("jax"), "needs JAX")
    def test_queries_take_jax_arrays_that_are_still_being_computed_and_tracers(self) -> None:
        script = f"""import heddle, jax, jax.numpy as jnp
select = heddle.load(r"{self.path}")
x, index = jnp.ones((8192, 8192)) @ jnp.ones((8192, 3)), jnp.array([2])
print(select.output_shapes(x, index))
jax.eval_shape(lambda *given: print(select.output_shapes(*given)), x, index)"""
        # In a process of its own, since a wrong stream would crash it.
        done = run(sys.executable, "-c", script, XLA_PYTHON_CLIENT_PREALLOCATE="false")
        self.assertEqual(done.stdout, "{'out': (1, 3)}\n" * 2)


if __name__ == "__main__":
    unittest.main()
