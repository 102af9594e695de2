"""Root's part of `glancekey login setup`: the models, a camera and the daemon."""

import os
import time
from pathlib import Path

from glancekey.bundle import Bundle
from glancekey.camera import Camera, devices
from glancekey.cli import terminal
from glancekey.daemon import installation
from glancekey.errors import BadCapture, CameraError
from glancekey.runtime import download, folders
from glancekey.runtime.models import FACE, PUBLISHED
from glancekey.store import Store

_LOOK_SECONDS = 5.0
_LOOK_FRAMES = 6  # at least, however slow the machine is
_FRAME_SECONDS = 15.0  # GStreamer's first start lists its plugins


def prepare(camera: str | None, models: Path | None) -> None:
    bundle = installation.option("bundle") or "face"
    if bundle != "iris":
        _pull_models(models)
    if camera:
        installation.set_camera(_choose([Camera(camera).name], bundle))
    # An enrolment belongs to its camera, so one that is in use is never changed unasked.
    elif not installation.camera() and not _has_enrolments():
        installation.set_camera(_choose(devices.sources(), bundle))
    terminal.note(f"camera: {installation.camera() or installation.DEFAULT_CAMERA}")
    installation.start()


def _pull_models(source: Path | None) -> None:
    folder = folders.system_models()
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    os.environ["GLANCEKEY_MODELS"] = str(folder)
    for name in FACE:
        download.pull(PUBLISHED[name], source)
    terminal.note(f"models: {folder}")


def _has_enrolments() -> bool:
    folder = Path(installation.option("store") or installation.STORE)
    return folder.is_dir() and bool(Store(folder).users())


def _choose(sources: list[str], bundle_name: str) -> str:
    """The first that shows someone. Many infrared cameras stay dark, as their emitter is off."""
    if not sources:
        raise CameraError("no camera", "found no camera; plug one in, or name one with --camera")
    bundle = Bundle.load(bundle_name, device="auto")
    terminal.note("Look at the camera.")
    for source in sources:
        try:
            _see_someone(source, bundle)
            return source
        except BadCapture as fault:
            terminal.note(f"passing over {source}: {fault}")
    raise CameraError("no camera", "no camera showed you; sit before one in good light, and retry")


def _see_someone(source: str, bundle: Bundle) -> None:
    fault, end = BadCapture("no frames"), time.monotonic() + _LOOK_SECONDS
    with Camera(source, timeout=_FRAME_SECONDS) as camera:
        for count, frame in enumerate(camera, 1):
            try:
                bundle.embed(frame)
                return
            except BadCapture as error:
                fault = error
            if count >= _LOOK_FRAMES and time.monotonic() > end:
                break
    raise fault
