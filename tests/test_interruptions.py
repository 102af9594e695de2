"""Whatever stops a change, the user holds a code that works and is told truly what happened."""

import asyncio
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from functools import partial
from unittest.mock import Mock

import cv2
import pytest

import stand_in
from glancekey import BadInput, Enroller, NoMatch, Store, Verifier, aio, eyes
from stand_in import PIN, Site

CODE = r"(?:[0-9A-Z]{4}-){6}[0-9A-Z]{4}"
# Runs the command line, and signals it just before or just after the change is committed.
SIGNALLED = """
import os, sqlite3, sys
when, number = sys.argv.pop(1), int(sys.argv.pop(1))
class Connection(sqlite3.Connection):
    def execute(self, query, *values):
        if when == "before" and query == "BEGIN IMMEDIATE":
            os.kill(os.getpid(), number)
        cursor = super().execute(query, *values)
        if when == "after" and query == "COMMIT" and self.total_changes:
            os.kill(os.getpid(), number)
        return cursor
connect = sqlite3.connect
sqlite3.connect = lambda *given, **options: connect(*given, factory=Connection, **options)
from glancekey.cli import main
sys.exit(main())
"""


def works(verifier, code):
    try:
        return bool(verifier.recover("ada", code))
    except NoMatch:
        return False


def around_commit(monkeypatch, before=lambda: None, after=lambda: None):
    class Connection(sqlite3.Connection):
        def execute(self, query, *values):
            change = query == "COMMIT" and self.total_changes
            change and before()
            cursor = super().execute(query, *values)
            change and after()
            return cursor

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def ada(tmp_path):
    """A site, a `rotate` that lacks only its options, and the code that Ada has written down."""
    site, codes = Site(tmp_path / "store", stand_in.Bundle()), []
    with stand_in.cheap_pins():
        images = stand_in.images("ada")
        key = site.enroller.enroll("ada", images, pin=PIN, show_code=codes.append)
        yield site, partial(site.enroller.rotate, "ada", images, key=key, pin=PIN), codes[0]


def test_a_code_is_shown_before_it_is_stored(ada):
    site, rotate, old = ada
    seen = []
    key = rotate(show_code=lambda code: seen.extend([code, works(site.verifier, old)]))
    assert seen[1] and not works(site.verifier, old)
    assert site.verifier.recover("ada", seen[0]) == key


def test_a_code_that_cannot_be_shown_changes_nothing(ada):
    site, rotate, old = ada
    for change in rotate, partial(site.enroller.new_recovery_code, "ada", site.verify("ada")):
        with pytest.raises(ZeroDivisionError):
            change(show_code=lambda _: 1 / 0)
        assert works(site.verifier, old)


def test_ctrl_c_before_the_commit_undoes_it_and_after_comes_too_late(ada, monkeypatch):
    site, rotate, old = ada
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        around_commit(patch, before=interrupt)
        rotate()
    assert works(site.verifier, old)
    around_commit(monkeypatch, after=interrupt)
    assert rotate() == site.verify("ada")


@pytest.mark.parametrize("late", [False, True])
def test_a_cancelled_task_tells_whether_it_rotated(ada, monkeypatch, late):
    site, rotate, old = ada
    reached, cancelled = threading.Event(), threading.Event()

    def pause(*_):
        reached.set()
        cancelled.wait(30)

    async def dialog(_):
        reached.set()
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(aio.run(rotate, show_code=None if late else dialog))
        await asyncio.to_thread(reached.wait, 30)
        task.cancel()
        await asyncio.sleep(0.01)
        cancelled.set()
        await asyncio.wait([task])
        return task

    around_commit(monkeypatch, before=pause)
    task = asyncio.run(main())
    assert task.cancelled() == works(site.verifier, old) == (not late)
    assert task.cancelled() or task.result() == site.verify("ada")


def test_a_coroutine_has_shown_the_code_before_it_is_stored(ada):
    site, rotate, old = ada
    seen = []

    async def dialog(code):
        await asyncio.sleep(0.1)
        seen.extend([code, works(site.verifier, old)])

    with pytest.raises(BadInput, match="async"):
        rotate(show_code=lambda _: asyncio.Future(loop=Mock()))
    assert asyncio.run(aio.run(rotate, show_code=dialog)) == site.verifier.recover("ada", seen[0])
    assert seen[1]


@pytest.fixture(scope="module")
def enrolled(iris, tmp_path_factory):
    folder, codes = tmp_path_factory.mktemp("enrolled"), []
    (folder / "eyes").mkdir()
    for capture in range(3):
        cv2.imwrite(folder / f"eyes/{capture}.png", eyes.generate(1, capture))
    enroller = Enroller(iris, Store(folder / "store"))
    enroller.enroll("ada", sorted(folder.glob("eyes/*")), pin=None, show_code=codes.append)
    return folder, codes[0]


@pytest.fixture
def shell(iris, enrolled, tmp_path):
    """Runs `LINE` on a copy of the store. Also gives whether a code works, and the old code."""
    folder = shutil.copytree(enrolled[0], tmp_path / "copy")

    def run(line, *program):
        program = program or ("-m", "glancekey")
        command = ["sh", "-c", f'exec "$@" {line}', "sh", sys.executable, *program]
        env = os.environ | {"GLANCEKEY_STORE": "store"}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    return run, partial(works, Verifier(iris, Store(folder / "store"))), enrolled[1]


@pytest.mark.parametrize("command", ["rotate", "recovery-code"])
@pytest.mark.parametrize("output", [">/dev/full", ">&-", ">/dev/null", "--json >/dev/full"])
def test_output_that_nobody_gets_leaves_the_old_code(shell, command, output):
    run, code_works, old = shell
    done = run(f"{command} ada eyes {output}")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert code_works(old)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_signal_at_the_commit(shell, when, number):
    run, code_works, old = shell
    done = run("rotate ada eyes", "-c", SIGNALLED, when, str(int(number)))
    (new,) = re.findall(CODE, done.stdout)
    assert (code_works(old), code_works(new)) == (when == "before", when == "after")
    finished = when == "after" and number != signal.SIGKILL
    assert (done.returncode == 0) == ("rotated ada" in done.stdout) == finished
    assert ("new code is void" in done.stderr) == ((when, number) == ("before", signal.SIGINT))


def test_json_stays_one_object_when_the_code_comes_first(shell):
    run, code_works, _ = shell
    stopped = run("rotate ada eyes --json", "-c", SIGNALLED, "before", str(int(signal.SIGINT)))
    assert json.loads(stopped.stdout)["error"] == "Cancelled"
    assert code_works(json.loads(run("rotate ada eyes --json").stdout)["recovery_code"])


def test_closed_or_full_streams_do_not_change_the_outcome(shell):
    run, code_works, old = shell
    assert run("verify ada eyes <&- >&- 2>&-").returncode == 0
    assert run("verify bob eyes <&- >&- 2>/dev/full").returncode == 2
    assert run("verify ada eyes --derive disk >/dev/full").returncode == 2
    done = run("rotate ada eyes --no-recovery-code >/dev/full")
    assert done.returncode == 0 and "the change was made" in done.stderr
    assert not code_works(old)
