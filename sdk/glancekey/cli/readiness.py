"""What still stands between a user and a face login."""

from glancekey.camera import Camera, devices, libcamera
from glancekey.daemon import client, installation
from glancekey.daemon.protocol import Request, Status, Verb

SETUP = "run `sudo glancekey login setup`"
ENABLE = "run `sudo glancekey login enable`"


def obstacle(user: str) -> str | None:
    """The first one and its remedy, or None. It starts no camera."""
    camera = installation.camera() or installation.DEFAULT_CAMERA
    try:
        reply = client.ask(Request(Verb.STATUS, user), timeout=10)
    except client.DaemonError:
        if installation.camera():
            return f"the daemon does not answer; see `journalctl -u glancekey`, or {SETUP}"
        return f"face login is not set up; {SETUP}"
    cause = reply.text.decode(errors="replace")
    if not _is_present(camera):
        return f"the camera {camera} is missing; plug it in, or {SETUP} with --camera"
    if reply.status is Status.NOT_ENROLLED:
        return f"{user} is not enrolled; run `glancekey login setup`"
    if reply.status not in (Status.OK, Status.NEEDS_PIN):
        return cause
    if not installation.stacks():
        return f"face login is off; {ENABLE}"
    return None


def _is_present(source: str) -> bool:
    if source.startswith(libcamera.PREFIX):
        return bool(devices.nodes())
    return Camera(source).path.exists()
