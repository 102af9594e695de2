"""The frame source: real video files, and a simulated V4L2 driver for the faults."""

import asyncio
import errno
import fcntl
import itertools
import os
import struct
import threading
import time
from collections.abc import Sized
from pathlib import Path

import cv2
import numpy as np
import pytest

from glancekey import BadCapture, BadInput, CameraError, Cancel, Cancelled, Enroller, Verifier, aio
from glancekey.camera import Camera, devices, exposure
from videos import frames_of, write_video

DEVICE = "/dev/null"  # any character device takes the V4L2 route


def noise(count, shape=(48, 64, 3), top=256, dtype=np.uint8):
    return list(np.random.default_rng(0).integers(0, top, (count, *shape), dtype=dtype))


class Driver:
    """Stands in for cv2.VideoCapture. Like V4L2, it streams to one opener at a time."""

    def __init__(self):
        self.fault = None
        self.format = b"YUYV"
        self.frame = np.full((4, 4, 3), (1, 2, 3), np.uint8)
        self.settings = {}
        self.held = threading.Lock()
        self.wake = threading.Event()

    def __call__(self, name, api):
        assert api == cv2.CAP_V4L2 and isinstance(name, str)
        if self.fault == "hangs opening":
            self.wake.wait()
        return Handle(self, self.fault != "busy" and self.held.acquire(timeout=0.5))


class Handle:
    def __init__(self, driver, opened):
        self.driver, self.opened = driver, opened

    def isOpened(self):
        return self.opened

    def get(self, name):
        code = int.from_bytes(self.driver.format, "little")
        return float(self.driver.settings.get(name, code))

    def set(self, name, value):
        self.driver.settings[name] = value

    def read(self):
        self.driver.wake.wait(None if self.driver.fault == "hangs reading" else 0.002)
        if self.driver.fault == "raises":
            raise cv2.error("bad buffer")
        return self.driver.fault != "unplugged", self.driver.frame

    def release(self):
        if self.opened:
            self.driver.held.release()


@pytest.fixture
def driver(monkeypatch):
    driver = Driver()
    monkeypatch.setattr(cv2, "VideoCapture", driver)
    yield driver
    driver.wake.set()


@pytest.mark.parametrize("name", ["plain.avi", "café à 100%d.avi", os.fsdecode(b"\xff.avi")])
def test_a_video_gives_every_frame_in_rgb(tmp_path, name):
    frames = noise(9)
    video = write_video(tmp_path / "video.avi", frames).rename(tmp_path / name)
    with Camera(video) as camera:
        assert not isinstance(camera, Sized)
        np.testing.assert_array_equal(list(camera), frames)
        assert list(camera) == []


def test_ten_bit_infrared_keeps_its_values(tmp_path):
    frames = noise(3, (48, 64), 1024, np.uint16)
    with Camera(write_video(tmp_path / "ir.avi", frames)) as camera:
        np.testing.assert_array_equal(list(camera), frames)


def test_a_second_loop_continues_and_a_second_block_restarts(tmp_path):
    frames = noise(3)
    camera = Camera(write_video(tmp_path / "video.avi", frames))
    for _ in range(2):
        with camera:
            np.testing.assert_array_equal([next(iter(camera)), next(iter(camera))], frames[:2])


def test_closing_leaves_no_thread_or_file(tmp_path):
    video = write_video(tmp_path / "video.avi", noise(9))
    before = set(threading.enumerate()), set(Path("/proc/self/fd").iterdir())
    for _ in range(20):
        with Camera(video) as camera:
            next(camera)
    assert set(threading.enumerate()) <= before[0]
    assert len(set(Path("/proc/self/fd").iterdir())) <= len(before[1])


def test_sources_that_are_not_cameras(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    Path("junk.avi").write_bytes(b"junk")
    reasons = {
        "absent": "no camera",
        "a\0b": "no camera",
        "pipe": "no camera",
        ".": "no camera",
        "concat:junk.avi": "no camera",
        "junk.avi": "unreadable",
        DEVICE: "camera busy",
    }
    for source, reason in reasons.items():
        with pytest.raises(CameraError) as caught, Camera(source) as camera:
            next(camera)
        assert caught.value.reason == reason


def test_a_number_names_a_device():
    assert Camera(2).path == Camera("2").path == Path("/dev/video2")


def test_misuse_is_refused(driver):
    for timeout in (0, -1, float("nan"), float("inf")):
        with pytest.raises(BadInput, match="timeout"):
            Camera(timeout=timeout)
    with pytest.raises(BadInput, match="closed"):
        next(Camera(DEVICE))
    with Camera(DEVICE) as camera, pytest.raises(BadInput, match="already open"), camera:
        pass


@pytest.mark.parametrize(
    ("fault", "reason", "timeout"),
    [
        ("busy", "camera busy", 30),
        ("unplugged", "camera stopped", 30),
        ("raises", "camera stopped", 30),
        ("hangs opening", "camera stopped", 0.1),
        ("hangs reading", "camera stopped", 0.1),
    ],
)
def test_a_fault_is_named_and_the_next_attempt_works(driver, fault, reason, timeout):
    driver.fault = fault
    with pytest.raises(CameraError, match=DEVICE) as caught, Camera(DEVICE, timeout=timeout) as c:
        next(c)
    assert caught.value.reason == reason
    driver.fault = None
    driver.wake.set()
    with Camera(DEVICE) as camera:
        assert next(camera)[0, 0].tolist() == [3, 2, 1]


def test_the_device_is_free_once_the_block_ends(driver):
    with Camera(DEVICE) as camera:
        next(camera)
        assert driver.held.locked()
    assert not driver.held.locked()


def test_cancel_ends_the_wait_for_a_frame(driver):
    driver.fault = "hangs reading"
    cancel = Cancel()
    with Camera(DEVICE, timeout=600, cancel=cancel) as camera:
        threading.Timer(0.05, cancel.set).start()
        with pytest.raises(Cancelled):
            next(camera)
    assert driver.held.locked()  # the block ended although the driver has not let go


@pytest.mark.parametrize("padding", [0, 8])
def test_a_ten_bit_infrared_device_is_read_raw(driver, padding):
    (rows,) = noise(1, (36, 34 + padding), 1024, np.uint16)
    driver.format, driver.frame = b"Y16 ", rows.astype("<u2").view(np.uint8).reshape(1, -1)
    with Camera(DEVICE, size=(34, 36)) as camera:
        np.testing.assert_array_equal(next(camera), rows[:, :34])
    assert driver.settings[cv2.CAP_PROP_CONVERT_RGB] == 0
    with pytest.raises(CameraError, match="incomplete"), Camera(DEVICE, size=(64, 36)) as camera:
        next(camera)


def test_a_covered_lens_stops_at_the_timeout_and_an_uncovered_one_logs_in(
    driver, face, store, photos
):
    key = Enroller(face, store).enroll("ada", photos(4)[:5], pin=None)
    verifier = Verifier(face, store)
    driver.frame = np.zeros((48, 64, 3), np.uint8)
    with pytest.raises(BadCapture, match="within") as caught, Camera(DEVICE) as camera:
        verifier.verify("ada", camera, timeout=0.2)
    assert caught.value.reason == "too dark"

    def uncover(state):
        driver.frame = frames_of(photos(4)[:1])[0]

    with Camera(DEVICE) as camera:
        login = aio.run(verifier.verify, "ada", camera, timeout=60, feedback=uncover)
        assert asyncio.run(login) == key


def settled(levels, monkeypatch):
    """What is left of frames of these brightnesses, at 30 a second."""
    clock = itertools.count(1)
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def frames():
        for level in levels:
            now[0] = next(clock) / 30
            yield np.full((8, 8), level, np.uint8)

    return [int(frame[0, 0]) for frame in exposure.settled(frames(), 1)]


def test_frames_are_held_back_while_the_exposure_moves(monkeypatch):
    ramp = [20, 30, 45, 65, 90, 110, 120]
    assert settled([*ramp, 120, 121, 120], monkeypatch) == [121, 120]
    assert set(settled([20] * 3 + ramp + [120] * 4, monkeypatch)) == {20, 120}


def test_an_alternating_emitter_is_steady_and_a_flicker_is_waited_for_one_second(monkeypatch):
    assert settled([0, 120] * 3, monkeypatch) == [0, 120] * 2
    assert 29 <= len(settled([40, 80, 160] * 20, monkeypatch)) <= 31


NODES = {  # driver, abilities and formats, as V4L2 reports them
    "video0": (b"uvcvideo", 0x4200001, [b"MJPG", b"YUYV"]),
    "video1": (b"uvcvideo", 0x4A00000, []),
    "video2": (b"uvcvideo", 0x4200001, [b"GREY"]),
    "video3": (b"uvcvideo", 0x4200001, [b"Z16 "]),
    "video4": (b"isys", 0x24A00001, [b"BA10"]),
    "video10": (b"bcm2835-codec", 0x4204000, []),
    "video14": (b"bcm2835-isp", 0x4200001, [b"YUYV"]),
}


@pytest.fixture
def dev(tmp_path, monkeypatch):
    def ioctl(descriptor, request, argument):
        driver, abilities, formats = NODES[Path(f"/proc/self/fd/{descriptor}").readlink().name]
        if request & 0xFF == 0:
            return struct.pack("16s32s32s3I12x", driver, b"\x1bCamera", b"", 0, 0, abilities)
        if argument[0] >= len(formats):
            raise OSError(errno.EINVAL, "no more")
        return argument[:44] + formats[argument[0]] + argument[48:]

    for name in NODES:
        (tmp_path / name).touch()
    (tmp_path / "v4l/by-path").mkdir(parents=True)
    (tmp_path / "v4l/by-path/usb-ir").symlink_to("../../video2")
    monkeypatch.setattr(devices, "DEV", tmp_path)
    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    return tmp_path


def test_infrared_comes_first_and_what_gives_no_picture_never(dev):
    assert devices.sources() == [f"{dev}/v4l/by-path/usb-ir", f"{dev}/video0", "libcamera:"]
    assert {node.name for node in devices.nodes()} == {"Camera"}
    assert devices.route(dev / "video4") == "libcamera:"
    with pytest.raises(CameraError, match="gives no pictures"):
        devices.route(dev / "video1")


@pytest.fixture
def gstreamer(tmp_path, monkeypatch):
    """Sets the shell script that stands in for gst-launch-1.0. tests/vm runs the real one."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def script(text):
        (tmp_path / "gst-launch-1.0").write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{text}\n")
        (tmp_path / "gst-launch-1.0").chmod(0o755)

    return script


def test_libcamera_frames_are_unpadded_and_a_silent_child_is_ended(gstreamer, tmp_path):
    (rows,) = noise(1, (4, 20))
    (tmp_path / "frames").write_bytes(rows.tobytes() * 3)
    gstreamer(f"echo $$ >{tmp_path}/pid; cat {tmp_path}/frames; exec sleep 600")
    with Camera("libcamera:", size=(6, 4)) as camera:
        np.testing.assert_array_equal(next(camera), rows[:, :18].reshape(4, 6, 3))
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_libcamera_is_asked_for_the_size_and_then_for_any(gstreamer, tmp_path):
    gstreamer(
        f'echo "$5" >>{tmp_path}/asked; [ "$5" = video/x-raw ] || exit 1\n'
        "head -c 240 /dev/zero; exec sleep 600"
    )
    with Camera("libcamera:", size=(6, 4)) as camera:
        assert next(camera).shape == (4, 6, 3)
    asked = (tmp_path / "asked").read_text().split()
    assert asked == ["video/x-raw,width=6,height=4", "video/x-raw"]


@pytest.mark.parametrize(
    ("complaint", "reason", "words"),
    [
        (None, "no camera", "gstreamer1.0-libcamera"),
        ("WARNING: erroneous pipeline: no element libcamerasrc", "no camera", "gstreamer1.0"),
        ("ERROR: from element x: Could not find any supported camera", "no camera", "cannot find"),
        ("ERROR: from element x: Camera 1 is already in use.", "camera busy", "another program"),
        ("ERROR: from element x: Failed to start", "camera stopped", "Failed to start"),
    ],
)
def test_libcamera_faults_are_named(gstreamer, complaint, reason, words):
    if complaint:
        gstreamer(f"echo '{complaint}' >&2")
    with pytest.raises(CameraError, match=words) as caught, Camera("libcamera:") as camera:
        next(camera)
    assert caught.value.reason == reason
