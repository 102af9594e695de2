"""Enrolment and verification from asyncio."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Executor, wait
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

from glancekey.cancel import Cancel

P = ParamSpec("P")
T = TypeVar("T")
_CANCEL_POLL = 0.05


async def run(method: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Await a method of `Enroller` or `Verifier` that takes images.

        key = await aio.run(verifier.verify, "ada", camera, pin=pin, feedback=label.set_text)

    `feedback` and `show_code` are called on the event loop, and `show_code` may be a coroutine
    function. Cancelling the task cancels the method, unless it
    is already storing a change: then its result is returned, as the change has happened.
    """
    options: dict[str, Any] = kwargs
    options["cancel"] = cancel = options.get("cancel") or Cancel()
    if feedback := options.get("feedback"):
        options["feedback"] = partial(asyncio.get_running_loop().call_soon_threadsafe, feedback)
    if show_code := options.get("show_code"):
        options["show_code"] = partial(_wait_for, asyncio.get_running_loop(), cancel, show_code)
    return await in_thread(partial(method, *args, **kwargs), cancel)


def _wait_for(
    loop: asyncio.AbstractEventLoop, cancel: Cancel, show_code: Callable[[str], object], code: str
) -> None:
    async def show() -> None:
        if inspect.isawaitable(shown := show_code(code)):
            await shown

    showing = asyncio.run_coroutine_threadsafe(show(), loop)
    while not (wait([showing], _CANCEL_POLL).done or cancel.is_set()):
        pass
    showing.cancel()
    cancel.check()
    showing.result()


async def in_thread(work: Callable[[], T], cancel: Cancel, executor: Executor | None = None) -> T:
    """Await blocking work that watches `cancel`.

    A cancelled task ends only once the work has, so that what the work uses can then be closed.
    """
    changes = cancel.changes
    outcome = asyncio.get_running_loop().run_in_executor(executor, work)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        cancel.set()
        while not outcome.done():
            with suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(outcome)
        if cancel.changes > changes:
            return outcome.result()
        raise
