"""Bags as users really record them, through the commands."""

import json
import os
import sqlite3
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from recordings import record, without
from rosbags.convert import convert
from rosbags.rosbag2 import StoragePlugin

from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.storage.maps import read_trajectory
from sim_bridge import topics
from sim_bridge.noise import Bias
from sim_bridge.robot import LOCOBOT_CAMERA, Robot


def circling(robot, sensor, seconds, velocity=(0.1, 0.45)):
    published = [(robot.time, *topics.mounts(robot))]
    for _ in range(round(20 * seconds)):
        published.extend((robot.time, *each) for each in topics.tick_messages(robot, sensor))
        robot.tick(*velocity)
    return published


def on(published, ending):
    return [message for _, topic, message in published if topic.endswith(ending)]


def delay(message, seconds):
    whole, nanoseconds = divmod(message.header.stamp.nanosec + round(seconds * 1e9), 10**9)
    stamp = replace(message.header.stamp, sec=message.header.stamp.sec + whole, nanosec=nanoseconds)
    message.header = replace(message.header, stamp=stamp)


@pytest.fixture
def mapped(gmc, tmp_path):
    """Maps messages or a bag, and returns the results' folder."""
    numbers = iter(range(99))

    def run(bag, *options):
        name = str(next(numbers))
        path = bag if isinstance(bag, Path) else record(tmp_path / f"bag{name}", bag)
        assert gmc("map", path, *options, "-o", tmp_path / name) is None
        return tmp_path / name

    return run


@pytest.fixture
def lasered(house):
    return circling(Robot(house), "scan", 12)


def path_of(folder, name="trajectory"):
    return read_trajectory(folder / f"{name}.tum")[1]


def run_of(folder):
    return json.loads((folder / "summary.json").read_text())["runs"][0]


def cells(folder, grey):
    image = cv2.imread(str(folder / "map.pgm"), cv2.IMREAD_UNCHANGED)[::-1]
    return Occupancy(
        image, np.array(yaml.safe_load((folder / "map.yaml").read_text())["origin"][:2])
    ).centres(image == grey)


def share_on_walls(folder, house):
    points = se2.apply(Robot(house).true_pose, cells(folder, 0))
    return np.mean(house.plan.clearance[house.plan.cells(points)] < 0.1)


@pytest.mark.parametrize("kind", ["mcap", "db3", "bag"])
def test_a_bag_cut_short_by_a_power_loss_is_read_as_far_as_it_goes(mapped, short, tmp_path, kind):
    bag = record(tmp_path / "cut", short, StoragePlugin.SQLITE3 if kind == "db3" else StoragePlugin.MCAP)
    whole, file = path_of(mapped(bag), "odometry"), bag / f"cut.{kind}"
    if kind == "bag":
        convert([bag], file, "sqlite3", 8, None, "file", topics.TYPES, None, [], [], [], [])
    (bag / "metadata.yaml").unlink()
    os.truncate(file, int(0.7 * file.stat().st_size))
    salvaged = mapped(file if kind == "bag" else bag)
    assert 0.5 * len(whole) < len(part := path_of(salvaged, "odometry")) < 0.75 * len(whole)
    assert part == pytest.approx(whole[: len(part)], abs=1e-6)
    assert any("cut short" in reason for reason in run_of(salvaged)["dropped_messages"])


def test_a_humble_bag_without_definitions_opens(mapped, lasered, tmp_path):
    bag = record(tmp_path / "humble", lasered, StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(bag / "humble.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;")
    assert not run_of(mapped(bag))["dropped_messages"]


def test_tf_serves_where_odometry_was_not_recorded(mapped, lasered):
    assert path_of(mapped(without(lasered, "odom"))) == pytest.approx(path_of(mapped(lasered)), abs=0.01)


def test_a_given_mount_and_field_of_view_serve_where_tf_and_calibration_are_missing(
    gmc, mapped, short, house, tmp_path
):
    for info in on(short, "camera_info"):
        info.k = info.p = 0 * info.p
        info.k = info.k[:9]
    bag = record(tmp_path / "bare", without(short, "tf_static"))
    assert "--height and --tilt" in gmc("map", bag, "-o", tmp_path / "out")
    assert "--fov" in gmc("map", bag, "--height", 0.55, "--tilt", 15, "-o", tmp_path / "out")
    (tmp_path / "robot.yaml").write_text("camera: {height: 0.55, tilt: 15, ahead: 0.09}")
    assert share_on_walls(mapped(bag, "--robot", tmp_path / "robot.yaml", "--fov", 69), house) > 0.8


@pytest.mark.parametrize(("width", "height", "bend"), [(640, 480, 0), (1280, 720, -0.2), (250, 250, 0.1)])
def test_any_camera_maps_by_its_own_info(mapped, house, width, height, bend):
    camera = Camera.from_fov(width, height, np.radians(65), LOCOBOT_CAMERA.mount)
    robot = Robot(house, camera=replace(camera, distortion=np.array([bend, 0, 0, 0, 0])))
    assert share_on_walls(mapped(circling(robot, "rgb", 0.7, (0, 0.7))), house) > 0.8


def test_the_robots_own_arm_is_masked_out(mapped, short, house, tmp_path):
    for image in on(short, "image_raw"):
        image.data.reshape(180, 320, 3)[135:, 120:200] = 0
    (tmp_path / "arm.yaml").write_text("camera: {mask: [[[0.36, 1], [0.36, 0.73], [0.64, 0.73], [0.64, 1]]]}")
    plain, masked = mapped(short[:40]), mapped(short[:40], "--robot", tmp_path / "arm.yaml")
    assert share_on_walls(masked, house) > 0.8 and len(cells(masked, 254)) > 1.1 * len(cells(plain, 254))


def test_padded_bgr_maps_the_same_and_bad_frames_are_dropped_with_their_reasons(mapped, short):
    clean = (mapped(short) / "map.pgm").read_bytes()
    for image in on(short, "image_raw"):
        rows = np.pad(image.data.reshape(180, 320, 3)[..., ::-1].reshape(180, -1), ((0, 0), (0, 2)))
        image.data, image.step, image.encoding = rows.ravel(), 962, "bgr8"
    assert (mapped(short) / "map.pgm").read_bytes() == clean
    cut, unknown, huge, *_ = on(short, "image_raw")
    cut.data, unknown.encoding, huge.width = cut.data[:-9], "nv99", 50_000
    reasons = " ".join(run_of(mapped(short))["dropped_messages"])
    assert all(reason in reasons for reason in ("less data", "nv99", "at most 8192 pixels"))


def test_invalid_first_poses_are_rejected_and_the_map_starts_at_the_first_valid_one(mapped, house):
    robot = Robot(house)
    robot.odometry = np.array([40, -25, np.radians(170)])
    published = circling(robot, "scan", 5)
    far, nowhere, unturned, *_ = (message.pose.pose for message in on(published, "odom"))
    far.position.x, nowhere.position.y, unturned.orientation.z, unturned.orientation.w = 7e9, np.nan, 0.0, 0.0
    folder = mapped(published)
    assert list(run_of(folder)["dropped_messages"].values()) == [3]
    assert path_of(folder)[0] == pytest.approx([0, 0, 0], abs=0.005) and np.abs(cells(folder, 254)).max() < 12


def test_the_map_grows_backwards_without_moving_and_always_holds_the_robot(mapped, lasered):
    scans, backing = on(lasered, "scan"), without(lasered, "tf")
    for index, message in enumerate(on(backing, "odom")):
        message.pose.pose.position.x, message.pose.pose.position.y = -30 * index / 239, 0.0
        message.pose.pose.orientation.z, message.pose.pose.orientation.w = 0.0, 1.0
    for scan in scans:
        scan.ranges[:] = np.inf
    scans[0].ranges[175:186] = 1.32
    folder = mapped(backing)
    assert cells(folder, 0)[:, 0] == pytest.approx(1.325, abs=0.01)
    assert cells(folder, 205)[:, 0].min() < -30.5 and cells(folder, 254)[:, 0].min() < -29


@pytest.mark.parametrize("seconds", [2, 7200])
def test_clocks_that_disagree_are_an_error_with_the_offset(gmc, lasered, tmp_path, seconds):
    for message in on(lasered, "odom"):
        delay(message, -seconds + 9000)
    for message in on(lasered, "scan"):
        delay(message, 9000)
    assert f"stamped {seconds}.0 s ahead of" in gmc(
        "adapt", record(tmp_path / "bag", lasered), "-o", tmp_path / "out"
    )


@pytest.mark.parametrize("seconds", [0.15, 0.5])
def test_stamps_that_lag_are_found_and_applied(gmc, mapped, recording, tmp_path, seconds, no_lessons):
    published = deepcopy(recording[0])
    for message in on(published, "image_raw"):
        delay(message, seconds)
    assert gmc("adapt", record(tmp_path / "late", published), "-o", tmp_path / "learned") is None
    learned = json.loads((tmp_path / "learned/summary.json").read_text())["calibration"]
    assert learned["time_offset_s"] == pytest.approx(-seconds, abs=0.02)
    path = path_of(mapped(published[:2000], "--calibration", tmp_path / "learned"))
    assert path == pytest.approx(se2.between(recording[1][0], recording[1][: len(path)]), abs=0.08)


def test_a_clock_that_steps_back_is_warned_of_once_and_the_rest_is_mapped(mapped, lasered):
    whole = path_of(mapped(lasered))
    for message in (*on(lasered, "odom")[121:], *on(lasered, "scan")[31:]):
        delay(message, -60)
    folder = mapped(lasered)
    assert run_of(folder)["dropped_messages"]["the clock stepped back 60 s; mapping carries on"] == 1
    assert path_of(folder)[-1] == pytest.approx(whole[-1], abs=0.02)


def test_odometry_that_stalls_and_catches_up_is_no_reset(mapped, lasered):
    whole, odometry = path_of(mapped(lasered)), on(lasered, "odom")
    for message in odometry[101:165]:
        message.pose = odometry[100].pose
    assert path_of(mapped(lasered))[-1] == pytest.approx(whole[-1], abs=0.05)


@pytest.mark.parametrize(("bias", "adopted"), [(Bias(), False), (Bias(left=-0.05, right=-0.05), True)])
def test_perfect_odometry_is_kept_and_an_opposite_bias_is_learned(gmc, house, tmp_path, bias, adopted):
    bag = record(tmp_path / "bag", circling(Robot(house, severity=0, bias=bias), "scan", 20, (0, 0.5)))
    assert gmc("adapt", bag, "-o", tmp_path / "out") is None
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["verdict"].startswith("Adopted") == adopted
    assert summary["calibration"]["head"][2][1] == pytest.approx(0.053 * adopted, abs=0.003)
