"""Running async work from ordinary code."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pairsmith.errors import RunStopped

Result = TypeVar("Result")


def run_sync(work: Coroutine[Any, Any, Result]) -> Result:
    """Run `work` on a thread of its own, so that a notebook's running loop is no obstacle.

    Ctrl-C and SIGTERM cancel it, wait for its clean-up and raise `RunStopped`.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    async def outcome() -> Result:
        return await task

    def run() -> Result:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(outcome())

    previous = {}

    def cancel(number: int, _: object) -> None:
        signal.signal(number, previous[signal.Signals(number)])  # A second one does not wait.
        with contextlib.suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            previous[number] = signal.signal(number, cancel) or signal.SIG_DFL
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()
    except asyncio.CancelledError:
        raise RunStopped("Interrupted. Replies so far are kept; run again to continue.") from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
