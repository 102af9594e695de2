"""Which images a trained extractor has seen, as short hashes kept in its folder."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.files import file_hash, replacing
from glancekey.errors import BadInput

FILE_NAME = "trained-on.bin"


def mark(image: Path) -> int:
    """64 bits of a file's hash: enough to find a copy of it under another name."""
    return int(file_hash(image)[:16], 16)


def write(folder: Path, marks: NDArray[np.uint64]) -> None:
    with replacing(folder / FILE_NAME) as file:
        file.write(np.unique(marks).astype("<u8").tobytes())


def read(source: Path | None) -> NDArray[np.uint64]:
    """Empty for a model that `glancekey train` did not make, as nothing is known of it."""
    if source is None or not (source / FILE_NAME).is_file():
        return np.empty(0, np.uint64)
    try:
        return np.frombuffer((source / FILE_NAME).read_bytes(), "<u8")
    except (OSError, ValueError) as error:
        raise BadInput(f"{source / FILE_NAME} is damaged ({error})") from None
