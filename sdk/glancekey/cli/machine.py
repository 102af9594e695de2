"""`glancekey devices` and `glancekey doctor`."""

import argparse
import platform
from importlib import metadata

from glancekey import __version__
from glancekey.basics.threads import cores
from glancekey.camera import devices as cameras
from glancekey.cli import readiness
from glancekey.cli.common import Result, Runner
from glancekey.cli.login import person
from glancekey.cli.models import listing
from glancekey.daemon import installation
from glancekey.pipeline import kernels
from glancekey.runtime import backends
from glancekey.runtime import devices as profiles
from glancekey.runtime.models import FACE, PUBLISHED


def devices(parser: argparse.ArgumentParser) -> Runner:
    """List the device profiles, and say which of them this machine can run.

    --device auto takes the first one present for which the bundle has an export, or onnx-cpu.
    """
    parser.add_argument("profiles", nargs="*", metavar="FILE.toml", help="your own, to list too")
    return lambda args: _devices(args.profiles)


def doctor(parser: argparse.ArgumentParser) -> Runner:
    """Say what this machine has: SIMD kernels, runtimes, accelerators, models and cameras.

    The last line says whether it is ready, or gives the next step.
    """

    def run(_: argparse.Namespace) -> Result:
        sections = [_processor(), _runtimes(), _devices([]), listing(FACE), _cameras(), _verdict()]
        data = {key: value for section in sections for key, value in section.data.items()}
        return Result("\n".join(section.text for section in sections), data)

    return run


def _processor() -> Result:
    data = {
        "version": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "cores": cores(),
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
    lines, entries = ["cameras, best first"], []
    for node in cameras.nodes():
        lines.append(f"  {node.path} {node.name} ({node.kind})")
        entries.append(
            {
                "path": str(node.path),
                "name": node.name,
                "kind": node.kind.name.lower(),
                "allowed": node.kind is not cameras.Kind.FORBIDDEN,
            }
        )
    return Result("\n".join(lines) if entries else "cameras: none", {"cameras": entries})


def _verdict() -> Result:
    """For face login where that is installed, and else for the SDK."""
    if installation.is_installed():
        user = person()
        obstacle, success = readiness.obstacle(user), f"{user} can log in by face"
    else:
        lacking = any(PUBLISHED[name].fault() for name in FACE)
        obstacle = "faces need both models; run `glancekey models pull`" if lacking else None
        success = "try `glancekey demo`"
    text = f"not ready: {obstacle}" if obstacle else f"ready: {success}"
    return Result(text, {"ready": not obstacle, "next_step": obstacle})
