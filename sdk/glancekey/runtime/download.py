"""Fetching a published model. Nothing else in the SDK uses the network."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO
from urllib.request import urlopen

from cryptography.hazmat.primitives import hashes
from tqdm import tqdm

from glancekey.basics.files import replacing
from glancekey.errors import ModelError
from glancekey.runtime.models import Published

HUB = "https://huggingface.co"
_PATIENCE = 30  # seconds of silence from the hub


def pull(model: Published, source: Path | None = None) -> bool:
    """Put a model in place, from the hub or a folder. False if it was there already."""
    if model.fault() is None:
        return False
    try:
        model.path.parent.mkdir(parents=True, exist_ok=True)
        with _alone_in(model.path.parent):
            for leftover in model.path.parent.glob(f".{model.file}.*"):  # of a killed pull
                leftover.unlink()
            with replacing(model.path) as file:
                for chunk in _checked(model, source):
                    file.write(chunk)
    except OSError as error:
        raise ModelError(
            f"cannot write {model.path} ({error.strerror}); "
            "set GLANCEKEY_MODELS to a writable folder with room for it"
        ) from None
    return True


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _checked(model: Published, source: Path | None) -> Iterator[bytes]:
    """The file's contents, and then an error if they are not the pinned ones."""
    hub = (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/")
    url = f"{hub}/{model.repository}/resolve/main/{model.name_on_hub or model.file}"
    origin = source / model.file if source else url
    digest, left = hashes.Hash(hashes.SHA256()), model.size
    try:
        stream: BinaryIO = (
            origin.open("rb") if isinstance(origin, Path) else urlopen(origin, timeout=_PATIENCE)
        )
        bar = tqdm(desc=model.file, total=model.size, unit="B", unit_scale=True, disable=None)
        with stream, bar:
            while left >= 0 and (chunk := stream.read(1 << 16)):
                left -= len(chunk)
                digest.update(chunk)
                bar.update(len(chunk))
                yield chunk
    except (OSError, HTTPException, ValueError) as error:
        advice = "check the folder" if source else "try again, or set HF_ENDPOINT, or use --from"
        raise ModelError(f"cannot get {origin} ({error}); {advice}") from None
    if left > 0:
        raise ModelError(f"{origin} ended {left} bytes early; nothing was kept, so try again")
    if digest.finalize().hex() != model.sha256:
        raise ModelError(
            f"{origin} does not have the pinned SHA-256 {model.sha256}; it was not kept"
        )
