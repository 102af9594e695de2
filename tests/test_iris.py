"""The iris modality, from an image to a reading."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glancekey import BadCapture
from glancekey.eyes import generate
from glancekey.pipeline.images import decode
from glancekey.pipeline.modality.iris import Iris, boundaries, quality, texture

IRIS = Iris()


@pytest.fixture(scope="module")
def read(iris):
    reader = iris.reader(iris.schemes[0])
    return lambda images, degrees=0: reader.read([IRIS.crop(image) for image in images], degrees)


def upright(identity, capture, **how):
    return generate(identity, capture, degrees=0, **how)


def refusal(image):
    with pytest.raises(BadCapture) as caught:
        IRIS.crop(image)
    return caught.value.reason


def drawn_eye(pupil=(163.3, 118.6, 38.4), limbus=(160.0, 120.0, 101.7)):
    """Two plain discs, each an x, a y and a radius."""
    y, x = np.indices((240, 320))
    shades = np.full((240, 320), 200.0)
    for (centre_x, centre_y, radius), shade, edge in ((limbus, 110, 8), (pupil, 10, 1.5)):
        inside = np.clip(0.5 + (radius - np.hypot(x - centre_x, y - centre_y)) / edge, 0, 1)
        shades += (shade - shades) * inside
    return shades.round().astype(np.uint8)


def resized(image, scale):
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=method)


def framed(image, width, height):
    spare_y, spare_x = height - image.shape[0], width - image.shape[1]
    margins = (spare_y // 3, spare_y - spare_y // 3), (spare_x // 4, spare_x - spare_x // 4)
    return np.pad(image, margins, constant_values=160)


def with_spot(image):
    return cv2.circle(image.copy(), (215, 150), 6, 255, -1)


def with_dark_corner(image):
    return cv2.circle(framed(image, 640, 480), (600, 440), 130, 0, -1)


def test_generated_eyes_are_seeded_and_differ():
    image = generate(1, 2)
    assert (image.shape, image.dtype) == ((240, 320), np.uint8)
    assert np.array_equal(image, generate(1, 2))
    assert not np.array_equal(image, generate(1, 3))
    assert not np.array_equal(image, generate(2, 2))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-7, 7), st.floats(-5, 5), st.floats(22, 62), st.floats(88, 110))
def test_outlines_are_found_to_a_fraction_of_a_pixel(dx, dy, pupil, limbus):
    image = drawn_eye((160 + dx, 120 + dy, pupil), (160, 120, limbus))
    eye = quality.first_eye(boundaries.candidates(image))
    scale = eye.camera_radius / eye.limbus.radius
    assert eye.camera_radius == pytest.approx(limbus, abs=1)
    assert eye.pupil.radius * scale == pytest.approx(pupil, abs=1)
    offset = (eye.pupil.x - eye.limbus.x) * scale, (eye.pupil.y - eye.limbus.y) * scale
    assert offset == pytest.approx((dx, dy), abs=0.5)


def test_one_eye_agrees_and_strangers_do_not(read):
    first, second = ([read([upright(eye, capture)]) for eye in range(12)] for capture in (0, 1))
    cosines = np.array(first) @ np.array(second).T
    assert cosines.diagonal().min() > 0.92
    assert np.abs(cosines[~np.eye(12, dtype=bool)]).max() < 0.3


@pytest.mark.parametrize(
    "camera",
    [
        pytest.param(lambda image: resized(image, 4), id="1280x960"),
        pytest.param(lambda image: resized(image, 1.5), id="480x360"),
        pytest.param(lambda image: framed(image, 1280, 960), id="small in 1280x960"),
        pytest.param(lambda image: framed(resized(image, 0.55), 320, 240), id="small in 320x240"),
        pytest.param(lambda image: np.dstack([image] * 3), id="RGB"),
        pytest.param(lambda image: image // 3, id="dim"),
        pytest.param(lambda image: image // 2 + 50, id="hazy"),
        pytest.param(lambda image: cv2.GaussianBlur(image, (0, 0), 1.5), id="soft"),
        pytest.param(lambda image: image[30:, 55:], id="cut off"),
        pytest.param(with_spot, id="reflection"),
        pytest.param(with_dark_corner, id="darker than the pupil"),
    ],
)
def test_the_camera_hardly_changes_a_reading(read, camera):
    for eye in range(3):
        assert read([upright(eye, 0)]) @ read([camera(upright(eye, 1))]) > 0.9


@pytest.mark.parametrize("how", [{"dilation": 0.65}, {"dilation": 1.45}, {"openness": 0.75}])
def test_pupil_and_lids_hardly_change_a_reading(read, how):
    for eye in range(3):
        assert read([upright(eye, 0)]) @ read([upright(eye, 1, **how)]) > 0.88


@pytest.mark.parametrize("degrees", [-10, -6.3, 2.5, 10])
def test_a_pose_undoes_a_rotation(read, degrees):
    enrolled, probe = read([upright(4, 0)]), generate(4, 1, degrees=degrees)
    cosines = {pose.degrees: enrolled @ read([probe], pose.degrees) for pose in IRIS.poses}
    best = max(cosines, key=cosines.get)
    assert best == pytest.approx(-degrees, abs=0.8)
    assert cosines[best] > 0.92 > cosines[0]


def test_poses_start_upright_and_rise_in_cost():
    costs = [pose.cost for pose in IRIS.poses]
    assert IRIS.poses[0] == (0, 0)
    assert costs == sorted(costs)


def test_frames_are_lined_up_at_their_mean_rotation_in_any_order(read):
    frames = [generate(5, capture, degrees=turn) for capture, turn in enumerate((-10, 0, 10))]
    assert read(frames) @ read([upright(5, 9)]) > 0.96
    assert read(frames) @ read(frames[::-1]) > 0.999


def test_a_soft_frame_has_less_say_than_a_sharp_one(read):
    sharp, soft = upright(3, 0), cv2.GaussianBlur(upright(4, 0), (0, 0), 1.5)
    # They are of two eyes, so that each one's share shows.
    both = np.stack([read([sharp, soft], pose.degrees) for pose in IRIS.poses])
    assert (both @ read([sharp])).max() > 0.85 > 0.5 > (both @ read([soft])).max()


def test_hidden_parts_are_neutral_and_weigh_less():
    wide, narrow = (IRIS.crop(upright(2, 0, openness=openness)) for openness in (1.3, 0.65))
    under_lid = np.s_[-6:, :16]
    assert texture.from_pixels(wide.pixels)[under_lid].std() > 0.5
    assert texture.from_pixels(narrow.pixels)[under_lid].std() < 0.2
    assert narrow.weight < wide.weight


def test_each_fault_has_its_own_reason():
    eye = upright(0, 0)
    assert refusal(cv2.GaussianBlur(eye, (0, 0), 4)) == "out of focus"
    assert refusal(framed(resized(eye, 0.35), 320, 240)) == "too far"
    assert refusal(upright(0, 0, openness=0.42)) == "eye covered"
    assert refusal(upright(0, 0, openness=0.02)) == "no eye"
    assert refusal(drawn_eye()) == "no texture"


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (5000, 70), (64, 64), (240, 320, 3)])
@pytest.mark.parametrize("shade", [0, 128, 255])
def test_blank_images_show_no_eye(shape, shade):
    assert refusal(np.full(shape, shade, np.uint8)) == "no eye"


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(64, 500), st.integers(64, 500))
def test_noise_never_gives_a_crop(seed, grain, width, height):
    noise = np.random.default_rng(seed).integers(0, 256, (height // grain, width // grain))
    refusal(cv2.resize(noise.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC))


def test_faces_never_give_a_crop(shared):
    paths = sorted((shared / "data").glob("face-*/*/*/*"))[::160]
    assert len(paths) > 40
    for number, path in enumerate(paths):
        refusal(resized(decode(path), 1 + number % 4))


def test_sunglasses_and_an_open_mouth_are_not_eyes():
    face = cv2.ellipse(
        np.full((480, 640), 200, np.uint8), (320, 240), (150, 200), 0, 0, 360, 140, -1
    )
    grain = np.random.default_rng(0).normal(0, 5, face.shape)
    for discs in ([(250, 190, 50), (390, 190, 50)], [(320, 350, 40)]):
        image = face.copy()
        for x, y, radius in discs:
            cv2.ellipse(image, (x, y), (radius, radius * 4 // 5), 0, 0, 360, 20, -1)
        assert refusal(np.clip(image + grain, 0, 255).astype(np.uint8)) == "no eye"


def test_real_eyes_agree_even_when_turned(shared, read):
    cosines = []
    for folder in sorted((shared / "data/iris-iitd/calibration").iterdir())[21:180:8]:
        images = [decode(path) for path in sorted(folder.iterdir())[:5]]
        anticlockwise = cv2.getRotationMatrix2D((160, 120), 10, 1)
        probes = [cv2.warpAffine(image, anticlockwise, (320, 240)) for image in images[3:]]
        cosines.append(read(images[:3]) @ read(probes, 10))
    assert np.quantile(cosines, 0.2) > 0.92
