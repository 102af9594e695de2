"""The face path on real photos, with the faults that people meet in the field."""

import io
import itertools
import os
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

import spoilt
from glancekey import BadCapture, Bundle, Enroller, NoMatch, Store, Verifier, eyes
from glancekey.pipeline.images import decode


@pytest.fixture(scope="module")
def ada(face, photos, tmp_path_factory):
    """A verify function, and the key that it should give."""
    store = Store(tmp_path_factory.mktemp("store"))
    key = Enroller(face, store).enroll("ada", photos(2)[:5], pin=None)
    verifier = Verifier(face, store)
    return lambda images, **options: verifier.verify("ada", images, **options), key


@pytest.fixture(scope="module")
def probes(photos):
    return [decode(path) for path in photos(2)[5:8]]


def scene(*faces):
    """A 640x480 frame with each (pixels, scale, left, top) on black."""
    frame = np.zeros((480, 640), np.uint8)
    for pixels, scale, left, top in faces:
        sized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        frame[top : top + len(sized), left : left + sized.shape[1]] = sized
    return frame


@pytest.mark.whole_budget
@pytest.mark.parametrize("profile", ["default", "strong"])
def test_five_photos_enrol_three_others_open_and_a_stranger_does_not(photos, store, profile):
    bundle = Bundle.load("face", profile)
    key = Enroller(bundle, store).enroll("ada", photos(3)[:5], pin="206714")
    verifier = Verifier(bundle, store)
    assert verifier.verify("ada", photos(3)[5:8], pin="206714").derive("disk") == key.derive("disk")
    assert store.enrolment("ada").record_bytes <= 1_300_000
    assert bundle.figures["bits"] >= {"default": 76, "strong": 90}[profile]
    errors = []
    for person, pin in ((4, "206714"), (3, "206715")):
        with pytest.raises(NoMatch) as caught:
            verifier.verify("ada", photos(person)[5:8], pin=pin)
        errors.append((type(caught.value), caught.value.args, vars(caught.value)))
    assert errors[0] == errors[1]


def test_an_embedding_is_a_unit_vector_that_tells_people_apart(face, photos):
    one, same, other = map(face.embed, (photos(2)[0], photos(2)[6], photos(4)[0]))
    assert np.linalg.norm(one) == pytest.approx(1)
    assert one @ same > 0.6 > 0.4 > one @ other


def encode(pixels, mode, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind)
    return file.getvalue()


def sideways(pixels):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, "JPEG", exif=exif, quality=92)
    return file.getvalue()


FORMS = {
    "EXIF rotation": sideways,
    "RGBA": lambda pixels: encode(pixels, "RGBA", "PNG"),
    "grey and alpha": lambda pixels: encode(pixels, "LA", "PNG"),
    "palette": lambda pixels: encode(pixels, "P", "PNG"),
    "CMYK": lambda pixels: encode(pixels, "CMYK", "JPEG"),
    "WebP": lambda pixels: encode(pixels, "RGB", "WEBP"),
    "TIFF": lambda pixels: encode(pixels, "RGB", "TIFF"),
    "BMP": lambda pixels: encode(pixels, "RGB", "BMP"),
    "16 bits": lambda pixels: encode(pixels.astype(np.uint16) * 257, "I;16", "PNG"),
    "10 bits in 16": lambda pixels: pixels.astype(np.uint16) * 4,
    "12 megapixels": lambda pixels: encode(
        cv2.resize(scene((pixels, 3, 180, 60)), (4000, 3000)), "RGB", "JPEG"
    ),
    "lit face on black": lambda pixels: scene((pixels, 1, 400, 200)),
    **{f"turned {90 * n}": partial(np.rot90, k=n) for n in (1, 2, 3)},
    **{
        f"tilted {degrees}": lambda x, d=degrees: spoilt.tilted(scene((x, 2, 230, 130)), d)
        for degrees in (35, -50)
    },
    "tilted": lambda pixels: np.asarray(
        Image.fromarray(scene((pixels, 2, 230, 130))).rotate(25, Image.BICUBIC)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_the_photos_gives_the_same_key(ada, probes, form):
    verify, key = ada
    assert verify(map(FORMS[form], probes)) == key


def test_an_upright_face_takes_two_looks(face, photos, monkeypatch):
    looks, finder = [], face.modality._find
    detect = finder._detect
    monkeypatch.setattr(finder, "_detect", lambda pixels: looks.append(1) or detect(pixels))
    crops = [face.modality.crop(decode(path)) for path in photos("Amelie_Mauresmo")[:3]]
    assert len(looks) == 6 and not any(crop.unstraightened for crop in crops)


@pytest.mark.whole_budget
def test_a_record_of_a_face_that_was_left_tilted_still_opens(photos, store, monkeypatch):
    face = Bundle.load("face", "strong")  # the default would absorb the tilt
    images = [spoilt.tilted(decode(path), 42) for path in photos("Amelie_Mauresmo")[:5]]
    with monkeypatch.context() as as_it_was:
        crop = face.modality.crop
        as_it_was.setattr(
            face.modality, "crop", lambda image: crop(image).unstraightened or crop(image)
        )
        as_it_was.setattr("glancekey.enroller.new_enrolment", lambda: os.urandom(32))
        as_it_was.setattr("glancekey.pipeline.reading.require_clear", lambda *_: None)
        key = Enroller(face, store).enroll("ada", images[:5], pin=None)
    assert Verifier(face, store).verify("ada", images[:3]) == key
    monkeypatch.setattr("glancekey.formats.record.Binding.enrolled_at", 1)
    with pytest.raises(NoMatch):
        Verifier(face, store).verify("ada", images[:3])


def test_a_passer_by_among_the_frames_is_left_out(ada, probes, photos):
    verify, key = ada
    others = [photos(person)[0] for person in (1, 5, 10, 32)]
    assert verify([*others, *probes]) == key


def test_a_path_with_spaces_and_accents(ada, probes, tmp_path):
    verify, key = ada
    paths = [tmp_path / f"mój zdjęcie {number}.PNG" for number in range(3)]
    for path, pixels in zip(paths, probes, strict=True):
        Image.fromarray(pixels).save(path)
    assert verify([str(path) for path in paths]) == key


def test_a_bystander_is_ignored_and_an_equal_is_reported(ada, probes, photos):
    verify, key = ada
    other = decode(photos(4)[0])
    assert verify([scene((pixels, 3, 60, 80), (other, 1.3, 350, 150)) for pixels in probes]) == key
    with pytest.raises(BadCapture, match="equally prominent"):
        verify([scene((probes[0], 2, 100, 130), (probes[1], 2, 356, 130))])


def test_dark_frames_between_lit_ones_are_skipped(ada, probes):
    verify, key = ada
    heard = []
    frames = (frame for pixels in itertools.cycle(probes) for frame in (pixels // 20, pixels))
    assert verify(frames, feedback=heard.append) == key
    assert heard[:2] == ["too dark", "ok"]


def test_endless_dark_frames_stop_at_the_timeout_and_say_why(ada):
    verify, _ = ada
    with pytest.raises(BadCapture, match=r"within 0\.05 s.*too dark") as caught:
        verify(itertools.repeat(np.zeros((480, 640), np.uint8)), timeout=0.05)
    assert caught.value.reason == "too dark"


def test_what_is_not_a_clear_face_gives_no_key(ada, probes):
    verify, _ = ada
    noise = np.random.default_rng(0).integers(256, size=(240, 320, 3), dtype=np.uint8)
    blurred = cv2.GaussianBlur(scene((probes[0], 2, 230, 130)), (0, 0), 7)
    for image, reason in (
        (noise, "no face"),
        (eyes.generate(0, 0), "no face"),
        (blurred, "hold still"),
    ):
        with pytest.raises(BadCapture) as caught:
            verify([image] * 3)
        assert caught.value.reason == reason


@pytest.mark.parametrize("odd", [(0,), (3,), (1, 4)])
def test_images_of_two_people_are_refused_by_name(face, photos, store, odd):
    images = [photos(7 if number in odd else 5)[number] for number in range(5)]
    with pytest.raises(BadCapture, match="same person") as caught:
        Enroller(face, store).enroll("ada", images, pin=None)
    assert [str(path) in str(caught.value) for path in images] == [n in odd for n in range(5)]
    assert store.users() == []


def test_two_records_of_one_face_share_nothing_past_their_headers(face, photos, tmp_path):
    records = []
    for name in "ab":  # the same user, images and instance: the worst case
        store = Store(tmp_path / name)
        Enroller(face, store).enroll("ada", photos(2)[:5], pin=None)
        with store.transaction() as transaction:
            record = transaction.record("ada")
        records.append(np.frombuffer(record.encode()[len(record.binding.encode()) + 6 :], np.uint8))
    one, other = records
    assert np.unpackbits(one ^ other).mean() == pytest.approx(0.5, abs=0.002)
    runs = [{data[i : i + 8].tobytes() for i in range(len(data) - 7)} for data in records]
    assert not runs[0] & runs[1]
    # Nor does the pattern within a record: equal symbols in two lockers leave no trace.
    assert len(runs[0]) == len(one) - 7
