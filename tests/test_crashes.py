"""Short runs of what bench/faults.py runs at length."""

import shutil
import subprocess

import pytest

import crashes
import guards


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return crashes.World(tmp_path_factory.mktemp("crashes"))


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def test_kills_at_random_moments(world):
    assert crashes.random_kills(world, 70).total() == 70


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("operation", ["rotate", "pull"])
def test_a_fault_at_each_sync(world, operation, fault):
    if not works("strace", "true"):
        pytest.skip("needs strace, and leave to trace")
    outcomes = crashes.at_each_call(world, operation, fault, calls=["fsync", "fdatasync"])
    assert outcomes[operation, "old"] and outcomes[operation, "new"]


def test_full_disks(tmp_path):
    if not works("unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", tmp_path):
        pytest.skip("needs a private mount namespace")
    assert all(crashes.on_a_small_disk(tmp_path, step=32768).values())


def test_the_judge_notices_a_loss(world):
    world.reset()
    site = crashes.Site(world.work / "store", world.bundle)
    site.vault.delete("bob", "secret 32", key=world.keys["bob"])
    with pytest.raises(AssertionError, match="lost something"):
        world.judge("rotate", -9)


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guards")
    with guards.SoftwareTpm(folder / "tpm") as tpm, guards.GuardServer(folder / "server") as server:
        yield tpm, server


@pytest.mark.parametrize("order", [1, -1], ids=["tpm", "server"])
def test_kills_between_guard_and_store(rigs, tmp_path, order):
    world = crashes.GuardedWorld(tmp_path, *rigs[::order])
    assert crashes.random_kills(world, 7).total() == 7
    if works("strace", "true"):  # each transaction ends by unlinking its journal
        outcomes = crashes.at_each_call(world, "rotate", "signal=KILL", ["?unlink,unlinkat"])
        assert outcomes["rotate", "old"] >= 2 and outcomes["rotate", "new"]
    world.reset()
    world.guards[0].create("stray", bytes(32), world.keys["ada"], lambda _: None)
    with pytest.raises(AssertionError, match="lost something"):
        world.judge("rotate", -9)
