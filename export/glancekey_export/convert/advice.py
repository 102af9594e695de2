"""What `import` says of a model that does not take the input, whichever library found it out."""

from glancekey.errors import ModelError


def first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0]


def wrong_input(source: str, shape: tuple[int, ...], cause: object) -> ModelError:
    return ModelError(
        f"{source} does not work on images of {' x '.join(map(str, shape))} (channels first); "
        f"set --size and --colour to what it was trained on ({first_line(cause)})"
    )
