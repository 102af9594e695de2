"""qemu is killed while the installed package writes to a store on ext4.

Each round resumes one saved machine, so that it need not boot. The store's disk is no part of what
is saved: it is mounted afresh, as the last cut left it.
"""

import itertools
import random
import shlex
import subprocess
import time
from collections import Counter

import pytest

from vm.machine import Machine, overlay, until

pytestmark = pytest.mark.slow

CUTS = 30
OPERATIONS = "enrol", "rotate", "seal", "change_pin", "revoke", "create"
SUCCEEDED, KILLED = 0, -9


def order(*words):
    return f"echo {' '.join(map(str, words))} >/run/orders; cat /run/answers"


def requests(machine):
    """How many writes and flushes the store's disk has completed."""
    (disk,) = (d["stats"] for d in machine.qmp("query-blockstats") if d["device"] == "store")
    return disk["wr_operations"] + disk["flush_operations"]


def prepare(machine, operation):
    assert machine.run(order("reset")) == "done"
    # Slow enough for a cut to fall between any two requests.
    limits = dict.fromkeys(("bps", "bps_rd", "bps_wr", "iops", "iops_rd"), 0)
    machine.qmp("block_set_io_throttle", device="store", iops_wr=50, **limits)
    before = requests(machine)
    machine.start(order("perform", operation))
    return before


@pytest.fixture(autouse=True)
def alone(bare, installed):
    """One machine runs at a time."""
    bare.qmp("stop")
    yield
    bare.qmp("cont")


def test_power_cuts_lose_nothing(installed, files, tmp_path):
    store, saved, memory = (tmp_path / name for name in ("store.img", "saved.qcow2", "memory"))
    subprocess.run(["mke2fs", "-qt", "ext4", "-E", "lazy_itable_init=0", store, "32M"], check=True)
    options = "-m", "768M", "-drive", f"file={store},if=virtio,format=raw,id=store"
    lengths = {}
    with Machine(overlay(installed, saved), files, *options) as machine:
        machine.run("mkfifo /run/orders /run/answers")
        machine.run("systemd-run /usr/lib/glancekey/bin/python /mnt/cuts.py")
        for operation in OPERATIONS:
            before = prepare(machine, operation)
            assert machine.outcome() == (0, "done")
            lengths[operation] = requests(machine) - before
        assert machine.run(order("unmount")) == "done"
        machine.qmp("migrate-set-parameters", **{"max-bandwidth": 1 << 34})
        machine.qmp("migrate", uri=f"exec:cat >{shlex.quote(str(memory))}")
        until(lambda: machine.qmp("query-migrate")["status"] == "completed", "the saving")

    def resume():
        machine.disk = overlay(saved, tmp_path / "round.qcow2")
        machine.power_on("-incoming", f"exec:cat {shlex.quote(str(memory))}")
        until(lambda: machine.qmp("query-status")["running"], "the machine to resume")
        assert machine.run(order("mount")) == "done"

    draw, seen = random.Random(0), Counter()
    try:
        resume()
        for number, operation in zip(range(CUTS), itertools.cycle(OPERATIONS)):
            before = prepare(machine, operation)
            # The last round of each is cut just after it has reported success.
            late = number >= CUTS - len(OPERATIONS)
            moment = before + draw.randint(1, lengths[operation])
            while not machine.has_outcome() and (late or requests(machine) < moment):
                time.sleep(0.002)
            ended = machine.has_outcome()
            assert not ended or machine.outcome() == (0, "done")
            machine.cut_power()
            resume()
            state = machine.run(order("judge", operation, SUCCEEDED if ended else KILLED))
            assert state in ("old", "new"), state
            seen["after success" if ended else "while writing", state] += 1
    finally:
        machine.cut_power()
    print(dict(seen))
    assert seen["while writing", "old"] and seen["after success", "new"]
