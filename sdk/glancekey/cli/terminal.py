"""What the command line prints, so that it is true whatever becomes of the process's streams."""

import json
import math
import os
import signal
import stat
import sys
from contextlib import suppress
from typing import Any, NamedTuple, TextIO

from glancekey.basics.text import shown
from glancekey.errors import BadCapture, BadInput, LockedOut, Unsynced

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Result(NamedTuple):
    """Printed as `text`, or as `data` under --json."""

    text: str
    data: Any


def open_closed_streams() -> None:
    """Or the next file to be opened would take a stream's number, and get what is meant for it."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def write(stream: TextIO, data: str | bytes) -> None:
    try:
        if isinstance(data, str):
            encoding = stream.encoding or "utf-8"
            stream.write(data.encode(encoding, "backslashreplace").decode(encoding))
        else:
            stream.buffer.write(data)
        stream.flush()
    except OSError:
        with suppress(OSError):  # or Python would try again as it exits, and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def note(message: str) -> None:
    """One line on standard error, if that takes it. It may hold any file's name."""
    with suppress(OSError):
        write(sys.stderr, f"{shown(message)}\n")


def confirm(question: str, *, default: bool) -> bool:
    write(sys.stderr, f"{shown(question)} {'[Y/n]' if default else '[y/N]'} ")
    answer = sys.stdin.readline().strip().lower()
    return answer.startswith("y") if answer else default


def require_reader() -> None:
    """Before work that ends with a recovery code."""
    if (status := _stdout_status()) and os.path.samestat(status, os.stat(os.devnull)):  # noqa: PTH116
        raise BadInput(
            "standard output is closed or discarded, so nobody would see the new "
            "recovery code; send it to a terminal, a file or a pipe"
        )


def _stdout_status() -> os.stat_result | None:
    try:
        return os.fstat(sys.stdout.fileno())
    except OSError:  # a program that calls `main` may have put its own stream there
        return None


class Outcome:
    """One command's report."""

    def __init__(self, command: str, *, as_json: bool) -> None:
        self._command, self._as_json = command, as_json
        self._code_shown = self.stored = False
        self._handlers: dict[int, Any] = {}

    def show_code(self, code: str) -> None:
        """Print a recovery code before it is stored. If this fails, it never is."""
        advice = "Write it down and keep it safe: it gives the key by itself."
        start = f'{{\n  "recovery_code": "{code}",\n'  # of the one JSON object
        write(sys.stdout, start if self._as_json else f"recovery code: {code}\n{advice}\n")
        self._code_shown = True
        if (status := _stdout_status()) and stat.S_ISREG(status.st_mode):
            os.fsync(sys.stdout.fileno())

    def hold_signals(self) -> None:
        """A change is about to be committed, and nothing may now cut its report short."""
        with suppress(ValueError):  # only the main thread gets signals
            for number in _STOPS:
                self._handlers.setdefault(number, signal.signal(number, signal.SIG_IGN))

    def restore_signals(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def succeed(self, result: Result) -> None:
        if self._as_json and result.data is not None:
            self._write_json(result.data)
        elif result.text:
            lines = ("\t".join(map(shown, line.split("\t"))) for line in result.text.split("\n"))
            write(sys.stdout, "".join(f"{line}\n" for line in lines))

    def fail(self, error: Exception) -> None:
        if self.stored:
            note(f"glancekey {self._command}: the change was made, but its report failed: {error}")
            return
        note(f"glancekey {self._command}: {error}")
        if self._code_shown:
            void = "Nothing was changed, so the new code is void. Any earlier one still works."
            note("Keep the old code and the new one." if isinstance(error, Unsynced) else void)
        if self._as_json:
            report: dict[str, object] = {"error": type(error).__name__, "message": str(error)}
            if isinstance(error, BadCapture):
                report["reason"] = error.reason
            if isinstance(error, LockedOut):
                report["retry_after"] = error.retry_after if error.retry_after < math.inf else None
            with suppress(OSError):
                self._write_json(report)

    def _write_json(self, data: Any) -> None:
        whole = json.dumps(data, indent=2) + "\n"
        write(sys.stdout, whole.removeprefix("{\n") if self._code_shown else whole)
