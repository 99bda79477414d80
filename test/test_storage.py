import gzip
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.errors import GmcError
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.floor_network import FloorNetwork
from gmc_ros.perception.vision import shipped_vision
from gmc_ros.settings import RobotSettings
from gmc_ros.storage import formats, messages
from gmc_ros.storage.calibrations import CALIBRATION as CALIBRATION_FILE
from gmc_ros.storage.calibrations import load_calibration
from gmc_ros.storage.files import staged
from gmc_ros.storage.formats import Identity, Learned
from gmc_ros.storage.robots import load_settings
from sim_bridge.robot import Robot

CONFIG = Path(__file__).parent.parent / "config"
IDENTITY = Identity("base_link", "rgb")
CALIBRATION = Calibration.from_parameters(np.arange(1, 13) / 100, np.arange(1, 7).reshape(3, 2) / 1e4)
LEARNED = Learned(IDENTITY, Adaptation(CALIBRATION, True, "Adopted."), 12.5)
SAVE_FOR_EVER = f"""
from itertools import cycle
from pathlib import Path
from gmc_ros.storage.files import staged
print(flush=True)
for data in cycle([Path(name).read_bytes() for name in "10"]):
    with staged(Path("memory")) as folder:
        (folder / "{CALIBRATION_FILE}").write_bytes(data)
"""


def image(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    layout = {"height": pixels.shape[0], "width": pixels.shape[1], "step": rows.shape[1]}
    return SimpleNamespace(
        encoding=encoding, is_bigendian=pixels.dtype.byteorder == ">", data=rows.ravel(), **layout
    )


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 5))
def test_padded_bgr_gives_the_same_pixels_as_tight_rgb(height, width, padding):
    rgb = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    assert np.array_equal(messages.color_of(image(rgb[..., ::-1].copy(), "bgr8", padding)), rgb)
    assert np.array_equal(messages.color_of(image(rgb, "rgb8", padding)), rgb)


def test_depth_comes_out_in_metres():
    millimetres = np.full((4, 5), 1500, np.uint16)
    png = np.concatenate([np.zeros(12, np.uint8), cv2.imencode(".png", millimetres)[1].ravel()])
    compressed = SimpleNamespace(format="16UC1; compressedDepth png", data=png)
    for message in (image(millimetres.astype(">u2"), "16UC1", 2), compressed):
        assert messages.depth_of(message) == pytest.approx(millimetres / 1000)


def test_unreadable_images_give_their_reason():
    truncated = image(np.zeros((4, 4, 3), np.uint8), "rgb8")
    truncated.data = truncated.data[:-1]
    unknown = image(np.zeros((4, 4), np.uint8), "nv99")
    garbled = SimpleNamespace(format="jpeg", data=b"junk")
    for message, reason in ((truncated, "less data"), (unknown, "nv99"), (garbled, "cannot be decoded")):
        with pytest.raises(GmcError, match=reason):
            messages.color_of(message)


@pytest.mark.parametrize("sensor", ["rgb", "scan"])
def test_a_trip_survives_the_wire(house, drive, sensor):
    (record,) = drive(Robot(house), sensor, trips=1, steps=5)
    trip = formats.decode_trip(formats.encode_trip(replace(record, faults=[1.5])), "a trip")
    assert np.array_equal(CALIBRATION.path(trip), CALIBRATION.path(record)) and trip.faults == [1.5]
    for sent, received in zip(record.keyframes, trip.keyframes, strict=True):
        assert np.array_equal(received.flow, sent.flow)
        assert (received.stamp, received.jpeg) == (sent.stamp, sent.jpeg)
        np.testing.assert_equal(vars(received.observation.view(0.01)), vars(sent.observation.view(0.01)))


def test_a_calibration_of_format_1_opens_whole():
    learned = load_calibration(Path(__file__).with_name("calibration_v1.safetensors"))
    assert (learned.identity, learned.adaptation.verdict, learned.until) == (IDENTITY, "Adopted.", 12.5)
    assert np.array_equal(learned.adaptation.calibration.parameters, CALIBRATION.parameters)
    assert np.array_equal(learned.adaptation.calibration.noise, CALIBRATION.noise)


def test_a_calibration_of_format_2_opens_whole_with_its_vision():
    data = gzip.decompress(Path(__file__).with_name("calibration_v2.safetensors.gz").read_bytes())
    calibration = formats.decode_learned(data, "mine").adaptation.calibration
    assert np.array_equal(calibration.parameters, CALIBRATION.parameters)
    names = FloorNetwork().state_dict()
    assert all(
        (weight == place % 7).all() for place, weight in enumerate(map(calibration.vision.weights.get, names))
    )


def test_adapted_vision_is_stored_and_serves_only_the_camera():
    seeing = replace(LEARNED.adaptation, calibration=replace(CALIBRATION, vision=shipped_vision()))
    stored = formats.decode_learned(formats.encode_learned(replace(LEARNED, adaptation=seeing)), "mine")
    images = np.random.default_rng(0).integers(0, 256, (1, 128, 160, 3), np.uint8)
    floors = stored.calibration_for(IDENTITY, "mine").vision.floor_probabilities(images)
    assert np.array_equal(floors, shipped_vision().floor_probabilities(images))
    assert stored.calibration_for(Identity("base_link", "depth"), "mine").vision is None


def test_a_damaged_or_newer_calibration_is_refused_by_name():
    data = formats.encode_learned(LEARNED)
    for bad in (b"", data[:-9], data[:20]):
        with pytest.raises(GmcError, match="mine is damaged"):
            formats.decode_learned(bad, "mine")
    with pytest.raises(GmcError, match="mine has format version 9"):
        formats.decode_learned(data.replace(b'"version": 2', b'"version": 9'), "mine")


def test_a_calibration_serves_only_its_robot_and_its_sensor_part_only_that_sensor():
    with pytest.raises(GmcError, match="'base_link', not 'other'"):
        LEARNED.calibration_for(Identity("other", "rgb"), "mine")
    for_laser = LEARNED.calibration_for(Identity("locobot/base_footprint", "scan"), "mine")
    assert np.array_equal(for_laser.parameters, [*CALIBRATION.parameters[:9], 0, 0, 0])


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    with pytest.raises(GmcError, match="No space"), staged(tmp_path / "new/results") as folder:
        (folder / "map.yaml").write_text("half")
        raise OSError(28, "No space left on device")
    assert not list(tmp_path.iterdir())


def test_killed_while_saving_it_leaves_the_old_or_the_new_calibration_whole(tmp_path):
    seeing = replace(LEARNED.adaptation, calibration=replace(CALIBRATION, vision=shipped_vision()))
    versions = [
        formats.encode_learned(replace(LEARNED, adaptation=seeing, until=until)) for until in (1.0, 2.0)
    ]
    for until, data in enumerate(versions):
        (tmp_path / f"{until}").write_bytes(data)
    target, found = tmp_path / "memory" / CALIBRATION_FILE, set()
    target.parent.mkdir()
    target.write_bytes(versions[0])
    for delay in np.random.default_rng(0).uniform(0, 0.08, 50):
        with subprocess.Popen(
            [sys.executable, "-c", SAVE_FOR_EVER], cwd=tmp_path, stdout=subprocess.PIPE
        ) as saver:
            saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        found.add(load_calibration(target).until)
    assert found == {1.0, 2.0}


def test_the_template_shows_the_defaults_and_every_preset_differs_from_them():
    loaded = {path.stem: load_settings(path) for path in CONFIG.glob("*.yaml")}
    assert [name for name, settings in loaded.items() if settings == RobotSettings()] == ["template"]
    assert len(loaded) == 6


def test_a_preset_is_found_by_name_in_the_first_workspace_that_has_it(tmp_path, monkeypatch):
    for workspace, speed in (("overlay", 0.1), ("underlay", 0.2)):
        (config := tmp_path / workspace / "share/gmc_ros/config").mkdir(parents=True)
        (config / "rover.yaml").write_text(f"driving: {{speed: {speed}}}")
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path / 'overlay'}:{tmp_path / 'underlay'}")
    assert load_settings("rover").driving.speed == 0.1
    with pytest.raises(GmcError, match=r"cannot read rower .* or one of .*rover"):
        load_settings("rower")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("driving: {sped: 0.1}", "driving.sped: there is no such setting"),
        ("driving: {speed: 3}", "driving.speed"),
        ("a: [", "not valid YAML"),
        ("driving: {speed: 0.1}\ndriving: {steps: 9}", "'driving' is given twice in .*robot.yaml., line 2"),
        ("camera: {tilt: 15}", "camera: tilt and ahead .* only together with height"),
        ("camera: {mask: [[0.3, 1], [0.5, 0.8], [0.7, 1]]}", r"\(camera.mask: a list in \[ \] is missing\)"),
        ("topics: {rgb: 'my camera'}", "topics.rgb"),
        ("hazards: {bump: {topic: b, type: Bump, field: on}}", "hazards.bump.type"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, named):
    (tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(GmcError, match=named):
        load_settings(tmp_path / "robot.yaml")
