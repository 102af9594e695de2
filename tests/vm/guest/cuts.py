"""The guest's half of the power cuts: tests/crashes.py's world, on a disk of its own."""

import os
import subprocess
import traceback
from pathlib import Path

import crashes

DISK = Path("/srv")


def obey(verb, operation="", status="0"):
    match verb:
        case "mount":
            subprocess.run(["mount", "/dev/vdc", DISK], check=True)
        case "unmount":
            subprocess.run(["umount", DISK], check=True)
        case "reset":
            world.reset()
            os.sync()
        case "perform":
            world.perform(operation)
        case "judge":
            return world.judge(operation, int(status))
    return "done"


obey("mount")
world = crashes.World(Path("/run/world"), DISK / "work")
while True:
    words = Path("/run/orders").read_text().split()
    try:
        answer = obey(*words)
    except Exception:
        answer = traceback.format_exc()
    Path("/run/answers").write_text(answer)
