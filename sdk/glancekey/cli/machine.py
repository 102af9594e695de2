"""`glancekey devices` and `glancekey doctor`."""

import argparse
import os
import platform
from importlib import metadata
from pathlib import Path

from glancekey import __version__
from glancekey.cli.common import Result, Runner
from glancekey.cli.models import listing
from glancekey.pipeline import kernels
from glancekey.runtime import backends
from glancekey.runtime import devices as profiles
from glancekey.runtime.models import FACE


def devices(parser: argparse.ArgumentParser) -> Runner:
    """List the device profiles, and say which of them this machine can run.

    --device auto takes the first one present for which the bundle has an export, or onnx-cpu.
    """
    parser.add_argument("profiles", nargs="*", metavar="FILE.toml", help="your own, to list too")
    return lambda args: _devices(args.profiles)


def doctor(parser: argparse.ArgumentParser) -> Runner:
    """Say what this machine has: SIMD kernels, runtimes, accelerators, models and cameras."""

    def run(_: argparse.Namespace) -> Result:
        sections = [_processor(), _runtimes(), _devices([]), listing(FACE), _cameras()]
        data = {key: value for section in sections for key, value in section.data.items()}
        lines = [section.text for section in sections]
        if any(model["fault"] for model in data["models"]):
            lines.append("faces need both models: run `glancekey models pull`")
        return Result("\n".join(lines), data)

    return run


def _processor() -> Result:
    data = {
        "version": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "cores": kernels.cores(),
        "kernel": kernels.chosen(),
        "kernels": kernels.available(),
    }
    text = (
        "glancekey {version} on Python {python}, {machine}, {cores} cores\n"
        "SIMD kernel: {kernel} (this CPU runs {})"
    )
    return Result(text.format(", ".join(kernels.available()), **data), data)


def _runtimes() -> Result:
    distributions = metadata.packages_distributions()
    lines, found = ["runtimes"], {}
    for name, runtime in profiles.RUNTIMES.items():
        owners = distributions.get(backends.package(name) or "", [])
        found[name] = ", ".join(f"{owner} {metadata.version(owner)}" for owner in owners) or None
        state = found[name] or f"not installed (pip install {runtime.requirement})"
        lines.append(f"  {name:<12} {state}")
    return Result("\n".join(lines), {"runtimes": found})


def _devices(own: list[str]) -> Result:
    lines, entries = ["devices, best first"], []
    for device in profiles.ranked([*profiles.names(), *own]):
        absence = backends.absence(device)
        route = f"{device.runtime} {device.accelerator} {device.precision}"
        state = f"absent: {absence}" if absence else "present"
        lines.append(f"  {device.name:<15} {route:<25} {state}")
        shown = ("name", "description", "runtime", "accelerator", "precision", "needs_export")
        entries.append(
            {key: getattr(device, key) for key in shown} | {"present": not absence, "why": absence}
        )
    return Result("\n".join(lines), {"devices": entries})


def _cameras() -> Result:
    """They are listed and not opened, which would turn them on."""
    lines, entries = ["cameras"], []
    for entry in sorted(Path("/sys/class/video4linux").glob("video*")):
        path, name = f"/dev/{entry.name}", (entry / "name").read_text(errors="replace").strip()
        allowed = os.access(path, os.R_OK | os.W_OK)
        lines.append(f"  {path} {name}{'' if allowed else ' (no access; see the `video` group)'}")
        entries.append({"path": path, "name": name, "allowed": allowed})
    return Result("\n".join(lines) if entries else "cameras: none", {"cameras": entries})
