"""Kills and full disks during each operation that writes, for the tests and bench/faults.py.

An operation runs in a forked child, on a copy of one store. Afterwards everything that a user
could observe must be as it was before, or as it is after an undisturbed run.
"""

import itertools
import os
import random
import select
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

from tqdm import tqdm

import stand_in
from glancekey import (
    GuardForgot,
    GuardUnavailable,
    ModelError,
    NoMatch,
    RevocationPending,
    StoreError,
)
from glancekey.basics.files import sha256
from glancekey.runtime import download
from glancekey.runtime.models import Published
from stand_in import PIN, Site

NEW_PIN = "558103"
OPERATIONS = ("create", "enrol", "rotate", "revoke", "seal", "change_pin", "pull")
_MODEL = random.Random(0).randbytes(300_000)
_PUBLISHED = Published("test/model", "model.onnx", len(_MODEL), sha256(_MODEL).hex())
_WRITING_CALLS = "write", "pwrite64", "fsync", "fdatasync", "?unlink,unlinkat", "?rename,?renameat"
_DONE, _REFUSED, _BROKEN = 0, 3, 4

# tqdm's own lock is shared across a fork, so a child killed holding it would hang all later ones.
tqdm.set_lock(threading.RLock())
tqdm.monitor_interval = 0


class World:
    """Ada has three secrets and a recovery code, Bob looks on, and the model file is outdated."""

    operations = OPERATIONS

    def __init__(self, folder, work=None):
        self.bundle = stand_in.Bundle(lockers=2000)  # so that a record spans pages
        self.original, self.work = folder / "original", work or folder / "work"
        self.source = folder / "source"
        self.source.mkdir(parents=True)
        (self.source / _PUBLISHED.file).write_bytes(_MODEL)
        site = Site(self.original / "store", self.bundle)
        self.keys = {user: site.enrol(user) for user in ("ada", "bob")}
        for user, size in (("ada", 32), ("ada", 5_000), ("ada", 40_000), ("bob", 32)):
            site.vault.seal(user, f"secret {size}", os.urandom(size), key=self.keys[user])
        self.code = site.enroller.new_recovery_code("ada", self.keys["ada"])
        (self.original / _PUBLISHED.file).write_bytes(b"outdated")
        self.rehearse()

    def rehearse(self):
        self.reset()
        self.before = self.observe()
        self.after, self.seconds = {}, {}
        for operation in self.operations:
            self.reset()
            started = time.monotonic()
            self.perform(operation)
            self.seconds[operation] = time.monotonic() - started
            self.after[operation] = self.observe()
            assert self.after[operation] != self.before

    def reset(self):
        shutil.rmtree(self.work, ignore_errors=True)
        shutil.copytree(self.original, self.work)

    def perform(self, operation):
        site, key = Site(self.work / "store", self.bundle), self.keys["ada"]
        match operation:
            case "create":
                Site(self.work / "new", self.bundle).enrol("cy")
            case "enrol":
                site.enrol("cy")
            case "rotate":
                site.rotate("ada", key, NEW_PIN)
            case "revoke":
                site.store.revoke("ada", discard_secrets=True)
            case "seal":
                site.vault.seal("ada", "secret 5000", _MODEL[:60_000], key=key, replace=True)
            case "change_pin":
                site.change_pin("ada", key, NEW_PIN)
            case "pull":
                with mock.patch.dict(os.environ, GLANCEKEY_MODELS=str(self.work)):
                    download.pull(_PUBLISHED, self.source)

    def observe(self):
        seen = {"model": (self.work / _PUBLISHED.file).read_bytes()}
        for name in ("store", "new"):
            if (self.work / name).exists():
                seen |= self._observe(Site(self.work / name, self.bundle))
        return seen

    def _observe(self, site):
        seen = {}
        for entry in site.store.users():
            user, keys = entry.user, {}
            for pin in (PIN, NEW_PIN):
                with suppress(NoMatch):
                    keys[pin] = site.verify(user, pin)
            ((pin, key),) = keys.items()
            assert not entry.has_recovery_code or site.verifier.recover(user, self.code) == key
            secrets = [site.vault.unseal(user, name, key=key) for name in entry.secrets]
            entry = replace(entry, enrolled_at=None)  # it differs from run to run
            seen[site.folder.name, user] = entry, pin, key == self.keys.get(user), secrets
        with closing(sqlite3.connect(site.database)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return seen

    def start(self, operation):
        """A child that performs the operation once the returned function is called."""
        wait, go = os.pipe()
        ended, alive = os.pipe()
        if not (child := os.fork()):
            status = _BROKEN
            try:
                os.close(go)
                os.read(wait, 1)
                self.perform(operation)
                status = _DONE
            except (StoreError, ModelError, RevocationPending):
                status = _REFUSED
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        os.close(wait)
        os.close(alive)

        def run(kill_after=None):
            os.close(go)
            if not select.select([ended], [], [], kill_after)[0]:
                os.kill(child, signal.SIGKILL)
            os.close(ended)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        return child, run

    def judge(self, operation, status):
        """Which state is left. An operation that reported success must have happened."""
        assert status in (_DONE, _REFUSED, -signal.SIGKILL), f"{operation} ended with {status}"
        seen = self.observe()
        if seen == self.after[operation]:
            return "new"
        assert seen == self.before and status != _DONE, f"{operation} lost something"
        return "old"

    def was_writing(self):
        return any(self.work.glob("*/*-journal")) or any(self.work.glob(".model*"))


class GuardedWorld(World):
    """Ada has `rig` for a guard and Bob has none. `other` is a guard to move to.

    What is observed includes how many latches each guard holds after one more login, and whether
    a copy from before the operation still opens.
    """

    operations = ("enrol", "rotate", "change_pin", "revoke", "add guard", "move", "remove guard")

    def __init__(self, folder, rig, other):
        self.bundle, self.rigs = stand_in.Bundle(lockers=2000), (rig, other)
        self.guards = rig.guard(), other.guard()
        self.source, self.work = folder, folder / "work"
        self.rehearse()

    def reset(self):
        shutil.rmtree(self.work, ignore_errors=True)
        for rig in self.rigs:
            rig.wipe()
        site = Site(self.work / "store", self.bundle, guard=self.guards[0])
        self.keys = {"ada": site.enrol("ada"), "bob": Site(site.folder, self.bundle).enrol("bob")}
        for user, key in self.keys.items():
            site.vault.seal(user, "disk", _MODEL[:5000], key=key)
        self.code = site.enroller.new_recovery_code("ada", self.keys["ada"])
        self.copy = site.copy(self.work / "copy", site.guard)

    def perform(self, operation):
        site, key = Site(self.work / "store", self.bundle, guard=self.guards[0]), self.keys["ada"]
        {
            "enrol": lambda: site.enrol("cy"),
            "rotate": lambda: site.rotate("ada", key, NEW_PIN),
            "change_pin": lambda: site.change_pin("ada", key, NEW_PIN),
            "revoke": lambda: site.enroller.revoke("ada", discard_secrets=True),
            "add guard": lambda: site.change_guard("bob", self.keys["bob"], site.guard),
            "move": lambda: site.change_guard("ada", key, self.guards[1]),
            "remove guard": lambda: site.change_guard("ada", key, None),
        }[operation]()

    def observe(self):
        sites = [Site(self.work / "store", self.bundle, guard=guard) for guard in self.guards]
        for site in sites:
            with suppress(GuardUnavailable):
                site.verify("bob")
        seen = {"latches": [rig.latches() for rig in self.rigs], "copy": False}
        with suppress(GuardForgot):
            seen["copy"] = self.copy.verify("ada") == self.keys["ada"]
        moved = any(entry.guard == self.guards[1].kind.name.lower() for entry in site.store.users())
        return seen | self._observe(sites[moved])

    def was_writing(self):
        """Whether the kill fell between the guard and the store."""
        with Site(self.work / "store", self.bundle).store.transaction() as transaction:
            return any(transaction.latches.listed(state) for state in ("making", "ended"))


def random_kills(world, count, seed=0):
    """Counts only the kills that land before their operation has ended."""
    draw, outcomes = random.Random(seed), Counter()
    for operation in itertools.islice(itertools.cycle(world.operations), count):
        status = _DONE
        while status == _DONE:
            world.reset()
            _, run = world.start(operation)
            status = run(draw.uniform(0, world.seconds[operation]))
            # Aim for one miss in five, so that kills reach the very end however busy the CPU is.
            world.seconds[operation] *= 0.8 if status == _DONE else 1.057
            assert world.seconds[operation] < 60, f"{operation} hangs"
            writing = world.was_writing()
            state = world.judge(operation, status)
        assert status == -signal.SIGKILL
        outcomes[operation, "while writing" if writing else state] += 1
    return outcomes


def at_each_call(world, operation, fault, calls=_WRITING_CALLS):
    """Has strace inject `fault` into each system call that writes, one run for each."""
    outcomes = Counter()
    for call in calls:
        for nth in itertools.count(1):
            world.reset()
            child, run = world.start(operation)
            log = world.source / "strace"
            options = f"--trace={call}", f"--inject={call}:{fault}:when={nth}", f"--output={log}"
            command = ["strace", *options, f"--attach={child}"]
            with subprocess.Popen(command, stderr=subprocess.PIPE) as strace:
                said = strace.stderr.readline()
                status = run()
            assert b"attached" in said, said
            state = world.judge(operation, status)
            if status == _DONE and "INJECTED" not in log.read_text():
                break
            outcomes[operation, state] += 1
    return outcomes


def full_disks(world, step):
    """`world.work` must be on a small file system. Free space grows by `step` until it suffices."""
    outcomes, filler = Counter(), world.work.with_name("filler")
    for operation in OPERATIONS:
        for free in itertools.count(0, step):
            world.reset()
            space = os.statvfs(world.work)
            filler.write_bytes(bytes(space.f_bavail * space.f_frsize - free))
            status = world.start(operation)[1]()
            pin = NEW_PIN if status == _DONE and operation in ("rotate", "change_pin") else PIN
            if operation != "revoke":  # the disk is still full, and Ada can still log in
                Site(world.work / "store", world.bundle).verify("ada", pin)
            filler.unlink()
            state = world.judge(operation, status)
            if status == _DONE:
                break
            assert state == "old"
            outcomes[operation] += 1
    return outcomes


def on_a_small_disk(folder, step):
    """Runs `full_disks` on a 1 MiB tmpfs that only a new process sees."""
    (folder / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$2/disk" && exec "$0" "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    output = subprocess.check_output([*command, __file__, folder, str(step)], text=True)
    return dict(zip(OPERATIONS, map(int, output.split()), strict=True))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    refusals = full_disks(World(root, root / "disk" / "work"), int(sys.argv[2]))
    print(*(refusals[operation] for operation in OPERATIONS))
