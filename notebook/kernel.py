"""A Jupyter kernel that runs cells on xeus-cling, and undoes any cell that fails.

cling cannot do that itself: an error inside a lambda breaks every later cell, and a variable whose
initializer threw stays declared. So after a failure this starts a new cling, and gives it the cells
that had succeeded. A fork would be quicker, but neither CUDA nor a pool of threads survives one.

python kernel.py CONNECTION_FILE COMMAND...      COMMAND starts xeus-cling
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.connect import write_connection_file

Message = dict[str, Any]
OUTPUTS = "stream", "display_data", "update_display_data", "execute_result", "clear_output"
UNDONE = "This cell was undone. Correct it and run it again."


class CellError(Exception):
    def __init__(self, name: str, cause: str) -> None:
        self.name, self.cause = name, cause


class Cling:
    """One process of xeus-cling."""

    def __init__(self, command: list[str]) -> None:
        # Sockets with no path, since xeus has room for only 31 characters of an address.
        connection, _ = write_connection_file(
            transport="ipc", ip=f"@{secrets.token_hex(8)}", key=secrets.token_hex().encode()
        )
        self._process = subprocess.Popen(
            [command[0], "-f", connection, *command[1:]],
            # By name, since LD_PRELOAD cannot hold a path with a space.
            env=os.environ | {"LD_PRELOAD": "libheddle_cling_fix.so"},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.client = AsyncKernelClient(connection_file=connection)
        self.client.load_connection_file()
        self.client.start_channels(hb=False, control=False)
        self._is_listened_to = False

    async def answer(self, request: Awaitable[Message]) -> Message:
        """A crash sends no message, so this watches the process while it waits."""
        reply = asyncio.ensure_future(request)
        try:
            while not (await asyncio.wait([reply], timeout=0.1))[0]:
                if (status := self._process.poll()) is not None:
                    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                    raise CellError("Crash", f"cling ended: {cause}")
            return reply.result()
        finally:
            reply.cancel()

    async def execute(self, code: str, on_output: Callable[[Message], object]) -> Message:
        if not self._is_listened_to:  # output that is sent before then is lost
            await self.answer(self.client.wait_for_ready())
            self._is_listened_to = True
        request = self.client.execute_interactive(code, output_hook=on_output, allow_stdin=False)
        reply: Message = (await self.answer(request))["content"]
        if reply["status"] != "ok":
            raise CellError(reply.get("ename", "Error"), reply.get("evalue", ""))
        return reply

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.client.stop_channels()
        Path(self.client.connection_file).unlink(missing_ok=True)


class UndoingKernel(Kernel):  # type: ignore[misc]
    implementation = "heddle"
    implementation_version = "1"
    banner = "Heddle on cling"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.language_info = {
            "name": "c++",
            "version": "17",
            "file_extension": ".cpp",
            "mimetype": "text/x-c++src",
            "codemirror_mode": "text/x-c++src",
        }
        self._succeeded: list[tuple[int, str]] = []  # each cell's number and code
        self._cling = Cling(sys.argv[2:])
        self._replay: asyncio.Task[None] | None = None

    async def do_execute(self, code: str, silent: bool, *_: Any, **__: Any) -> Message:
        reply = {"execution_count": self.execution_count}
        cell = asyncio.create_task(self._execute(code, silent))
        loop = asyncio.get_running_loop()
        # ipykernel puts its own handler back after each request.
        signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(cell.cancel))
        try:
            return await cell | reply
        except asyncio.CancelledError:
            error = CellError("Interrupted", "the cell was stopped")
        except CellError as raised:
            error = raised
        self._start_again()
        headline = f"{error.name}: {error.cause}" if error.cause else error.name
        content = {"ename": error.name, "evalue": error.cause, "traceback": [headline, UNDONE]}
        self.send_response(self.iopub_socket, "error", content)
        return {"status": "error"} | content | reply

    async def _execute(self, code: str, silent: bool) -> Message:
        def forward(message: Message) -> None:
            kind, content = message["msg_type"], message["content"]
            if kind == "execute_result":
                content["execution_count"] = self.execution_count
            if kind in OUTPUTS and not silent:
                self.send_response(self.iopub_socket, kind, content)

        if self._replay:
            await self._replay
        reply = await self._cling.execute(code, forward)
        self._succeeded.append((self.execution_count, code))
        return reply

    def _start_again(self) -> None:
        """The cells run again at once, while the user reads the error."""
        if self._replay:
            self._replay.cancel()
        self._cling.stop()
        self._cling = Cling(sys.argv[2:])
        self._replay = asyncio.create_task(self._run_again())

    async def _run_again(self) -> None:
        for at, (number, code) in enumerate(self._succeeded):
            try:
                await self._cling.execute(code, lambda _: None)
            except CellError as error:
                del self._succeeded[at:]
                raise CellError(
                    "Cells lost",
                    f"cell [{number}] failed when it was run again to undo an error "
                    f"({error.cause or error.name}). Run it and the cells after it again.",
                ) from None

    async def do_complete(self, code: str, cursor_pos: int) -> Message:
        return await self._ask(
            lambda client: client.complete(code, cursor_pos, reply=True),
            await super().do_complete(code, cursor_pos),
        )

    async def do_inspect(self, code: str, cursor_pos: int, *_: Any, **__: Any) -> Message:
        return await self._ask(
            lambda client: client.inspect(code, cursor_pos, reply=True),
            await super().do_inspect(code, cursor_pos),
        )

    async def do_is_complete(self, code: str) -> Message:
        return await self._ask(
            lambda client: client.is_complete(code, reply=True), {"status": "unknown"}
        )

    async def _ask(self, request: Callable[[Any], Awaitable[Message]], idle: Message) -> Message:
        """`idle` is the answer while cling cannot give one."""
        if self._replay and not self._replay.done():
            return idle
        try:
            return (await self._cling.answer(request(self._cling.client)))["content"]
        except CellError:
            self._start_again()
            return idle

    async def do_shutdown(self, restart: bool) -> Message:
        self._cling.stop()
        return {"status": "ok", "restart": restart}


if __name__ == "__main__":
    IPKernelApp.launch_instance(["-f", sys.argv[1]], kernel_class=UndoingKernel)
