"""The built-in iris bundle: its recipe, and keys from generated and real eyes."""

from contextlib import suppress

import numpy as np
import pytest

from glancekey import BadCapture, Bundle, Enroller, NoMatch, Verifier
from glancekey.eyes import generate
from glancekey.runtime import backends
from glancekey_export import iris_bundle
from glancekey_export.data import dataset
from glancekey_export.estimate import strength


def captures(identity, numbers, **how):
    return [generate(identity, number, **how) for number in numbers]


def test_the_recipe_gives_the_shipped_extractor(iris, tmp_path):
    rebuilt = tmp_path / "model.onnx"
    rebuilt.write_bytes(iris_bundle.extractor())
    shipped = iris.folder / iris.manifest.backbones[0].extractor.model
    strips = np.random.default_rng(0).standard_normal((3, 1, 32, 256), np.float32)
    device = backends.resolve("onnx-cpu")
    ours, theirs = (backends.open_model(path, device).run(strips)[0] for path in (rebuilt, shipped))
    np.testing.assert_allclose(ours, theirs, atol=0.02)


def test_patterns_are_orthonormal():
    patterns = iris_bundle.patterns()
    np.testing.assert_allclose(patterns @ patterns.T, np.eye(len(patterns)), atol=1e-4)


@pytest.mark.parametrize("profile", ["default", "strong"])
def test_nothing_is_fitted_to_images(profile):
    (scheme,) = Bundle.load("iris", profile=profile).schemes
    assert not scheme.mean.any()
    assert np.array_equal(scheme.matrix, np.eye(*scheme.matrix.shape))


@pytest.mark.parametrize("profile", ["default", "strong"])
def test_a_turned_and_dilated_eye_gives_the_key(profile, store):
    bundle = Bundle.load("iris", profile=profile, device="onnx-cpu")
    key = Enroller(bundle, store).enroll("ada", captures(1, range(3), degrees=0), pin=None)
    for degrees in (0, -10):
        again = Verifier(bundle, store).verify(
            "ada", captures(1, (3, 4), degrees=degrees, dilation=1.2)
        )
        assert again.derive("disk", 32) == key.derive("disk", 32)


def test_a_stranger_is_refused(iris, store):
    Enroller(iris, store).enroll("ada", captures(1, range(3)), pin=None)
    with pytest.raises(NoMatch):
        Verifier(iris, store).verify("ada", captures(2, range(2)))


def test_enrolment_accepts_turned_frames_and_names_another_eye(iris, store):
    turned = [generate(1, number, degrees=turn) for number, turn in enumerate((-10, 0, 10))]
    Enroller(iris, store).enroll("ada", turned, pin=None)
    with pytest.raises(BadCapture, match="image 4") as caught:
        Enroller(iris, store).enroll("bob", [*turned, generate(2, 0)], pin=None)
    assert caught.value.reason == "different people"


def test_a_blink_is_forgiven_while_good_images_outnumber_blinks(iris, store):
    enroller, good = Enroller(iris, store), captures(1, range(2))
    shut, squint = (generate(1, 2, openness=openness) for openness in (0.02, 0.35))
    for user, blink in (("ada", shut), ("bob", squint)):
        key = enroller.enroll(user, [blink, *good], pin=None)
        assert Verifier(iris, store).verify(user, captures(1, (3, 4))) == key
    for images, reason in [
        (good, "too few images"),
        ([good[0], good[0], shut], "too few images"),
        ([good[0], shut, shut], "no eye"),
        ([*good, squint, squint], "eye covered"),
        (iter([*good, *[squint] * 9]), "eye covered"),
        ([*good, b"no image"], "unreadable"),
        ([good[0], generate(2, 0), shut], "different people"),
    ]:
        with pytest.raises(BadCapture) as caught:
            enroller.enroll("cy", images, pin=None)
        assert caught.value.reason == reason


@pytest.mark.parametrize("profile", ["default", "strong"])
def test_each_profile_holds_the_whole_secret_within_the_size_limit(profile, store):
    bundle = Bundle.load("iris", profile=profile)
    assert strength.bits(bundle.schemes[0], bundle.figures["degrees_of_freedom"]) == 128
    Enroller(bundle, store).enroll("ada", captures(1, range(3)), pin=None)
    assert store.enrolment("ada").record_bytes <= 1_300_000


def test_real_eyes_have_the_freedom_that_the_profiles_assume(shared, iris):
    readings = []
    for images in dataset.people(shared / "data/iris-iitd/calibration").values():
        with suppress(BadCapture):
            readings.append(iris.embed(images[0]))
    assert len(readings) > 180
    assumed = iris.manifest.backbones[0].figures["default"]["degrees_of_freedom"]
    assert strength.degrees_of_freedom(np.stack(readings)) >= assumed


def test_iris_1_still_reads_as_it_did(iris):
    """Stored records depend on it. A change that fails here needs a new modality id."""
    signs = bytes.fromhex("2389cfa84e39730d0b33fddaeafe6e807ac3b4334b7be32efa3c")
    differing = np.unpackbits(np.frombuffer(signs, np.uint8)) != (iris.embed(generate(0, 0)) > 0)
    assert differing.sum() <= 6
