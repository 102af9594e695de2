"""Images that were cropped once, put through the SDK's own engine as often as is wanted."""

import os
from collections.abc import Sequence

import numpy as np

from glancekey.basics.arrays import Pixels
from glancekey.cancel import Cancel
from glancekey.errors import BadCapture, NoMatch
from glancekey.formats.record import Binding, Record
from glancekey.pipeline import engine
from glancekey.pipeline.capture import Capture
from glancekey.pipeline.factors import Factors
from glancekey.pipeline.frames import Frame
from glancekey.pipeline.images import Image
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.owner import Owner
from glancekey.pipeline.reading import Reader

Outcome = Frame | BadCapture


class Replay(Capture):
    """What became of some images, given again as a list or as a stream that ends with them."""

    def __init__(self, outcomes: Sequence[Outcome], stream: bool) -> None:
        places = [np.array([number]) for number in range(len(outcomes))]
        super().__init__(iter(places) if stream else places, float("inf"), None, Cancel(), ())
        self._outcomes = outcomes

    def _decode(self, image: Image) -> Pixels:
        return np.asarray(image)

    def _crop(self, pixels: Pixels, modality: Modality) -> Crop:
        if isinstance(outcome := self._outcomes[pixels.item()], BadCapture):
            raise BadCapture(outcome.reason)
        return outcome.crop


class Enrolled:
    """A record that lives in memory only. It has no PIN: that would not change what opens it."""

    def __init__(self, sitter: Owner) -> None:
        self._secret = engine.new_secret()
        binding = Binding("evaluate", os.urandom(32), sitter.reader.scheme.id, 0, False, None)
        self._factors = Factors(binding, None, None)
        look = engine.lock(binding, sitter, self._factors, self._secret)
        self.record = Record(binding, (look,), mac=bytes(32))

    def hashes_to_open(self, reader: Reader, capture: Capture) -> int | None:
        """None if a verification does not give the secret back."""
        try:
            opened = engine.Opening(self.record, reader, self._factors, capture).run()
            return opened.effort.hashes if opened.secret == self._secret else None
        except (BadCapture, NoMatch):
            return None
