import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera, camera_mount
from sim_bridge.noise import WheelNoise
from sim_bridge.robot import LOCOBOT_CAMERA, Robot, open_world
from sim_bridge.world import ROBOT_RADIUS


@pytest.mark.parametrize(("ticks", "severity"), [(1, 1), (8, 1), (8, 3)])
def test_a_left_turn_has_the_locobots_errors_at_any_tick_rate(ticks, severity):
    noise = WheelNoise(np.random.default_rng(0), severity)
    twists = np.array([[noise.move(0, np.radians(10) / ticks) for _ in range(ticks)] for _ in range(1000)])
    true, reported = (np.array([se2.integrate(turn)[-1] for turn in twists[:, :, kind]]) for kind in (0, 1))
    units = [1000, 1000, np.degrees(1)]
    assert_allclose(true.mean(axis=0) * units, [-1.5, 19.6, 11.26], rtol=0.01, atol=0.2)
    assert_allclose(true.std(axis=0) * units, [2.0, 1.6, 0.42], rtol=0.15)
    assert_allclose((reported - true).mean(axis=0) * units / severity, [2.0, 19.6, 0.198], rtol=0.08)
    assert_allclose((reported - true).std(axis=0) * units / severity, [1.4, 1.6, 0.084], rtol=0.15)


def test_severity_zero_is_perfect_odometry():
    assert_allclose(*WheelNoise(np.random.default_rng(0), 0).move(0.01, -0.02))


def test_a_seed_gives_the_same_house_and_another_seed_another():
    first, again, other = (Robot(open_world(seed)).color() for seed in ("5", "5", "6"))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(220, 226))
def test_the_robot_can_reach_nearly_all_open_floor_of_a_house(seed):
    plan = open_world(str(seed)).plan
    assert plan.reachable[plan.clearance > 0.4].mean() > 0.9


def test_depth_is_measured_along_the_optical_axis(room):
    level = Camera.from_fov(64, 48, 1.0, camera_mount(1.0, 0))
    assert_allclose(room.depth(np.zeros(3), level)[:24], 2.0, atol=1e-4)


def test_a_wall_stops_the_robot_and_its_odometry(room):
    robot = Robot(room, severity=0)
    robot.true_pose = np.zeros(3)
    for _ in range(300):
        robot.tick(0.25, 0)
    assert robot.true_pose[0] == pytest.approx(2 - ROBOT_RADIUS, abs=0.04)
    assert robot.odometry == pytest.approx(robot.true_pose)
    assert robot.collisions > 0


def test_a_glb_stands_upright_on_its_floor_with_its_colours_and_textures(tmp_path):
    floor = trimesh.creation.box(bounds=[[-3, 0.9, -3], [3, 1.0, 3]])
    floor.visual.vertex_colors = [0, 200, 0, 255]
    red_over_blue = np.repeat([[[200, 0, 0]], [[0, 0, 200]]], 8, axis=0).astype(np.uint8)
    # In glTF's axes: a picture 1 m high, on the floor, 2 m along +x.
    picture = trimesh.Trimesh([[2, 1, -1], [2, 1, 1], [2, 2, 1], [2, 2, -1]], [[0, 1, 2], [0, 2, 3]])
    uv = [[0, 0], [1, 0], [1, 1], [0, 1]]
    picture.visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(red_over_blue))
    trimesh.Scene([floor, picture]).export(tmp_path / "scene.glb")

    world = open_world(str(tmp_path / "scene.glb"))
    image = world.color(np.zeros(3), LOCOBOT_CAMERA)
    assert [image[row, 160].argmax() for row in (5, 70, 170)] == [0, 2, 1]
    assert world.scan(np.zeros(3), 0.3, np.array([0, np.pi])) == pytest.approx([2, np.inf])
    assert [world.fits(np.array([x, 0, 0])) for x in (0, 1.9, 3.5)] == [True, False, False]


@pytest.mark.parametrize("content", [None, b"", b"not a scene, but long enough to have a header"])
def test_a_bad_scene_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.glb").write_bytes(content)
    with pytest.raises(GmcError, match=r"bad\.glb"):
        open_world(str(tmp_path / "bad.glb"))
