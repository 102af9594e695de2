import argparse
from pathlib import Path
from typing import Any

from glancekey import limits
from glancekey.basics.threads import cores
from glancekey.bench import hashing, login, subject
from glancekey.bundle import Bundle
from glancekey.cli import sources
from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput, DeviceUnavailable, ModelError
from glancekey.pipeline import kernels
from glancekey.runtime import devices


def bench(parser: argparse.ArgumentParser) -> Runner:
    """Time the hash kernels, and a login on each backend that can run the bundle here.

    Without images it uses generated ones. OpenSSL and intel-ipsec-mb are timed too where a C
    compiler and their development packages are installed.

    example: glancekey bench --bundle face me/*.jpg
    """
    parser.add_argument(
        "images", nargs="*", type=Path, metavar="IMAGE", help="8 of one person: 5 enrol, 3 verify"
    )
    parser.add_argument("--bundle", help="face, iris or a folder (default: face if it can run)")
    parser.add_argument("--profile", default="default")
    parser.add_argument("--device", action="append", help="may be repeated (default: all present)")
    parser.add_argument("--rounds", type=int, default=10, help="default: 10")
    parser.add_argument("--only", choices=("hashes", "login"), help="run one half")

    def run(args: argparse.Namespace) -> Result:
        if args.rounds < 1:
            raise BadInput("--rounds must be at least 1")
        report: dict[str, Any] = {"cores": cores(), "kernel": kernels.chosen()}
        tables = []
        if args.only != "login":
            scheme = Bundle.load("face", device=devices.BASE).schemes[0]
            report["hashes_per_second"] = hashing.measure(scheme, min(args.rounds, 3))
            tables.append(_hash_table(report))
        if args.only != "hashes":
            report |= _logins(args)
            tables.append(_login_table(report))
        return Result("\n\n".join(tables), report)

    return run


def _logins(args: argparse.Namespace) -> dict[str, Any]:
    source = args.bundle or ("face" if args.images or _has_face_models() else "iris")
    bundles = {}
    for device in args.device or devices.names():
        try:
            bundles[device] = Bundle.load(source, args.profile, device)
        except DeviceUnavailable:
            if args.device:
                raise
    bundles = {
        device: bundle
        for device, bundle in bundles.items()
        if args.device
        or not bundle.device.needs_export
        or device in bundle.manifest.backbones[0].exports
    }
    if not bundles:
        raise DeviceUnavailable(f"nothing here can run {source}; see `glancekey devices`")
    first = next(iter(bundles.values()))
    images = [_read(path) for path in sources.expand(args.images)[:8]]
    if 0 < len(images) < 6:
        raise BadInput("give at least 6 images of one person: 5 enrol, and up to 3 verify")
    images = images or subject.generated(first.modality.id, 8)
    return {
        "bundle": first.manifest.name,
        "images": "given" if args.images else "generated",
        "devices": {
            bundle.device.name: login.measure(bundle, device, images[:5], images[5:], args.rounds)
            for device, bundle in bundles.items()
        },
    }


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(limits.IMAGE_BYTES + 1)


def _has_face_models() -> bool:
    try:
        Bundle.load("face").embed(subject.generated("face", 1)[0])
    except ModelError:
        return False
    return True


def _hash_table(report: dict[str, Any]) -> str:
    cores = f"{report['cores']} cores"
    lines = [f"{'million hashes/s':<18}{'plain scan':>12}{'guided':>12}{'guided, ' + cores:>20}"]
    for name, rates in report["hashes_per_second"].items():
        cells = (
            f"{rate / 1e6:>{w}.1f}" for rate, w in zip(rates.values(), (12, 12, 20), strict=False)
        )
        lines.append(f"{name:<18}{''.join(cells)}")
    missing = [name for name in hashing.PEERS if name not in report["hashes_per_second"]]
    return "\n".join(lines + [f"{name:<18}not installed" for name in missing])


def _login_table(report: dict[str, Any]) -> str:
    columns = report["devices"]
    times = [entry["stages"] | entry["logins"] for entry in columns.values()]
    rows = [["median (p95) ms", *columns]]
    for name in times[0]:
        rows.append([name, *("{median_ms:.1f} ({p95_ms:.1f})".format(**t[name]) for t in times)])
    rows.append(["peak memory, MB", *(f"{e['peak_memory_mb']:.0f}" for e in columns.values())])
    lines = (f"{row[0]:<18}" + "".join(f"{cell:>20}" for cell in row[1:]) for row in rows)
    models = (
        f"{device} ran {'its export' if entry['exported'] else 'the reference model, in fp32'}: "
        f"{entry['model_file']}"
        for device, entry in columns.items()
    )
    title = f"bundle {report['bundle']}, {report['images']} images"
    caveat = "These logins have no PIN. One adds up to the argon2id time."
    return "\n".join([title, *lines, caveat, *models])
