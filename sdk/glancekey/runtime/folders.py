"""Where downloaded and derived files are kept."""

import os
import sys
from pathlib import Path

from glancekey.errors import ModelError


def _base(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def models() -> Path:
    """The published model files. It may be read-only."""
    chosen = os.environ.get("GLANCEKEY_MODELS")
    return Path(chosen) if chosen else _base("XDG_DATA_HOME", ".local/share") / "glancekey/models"


def system_models() -> Path:
    """The copies that the login daemon uses, which serve every user who has none."""
    beside_the_program = Path(sys.prefix, "models")
    return beside_the_program if beside_the_program.is_dir() else Path("/var/lib/glancekey-models")


def model(file: str) -> Path:
    own, shared = models() / file, system_models() / file
    # Unlike Path's, this `exists` takes a forbidden folder, such as a service's home, for a no.
    if os.environ.get("GLANCEKEY_MODELS") or os.path.exists(own):  # noqa: PTH110
        return own
    return shared if os.path.exists(shared) else own  # noqa: PTH110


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
