"""Which of a folder's files are images."""

from pathlib import Path

_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".pjp", ".mpo"),
    *(".heic", ".heif", ".hif", ".avif", ".webp"),
    *(".png", ".apng", ".gif", ".bmp", ".tif", ".tiff", ".pbm", ".pgm", ".pnm", ".ppm"),
}
_LITTER = {"desktop.ini", "thumbs.db", "ehthumbs.db", "icon\r", "__macosx", "@eadir"}


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def image_files(folder: Path) -> list[Path]:
    """A folder's images by name, without the files that desktops leave among them."""
    return [path for path in _visible(folder) if is_image_name(path)]


def skipped_files(folder: Path) -> dict[Path, str]:
    """What a person sees in a folder and `image_files` leaves out, each with the reason."""
    return {
        path: "a folder" if path.is_dir() else "not named as an image"
        for path in _visible(folder)
        if not is_image_name(path)
    }


def _visible(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name.lower() not in _LITTER
    )
