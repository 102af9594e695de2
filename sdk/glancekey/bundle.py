"""A bundle: extractors, their schemes and their measured figures."""

import os
import threading
from pathlib import Path
from typing import Any, Self

from glancekey.basics.arrays import Floats
from glancekey.errors import BadBundle
from glancekey.formats.gate import Gate
from glancekey.formats.manifest import Backbone, Manifest
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import modality
from glancekey.pipeline.extractor import Extractor
from glancekey.pipeline.images import Image, decode
from glancekey.pipeline.reading import Embedder, Reader
from glancekey.profiles import BUILT_IN as BUILT_IN
from glancekey.profiles import bundle_folder
from glancekey.runtime import backends, devices


class Bundle:
    """Safe to share between threads. Models load when they are first needed."""

    def __init__(self, folder: Path, profile: str, device: "str | Path | devices.Device") -> None:
        self.folder = folder
        self.profile = profile
        self.manifest = Manifest.read(folder)
        self.modality = modality.load(self.manifest.modality)
        backbones = self.manifest.backbones
        exported = set.intersection(*(set(backbone.exports) for backbone in backbones))
        self.device = backends.resolve(device, exports=exported)
        self.schemes = tuple(self._scheme(backbone, profile) for backbone in backbones)
        self._extractors: dict[str, Extractor] = {}
        self._gates: dict[str, Gate] = {}
        self._loading = threading.RLock()

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        profile: str = "default",
        device: "str | Path | devices.Device" = "auto",
    ) -> Self:
        """`source` is "face", "iris" or a folder."""
        return cls(bundle_folder(source), profile, device)

    def __repr__(self) -> str:
        return f"<Bundle {self.manifest.name} profile={self.profile} device={self.device.name}>"

    @property
    def figures(self) -> dict[str, Any]:
        """What was measured for this profile when the bundle was made. All are estimates."""
        return dict(self.manifest.backbones[0].figures.get(self.profile, {}))

    def embed(self, image: Image) -> Floats:
        """The whitened unit vector of one image, for evaluation. It is a biometric template."""
        return self.reader(self.schemes[0]).read([self.modality.crop(decode(image))])

    def scheme(self, extractor_id: str, profile: str) -> Scheme | None:
        """A model's scheme for any profile, if it has one."""
        backbone = self._backbone(extractor_id)
        return self._scheme(backbone, profile) if profile in backbone.schemes else None

    def extractor(self, extractor_id: str) -> Extractor:
        with self._loading:
            if extractor_id not in self._extractors:
                backbone = self._backbone(extractor_id)
                loaded = Extractor.load(self.manifest, self.folder, backbone, self.device)
                self._extractors[extractor_id] = loaded
            return self._extractors[extractor_id]

    def reader(self, scheme: Scheme) -> Reader:
        """A reader for one of this bundle's schemes, or for a store's copy of an earlier one."""
        if scheme.modality != self.modality.id:
            raise BadBundle(
                f"the enrolment is for {scheme.modality}, but bundle {self.manifest.name} is for "
                f"{self.modality.id}; load the bundle that it was made with"
            )
        self._check(scheme, self._backbone(scheme.extractor))
        # Schemes with choices are calibrated on more views. Others read as they always have.
        extractor = self.extractor(scheme.extractor)
        embedder = Embedder(self.modality, extractor, distorted=scheme.choices > 1)
        return Reader(embedder, scheme, self.gate(scheme.extractor))

    def gate(self, extractor_id: str) -> Gate:
        with self._loading:
            if extractor_id not in self._gates:
                backbone = self._backbone(extractor_id)
                gate = self._stored_gate(backbone) or self._improvised_gate(backbone)
                if len(gate.mean) != backbone.extractor.features:
                    raise BadBundle(f"the gate of bundle {self.folder} is for another model")
                self._gates[extractor_id] = gate
            return self._gates[extractor_id]

    def _stored_gate(self, backbone: Backbone) -> Gate | None:
        """A bundle of format 1 has no gates, but may have a built-in bundle's extractor."""
        manifest, folder, name = self.manifest, self.folder, backbone.gate
        if not name:
            manifest = Manifest.read(folder := BUILT_IN / self.modality.id.partition("/")[0])
            same = (one for one in manifest.backbones if one.extractor.id == backbone.extractor.id)
            name = next((one.gate for one in same), "")
        return Gate.parse(manifest.path(folder, name).read_bytes()) if name else None

    def _improvised_gate(self, backbone: Backbone) -> Gate:
        from glancekey.pipeline import voids  # few bundles need it

        first = self.manifest.path(self.folder, next(iter(backbone.schemes.values())))
        scheme = Scheme.parse(first.read_bytes())
        embedder = Embedder(self.modality, self.extractor(backbone.extractor.id))
        return voids.improvised_gate(embedder, scheme)

    def _backbone(self, extractor_id: str) -> Backbone:
        for backbone in self.manifest.backbones:
            if backbone.extractor.id == extractor_id:
                return backbone
        raise BadBundle(
            f"the enrolment needs the model {extractor_id}, which bundle {self.manifest.name} "
            "does not have; load the bundle that it was made with"
        )

    def _check(self, scheme: Scheme, backbone: Backbone) -> None:
        spec = backbone.extractor
        found = spec.id, spec.preprocessing, spec.features
        if found != (scheme.extractor, scheme.preprocessing, len(scheme.mean)):
            raise BadBundle(
                f"bundle {self.folder} has changed: its model {spec.id} is not set up as it was "
                "when it was calibrated; restore the bundle"
            )

    def _scheme(self, backbone: Backbone, profile: str) -> Scheme:
        if profile not in backbone.schemes:
            raise BadBundle(
                f"bundle {self.manifest.name} has no profile {profile!r}; it has "
                f"{', '.join(backbone.schemes)}, and `glancekey calibrate` makes others"
            )
        path = self.manifest.path(self.folder, backbone.schemes[profile])
        scheme = Scheme.parse(path.read_bytes())
        self._check(scheme, backbone)
        return scheme
