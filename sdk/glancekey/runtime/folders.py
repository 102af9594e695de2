"""Where downloaded and derived files are kept."""

import os
from pathlib import Path

from glancekey.errors import ModelError


def _base(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def models() -> Path:
    """The published model files. It may be read-only."""
    chosen = os.environ.get("GLANCEKEY_MODELS")
    return Path(chosen) if chosen else _base("XDG_DATA_HOME", ".local/share") / "glancekey/models"


def cache() -> Path:
    """A folder for files that can be made again, which nobody else can write to."""
    # The user id keeps `sudo -E` from leaving a folder that its caller cannot use.
    folder = _base("XDG_CACHE_HOME", ".cache") / f"glancekey-{os.geteuid()}"
    advice = "set XDG_CACHE_HOME to a folder of your own"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        raise ModelError(f"cannot make the cache {folder} ({error.strerror}); {advice}") from None
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise ModelError(f"others can write to the cache {folder}; remove it, or {advice}")
    return folder
