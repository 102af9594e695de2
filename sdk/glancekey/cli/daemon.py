"""`glancekey daemon`."""

import argparse
import asyncio
import ctypes
import logging
import math
import os
import resource
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from glancekey.bundle import Bundle
from glancekey.cli import common, guard_options
from glancekey.cli.common import Result, Runner
from glancekey.daemon import installation, protocol
from glancekey.daemon.passwords import Passwords
from glancekey.daemon.server import Server, listening
from glancekey.daemon.service import NOT_SEALED, Service, Settings
from glancekey.errors import BadCapture, BadInput, GuardUnavailable

if TYPE_CHECKING:
    from glancekey.guard import Guard

_M_ARENA_MAX = -8

log = logging.getLogger(__name__)


def daemon(parser: argparse.ArgumentParser) -> Runner:
    """Serve logins to pam_glancekey.so and to `glancekey login`. It runs as root."""
    common.add_bundle(parser)
    common.add_device_secret(parser)
    guard_options.add(parser, "the TPM, if there is one")
    for name, default, summary in (
        ("--store", installation.STORE, "the store's folder"),
        ("--socket", protocol.SOCKET, "where to listen, unless systemd passes a socket"),
        ("--password-stack", "/etc/pam.d/glancekey", "the PAM file that checks passwords"),
    ):
        parser.add_argument(
            name, type=Path, default=default, metavar="PATH", help=f"{summary} (default: {default})"
        )
    parser.add_argument(
        "--camera",
        default=os.environ.get(installation.CAMERA) or installation.DEFAULT_CAMERA,
        metavar="SOURCE",
        help=f"a V4L2 device, libcamera: or a video file (default: ${installation.CAMERA}, "
        f"or {installation.DEFAULT_CAMERA})",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=3.0,
        metavar="SECONDS",
        help="how long a login looks for the user (default: %(default)g)",
    )
    parser.add_argument(
        "--allow-no-pin",
        action="store_true",
        help="let users enrol and log in by face alone",
    )
    parser.add_argument(
        "--head-turn",
        action=argparse.BooleanOptionalAction,
        help="ask for a turn of the head at each login (default: only where there is no PIN)",
    )
    parser.add_argument(
        "--seal-password",
        action="store_true",
        help="seal login passwords even with no guard and no device secret, to unlock the keyring",
    )
    return _serve


def _serve(args: argparse.Namespace) -> Result:
    if not 0 < args.timeout < math.inf:
        raise BadInput("--timeout must be a positive number of seconds")
    if os.geteuid():
        raise BadInput("the daemon must run as root; its clients trust nobody else")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold frames and passwords
    # With a heap for each thread, glibc keeps a login's freed buffers in every one of them.
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    passwords, store = Passwords(args.password_stack), common.open_store(args)
    status = store.folder.stat()
    if status.st_uid or status.st_mode & 0o077:
        raise BadInput(f"{store.folder} must belong to root and have mode 700")
    bundle = common.load_bundle(args)
    _warm(bundle)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("glancekey").setLevel(logging.INFO)
    settings = Settings(
        args.camera,
        args.timeout,
        args.allow_no_pin,
        common.read_device_secret(args),
        args.head_turn,
        guard_options.read(args) if args.guard else _machines_tpm(args),
        args.seal_password,
    )
    if settings.guard:
        log.info("guard: %r", settings.guard)
    elif not (settings.device_secret or settings.seal_password):
        log.warning("no guard: at an enrolment %s", NOT_SEALED)
    server = Server(Service(bundle, store, passwords, settings).answer)
    with listening(args.socket) as listener:
        log.info("ready: camera %s, device %s", settings.camera, bundle.device.name)
        asyncio.run(server.serve(listener))
    return Result("", None)


def _machines_tpm(args: argparse.Namespace) -> "Guard | None":
    from glancekey.guard import tpm

    try:
        if tpm.DEVICE.exists() and (guard := guard_options.read(args, "tpm")):
            guard.identify()
            return guard
    except GuardUnavailable as error:
        log.warning("not using the TPM: %s", error)
    return None


def _warm(bundle: Bundle) -> None:
    """Load the models now: the first login is then quick, and a missing file stops the start."""
    for scheme in bundle.schemes:
        bundle.reader(scheme)
    with suppress(BadCapture):
        bundle.embed(np.random.default_rng(0).integers(0, 256, (480, 640), dtype=np.uint8))
