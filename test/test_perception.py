import os
import subprocess
import sys

import numpy as np
import pytest

from experiments.floor.quality import range_errors
from experiments.vision.map_quality import true_view
from gmc_ros.geometry import se2
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.vision import WEIGHTS
from sim_bridge.robot import LASER_ANGLES, LOCOBOT_CAMERA, TURTLEBOT4_CAMERA, open_world

POSE = np.array([0.3, 0.2, 0.3])


@pytest.mark.parametrize(
    "look",
    [
        lambda room: true_view(room, POSE, LOCOBOT_CAMERA),
        lambda room: true_view(room, POSE, TURTLEBOT4_CAMERA),
        lambda room: RangeFan.from_depth(room.depth(POSE, LOCOBOT_CAMERA), LOCOBOT_CAMERA),
        lambda room: RangeFan.from_scan(room.scan(POSE, 0.3, LASER_ANGLES), LASER_ANGLES, np.eye(4)),
    ],
    ids=["rgb", "low rgb", "depth", "scan"],
)
def test_every_sensor_puts_the_walls_in_the_same_place(room, look):
    view = look(room)
    beyond_wall = np.max(np.abs(se2.apply(POSE, view.far[view.hit])) - [2, 1.5], axis=1)
    assert view.hit.mean() > 0.95
    assert np.abs(beyond_wall).max() < 0.03
    assert abs(beyond_wall.mean()) < 0.003


def test_a_wall_whose_foot_is_below_the_image_gives_no_range_and_no_free_floor(room):
    view = true_view(room, np.array([1.5, 0, 0]), LOCOBOT_CAMERA)
    assert not view.hit.any()
    assert np.array_equal(view.near, view.far)


def test_floor_up_to_the_horizon_is_no_obstacle():
    view = FloorEdge.from_probability(np.ones((128, 160), np.float32), LOCOBOT_CAMERA).view()
    assert not view.hit.any()
    assert np.linalg.norm(view.far, axis=1).max() < 5.2


def test_depth_without_a_single_reading_sees_nothing():
    view = RangeFan.from_depth(np.zeros((180, 320)), LOCOBOT_CAMERA)
    assert not view.hit.any()
    assert np.array_equal(view.near, view.far)


def test_an_upside_down_laser_is_mirrored():
    view = RangeFan.from_scan(np.array([2.0]), np.array([np.pi / 2]), np.diag([1.0, -1, -1, 1]))
    assert view.far[0] == pytest.approx([0, -2])


def test_the_networks_runtime_keeps_no_telemetry(tmp_path):
    program = (
        "import numpy, gmc_ros.perception.sensing as sensing;"
        "sensing.floor_probability(numpy.zeros((9, 9, 3), 'u1'))"
    )
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    environment.pop("ORT_DISABLE_TELEMETRY", None)
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert not list(tmp_path.iterdir())


def test_the_shipped_network_finds_the_floor_edge_in_unseen_houses():
    errors = range_errors([open_world(str(seed)) for seed in range(210, 218)], views_each=10)
    assert np.median(errors) < 0.01
    assert np.mean(np.array(errors) < 0.1) > 0.85
    assert WEIGHTS.stat().st_size < 20e6
