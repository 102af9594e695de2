"""The person who opened a key, kept in memory so that the enrolment cannot pass to another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from glancekey.basics.arrays import Floats
from glancekey.errors import BadCapture
from glancekey.pipeline.enrolment import pairwise_cosines, weakest_split
from glancekey.pipeline.modality import Crop
from glancekey.pipeline.reading import Reader

_SAME_PERSON = 0.55  # above any two of 340 calibration people, and below most changes of look
_PART_MARGIN = 0.05  # a part of either side is noisier than the whole
_DEVIATIONS = 4.5  # of strangers' cosine, for schemes of so few dimensions that this is more


@dataclass(frozen=True, eq=False, repr=False)
class Owner:
    reader: Reader
    reading: Floats
    parts: Sequence[Floats] = ()  # of each frame, unless they are known to show one person

    def require_in(self, crops: Sequence[Crop], new: Reader) -> None:
        """BadCapture unless the crops show this person. `new` is the reader that made them."""
        reader, least = self._reader_for(new), self._least_cosine
        posed = reader.read_each_pose(crops)
        if (posed @ self.reading).max() < least or not self._is_each_group(crops, reader):
            raise BadCapture(
                "different people",
                "the new images do not show the person who opened the key; "
                "only a recovery code lets another face or eye take its place",
            )
        # A bystander's frames can be part of a reading that opens, and would then be like it too.
        if any((posed @ part).max() < least - _PART_MARGIN for part in self.parts):
            raise BadCapture(
                "different people",
                "the new images are not like all of those that opened the key; "
                "verify again with nobody else in view",
            )

    @property
    def _least_cosine(self) -> float:
        return max(_SAME_PERSON, _DEVIATIONS / math.sqrt(self.reader.scheme.dimensions))

    def _is_each_group(self, crops: Sequence[Crop], reader: Reader) -> bool:
        """A look-alike's images among the owner's would leave the mean like both."""
        if len(crops) < 4:
            return True
        odd = weakest_split(pairwise_cosines(reader, crops))[0]
        groups = [crops[i] for i in odd], [crop for i, crop in enumerate(crops) if i not in odd]
        cosines = ((reader.read_each_pose(g) @ self.reading).max() for g in groups if len(g) > 1)
        return all(cosine >= self._least_cosine - 2 * _PART_MARGIN for cosine in cosines)

    def _reader_for(self, new: Reader) -> Reader:
        if new.modality.id != self.reader.modality.id:
            raise BadCapture(
                "different people",
                f"{new.modality.id} images cannot show that this is the person who opened a "
                f"{self.reader.modality.id} key; use the key from a recovery code",
            )
        same_model = new.scheme.extractor == self.reader.scheme.extractor
        return replace(self.reader, embedder=new.embedder) if same_model else self.reader
