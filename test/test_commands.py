import json
import re
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from threading import current_thread, main_thread

import cv2
import numpy as np
import pytest
from evo.tools.file_interface import read_tum_trajectory_file
from recordings import record, without
from rosbags.convert import convert
from rosbags.rosbag2 import StoragePlugin

from experiments.real_bags import score
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.perception.sensing import floor_probability
from gmc_ros.pipeline import Pipeline
from gmc_ros.storage.bags import open_bag
from gmc_ros.storage.maps import read_trajectory
from gmc_ros.storage.messages import planar_pose
from sim_bridge import topics
from sim_bridge.robot import Robot
from sim_bridge.scoring import median_error

MAP_OUTPUT = {
    "map.yaml",
    "map.pgm",
    "places.safetensors",
    "trajectory.tum",
    "odometry.tum",
    "summary.json",
    "report.html",
}


def test_adapting_then_mapping_an_rgb_bag_corrects_its_path(gmc, recording, tmp_path, no_lessons):
    published, truth = recording
    bag = record(tmp_path / "<i>bag", published)
    assert gmc("adapt", bag, "-o", tmp_path / "learned") is None
    assert gmc("map", bag, "--calibration", tmp_path / "learned", "-o", tmp_path / "after") is None
    assert gmc("map", bag, "-o", tmp_path / "before") is None

    assert {path.name for path in (tmp_path / "after").iterdir()} == MAP_OUTPUT
    before, after = (read_trajectory(tmp_path / name / "odometry.tum")[1] for name in ("before", "after"))
    assert np.all(median_error(after, truth) < median_error(before, truth) / 4)
    for name in ("before", "after"):
        tracked = read_trajectory(tmp_path / name / "trajectory.tum")[1]
        assert np.all(median_error(tracked, truth) < median_error(before, truth) / 4)
    trajectory = read_tum_trajectory_file(tmp_path / "after/odometry.tum")
    assert trajectory.check()[0] and trajectory.num_poses == len(truth)

    page = (tmp_path / "learned/report.html").read_text(encoding="utf-8")
    assert re.search(r"Left turns read 3\.\d % too large", page)
    assert page.count('alt="Map and path') == page.count('alt="Outward and return legs') == 2
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "&lt;i&gt;bag" in page and "<i>" not in page


def test_the_example_adapts_a_head_of_its_own(recording, tmp_path):
    published, truth = recording
    command = [sys.executable, Path(__file__).parent.parent / "examples/own_head.py"]
    said = subprocess.check_output([*command, record(tmp_path / "bag", published)], text=True)
    raw = planar_pose(published[-1][2].pose.pose)
    before, after = (
        np.abs(se2.difference(end, se2.between(truth[0], truth[-1])))
        for end in (raw, np.array(said.split()[-3:], float))
    )
    assert said.startswith("Adopted") and np.linalg.norm(after) < np.linalg.norm(before) / 2


def test_every_kind_of_bag_gives_the_same_map(gmc, short, tmp_path):
    mcap, sqlite = record(tmp_path / "mcap", short), record(tmp_path / "sqlite", short, StoragePlugin.SQLITE3)
    ros1 = tmp_path / "ros1.bag"
    convert([mcap], ros1, "sqlite3", 8, None, "file", topics.TYPES, None, [], [], [], [])
    maps = []
    for index, bag in enumerate([mcap, sqlite, ros1, mcap / "mcap.mcap", sqlite / "sqlite.db3"]):
        assert gmc("map", bag, "-o", tmp_path / f"out{index}") is None
        maps.append((tmp_path / f"out{index}/map.pgm").read_bytes())
    assert len(set(maps)) == 1 and maps[0].count(254) > 500


def test_reading_ahead_changes_nothing_but_the_thread_that_perceives(short, tmp_path, monkeypatch):
    for _, _, image in [each for each in short if each[1].endswith("image_raw")][15::9]:
        image.encoding = "unknown"
    bag, in_main, played = record(tmp_path / "bag", short), [], []

    def watched(*arguments):
        in_main.append(current_thread() is main_thread())
        return floor_probability(*arguments)

    monkeypatch.setattr("gmc_ros.perception.sensing.floor_probability", watched)
    for cores in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        in_main.clear()
        with open_bag(bag) as opened:
            feed = opened.play(Pipeline())
        played.append((feed.dropped, np.array(feed.pipeline.localizer.keyframe_poses).tolist()))
    assert played[0] == played[1] and feed.dropped
    assert np.mean(in_main) < 0.4


def test_compressed_images_serve_as_well(gmc, short, tmp_path):
    def compressed(stamp, topic, message):
        if not topic.endswith("image_raw"):
            return stamp, topic, message
        _, png = cv2.imencode(".png", message.data.reshape(180, 320, 3)[..., ::-1])
        kind = topics.TYPES.types["sensor_msgs/msg/CompressedImage"]
        return stamp, f"{topic}/compressed", kind(message.header, "rgb8; png compressed bgr8", png.ravel())

    for name, published in (("raw", short), ("png", [compressed(*each) for each in short])):
        assert gmc("map", record(tmp_path / name, published), "-o", tmp_path / f"{name}_out") is None
    assert (tmp_path / "raw_out/map.pgm").read_bytes() == (tmp_path / "png_out/map.pgm").read_bytes()


@pytest.mark.parametrize("command", ["adapt", "map"])
@pytest.mark.parametrize(
    ("missing", "named"),
    [
        (("odom", "tf"), "no odometry topic: record it"),
        ("image_raw", "no camera or laser topic: record one"),
        ("camera_info", "record /camera/color/camera_info"),
        ("tf_static", "no transform from 'base_link' to 'camera_color_optical_frame'"),
    ],
)
def test_what_is_missing_is_named_in_one_line_and_nothing_is_written(
    gmc, short, tmp_path, command, missing, named
):
    error = gmc(command, record(tmp_path / "bag", without(short, missing)), "-o", tmp_path / "out")
    assert named in error and "\n" not in error
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]


def test_a_missing_or_damaged_file_fails_with_one_line(tmp_path):
    (tmp_path / "junk.mcap").write_bytes(b"junk" * 100)
    for name in ("absent", "junk.mcap"):
        ended = subprocess.run(
            ["gmc", "map", name, "-o", "out"], cwd=tmp_path, capture_output=True, text=True
        )
        assert ended.returncode == 1
        assert re.fullmatch(f"error: {name} .*\n", ended.stderr)
    assert not (tmp_path / "out").exists()


def test_two_odometries_are_a_question(gmc, short, tmp_path):
    twice = short + [(stamp, "wheel/odom", message) for stamp, topic, message in short if topic == "odom"]
    bag = record(tmp_path / "bag", twice)
    assert "--odometry /odom or /wheel/odom" in gmc("map", bag, "-o", tmp_path / "out")
    assert gmc("map", bag, "--odometry", "wheel/odom", "-o", tmp_path / "out") is None


def test_invalid_odometry_is_dropped_and_counted(gmc, short, tmp_path):
    indices = [index for index, (_, topic, _) in enumerate(short) if topic == "odom"]
    stamp, topic, odometry = short[indices[20]]
    nowhere = replace(odometry.pose.pose, position=replace(odometry.pose.pose.position, x=float("nan")))
    short[indices[20]] = stamp, topic, replace(odometry, pose=replace(odometry.pose, pose=nowhere))
    assert gmc("map", record(tmp_path / "bag", short), "-o", tmp_path / "out") is None
    assert len(read_trajectory(tmp_path / "out/trajectory.tum")[0]) == len(indices) - 1
    (run,) = json.loads((tmp_path / "out/summary.json").read_text())["runs"]
    assert list(run["dropped_messages"].values()) == [1]


def test_a_stray_stamp_and_a_huge_jump_in_odometry_leave_the_path_whole(gmc, short, tmp_path):
    spoilt = deepcopy(short)
    odometry = [message for _, topic, message in spoilt if topic == "odom"]
    odometry[30].header = replace(odometry[30].header, stamp=replace(odometry[30].header.stamp, sec=10**9))
    for message in odometry[80:]:
        message.pose.pose.position.x += 5000
    for name, published in (("clean", short), ("spoilt", spoilt)):
        assert gmc("map", record(tmp_path / name, published), "-o", tmp_path / f"{name}_out") is None
    clean, mended = (
        read_trajectory(tmp_path / name / "trajectory.tum")[1] for name in ("clean_out", "spoilt_out")
    )
    assert len(mended) == len(clean) - 1
    assert mended[-1] == pytest.approx(clean[-1], abs=0.04)


def test_nothing_to_learn_is_a_result_and_is_never_overwritten(gmc, short, tmp_path, capsys):
    bag = record(tmp_path / "bag", short[:40])
    assert gmc("adapt", bag, "-o", tmp_path / "out") is None
    assert "Nothing to learn" in capsys.readouterr().out
    assert gmc("map", bag, "--calibration", tmp_path / "out", "-o", tmp_path / "map") is None
    assert "already exists" in gmc("adapt", bag, "-o", tmp_path / "out")


def test_a_laser_beside_the_camera_is_kept_to_teach_it(house, drive, tmp_path):
    robot = Robot(house)
    published = [(robot.time, *topics.mounts(robot))]

    def keep(robot):
        published.extend((robot.time, *each) for each in topics.tick_messages(robot, "rgb"))
        published.extend(
            (robot.time, *each) for each in topics.tick_messages(robot, "scan") if each[0] == "scan"
        )

    drive(robot, "scan", trips=1, steps=5, on_tick=keep)
    with open_bag(record(tmp_path / "bag", published)) as bag:
        kept = bag.play(Pipeline(), with_ranges=True).pipeline.record
    assert len(kept.ranges) >= len(kept.keyframes) - 1 > 10 and len(kept.ranges[0].observation.far) == 360


def test_preview_writes_a_mask_of_each_pictures_size_and_an_overlay(gmc, house, tmp_path):
    camera = Camera.from_fov(500, 300, np.radians(70), camera_mount(0.5, np.radians(15)))
    image, floor = house.labelled_color(Robot(house).true_pose, camera)
    cv2.imwrite(str(tmp_path / "küche 1.png"), cv2.cvtColor(image, cv2.COLOR_RGB2BGRA))
    (tmp_path / "notes.jpg").write_text("not a picture")
    options = ["--height", 0.5, "--tilt", 15, "--fov", 70, "-o", tmp_path / "out"]
    assert "notes.jpg is not a readable" in gmc(
        "preview", tmp_path / "küche 1.png", tmp_path / "notes.jpg", *options
    )
    assert "same name" in gmc("preview", tmp_path / "notes.jpg", tmp_path / "notes.png", *options)
    assert not (tmp_path / "out").exists()
    assert gmc("preview", tmp_path / "küche 1.png", *options) is None
    mask = cv2.imread(str(tmp_path / "out/küche 1.floor.png"), cv2.IMREAD_UNCHANGED)
    assert set(np.unique(mask)) == {0, 255} and np.mean((mask > 0) == floor) > 0.96
    assert cv2.imread(str(tmp_path / "out/küche 1.overlay.jpg")).shape == image.shape
    assert "already exists" in gmc("preview", tmp_path / "küche 1.png", *options)


def test_freiburgs_real_odometry_is_corrected(gmc, shared, tmp_path):
    bag = shared / "bags/fr101"
    assert gmc("adapt", bag, "-o", tmp_path / "learned") is None
    assert gmc("map", bag, "--calibration", tmp_path / "learned", "-o", tmp_path / "map") is None
    assert score(tmp_path / "map/odometry.tum", shared / "bags/fr101.reference.tum") < 1.2


def test_an_untouched_turtlebot_bag_maps_with_no_flags(gmc, shared, tmp_path):
    assert gmc("map", shared / "bags/turtlebot4", "-o", tmp_path) is None
    image = cv2.imread(str(tmp_path / "map.pgm"), cv2.IMREAD_UNCHANGED)
    assert np.sum(image == 254) > 8 * np.sum(image == 0) > 4000
    assert len(read_trajectory(tmp_path / "trajectory.tum")[0]) == 920
