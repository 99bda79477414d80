"""The contract of a simulator's back end. Habitat's half runs where habitat-sim is installed."""

import sys

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image

from experiments.datasets import CLEAN, Datasets, split_scenes
from gmc_ros.errors import GmcError
from gmc_ros.geometry.camera import Camera, camera_mount
from sim_bridge import habitat
from sim_bridge.floor_plan import ROBOT_RADIUS
from sim_bridge.robot import LASER_ANGLES, LOCOBOT_CAMERA, Robot, open_in

needs_habitat = pytest.mark.skipif(not habitat.is_installed(), reason="needs habitat-sim")
BACK_ENDS = ["embedded", pytest.param("habitat", marks=needs_habitat)]
RED, GREEN, BLUE = range(3)
LEVEL = Camera.from_fov(64, 48, 1.0, camera_mount(1.0, 0))
SKEWED = Camera(
    200,
    150,
    np.array([[170, 0, 90], [0, 150, 80], [0, 0, 1.0]]),
    camera_mount(0.4, 0.2, ahead=0.1, yaw=0.1, roll=0.05),
    np.array([-0.1, 0.02, 0, 0, 0]),
)


def hall():
    """Z-up, on a floor at z = 1: 8 by 7 m under a roof, with a picture at x = 2 and a post at y = 1."""

    def solid(low, high, color):
        box = trimesh.creation.box(bounds=[low, high])
        box.visual.vertex_colors = [*color, 255]
        return box

    red_over_blue = np.repeat([[[200, 0, 0]], [[0, 0, 200]]], 8, axis=0).astype(np.uint8)
    picture = trimesh.Trimesh([[2, 1, 1], [2, -1, 1], [2, -1, 2], [2, 1, 2]], [[0, 1, 2], [0, 2, 3]])
    paint = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(red_over_blue))
    picture.visual = trimesh.visual.TextureVisuals([[0, 0], [1, 0], [1, 1], [0, 1]], paint)
    floor, roof = (solid([-4, -3.5, z - 0.1], [4, 3.5, z], [0, 200, 0]) for z in (1, 3.5))
    return trimesh.Scene([floor, roof, picture, solid([-0.1, 1, 1], [0.1, 1.2, 3], [0, 0, 200])])


@pytest.fixture(scope="module", params=BACK_ENDS)
def back_end(request):
    return request.param


@pytest.fixture(scope="module", params=["y-up", "z-up"])
def world(request, back_end, tmp_path_factory):
    path, turn = tmp_path_factory.mktemp("scenes") / "küche 1.glb", -np.pi / 2 * (request.param == "y-up")
    hall().apply_transform(trimesh.transformations.rotation_matrix(turn, [1, 0, 0])).export(path)
    return open_in(back_end, str(path))


def test_a_scene_stands_upright_on_its_floor_with_its_colours_and_textures(world):
    image = world.color(np.zeros(3), LOCOBOT_CAMERA)
    assert image.dtype == np.uint8 and image.shape == (180, 320, 3)
    assert [image[row, 160].argmax() for row in (5, 70, 170)] == [RED, BLUE, GREEN]


def test_y_is_to_the_left_and_yaw_turns_that_way(world):
    ranges = world.scan(np.zeros(3), 0.3, np.radians([0, 20, 90, 180, -90]))
    assert ranges == pytest.approx([2, 2 / np.cos(np.radians(20)), 1, np.inf, np.inf], abs=0.005)
    image = world.color(np.array([0, 0, np.pi / 2 - 0.4]), LEVEL).astype(int)
    assert image[24, 7, BLUE] > 2 * image[24, 7, RED] and image[24, 56, BLUE] < 2 * image[24, 56, RED]


def test_depth_is_in_metres_along_the_optical_axis_and_infinite_where_nothing_is(world):
    assert_allclose(world.depth(np.zeros(3), LEVEL)[26:, 5:-5], 2.0, atol=0.002)
    assert world.depth(np.array([0, 0, np.pi]), LEVEL)[24, 32] == np.inf


@pytest.mark.parametrize("camera", [LOCOBOT_CAMERA, SKEWED], ids=["plain", "skewed"])
def test_pixels_are_where_the_intrinsics_and_the_mount_say(world, camera):
    depth = world.depth(np.zeros(3), camera)
    rays = camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None])
    x, y, z = (camera.position + rays * depth[..., None])[np.isfinite(depth)].T
    picture = (z > 0.05) & (z < 1.2) & (x > 1)
    assert np.abs(z[x < 1.5]).max() < 0.006 and np.abs(x[picture] - 2).max() < 0.01
    assert [y[picture].min(), y[picture].max()] == pytest.approx([-1, 1], abs=0.015)


def test_the_robot_fits_only_on_the_floor_and_clear_of_things(world):
    places = [(0, 0), (1.7, 0), (1.9, 0), (0, 0.7), (0, 0.9), (0, -0.9), (4.5, 0)]
    fits = [world.plan.fits(np.array([x, y, 0])) for x, y in places]
    assert fits == [True, True, False, True, False, True, False]


def test_a_wall_stops_the_robot_and_its_odometry(world):
    robot = Robot(world, severity=0)
    robot.true_pose = np.zeros(3)
    for _ in range(300):
        robot.tick(0.25, 0)
    assert robot.true_pose[0] == pytest.approx(2 - ROBOT_RADIUS, abs=0.05)
    assert robot.odometry == pytest.approx(robot.true_pose) and robot.collisions > 0


@needs_habitat
def test_the_back_ends_agree_on_a_furnished_house(house):
    other, rng = open_in("habitat", "201"), np.random.default_rng(0)
    both = house.plan.reachable
    assert np.mean(other.plan.reachable[other.plan.cells(house.plan.centres[both])]) > 0.93
    assert other.plan.reachable.sum() < 1.05 * both.sum()
    for pose in (house.plan.random_pose(rng, 0.4) for _ in range(5)):
        depths, scans, colors = zip(
            *(
                (
                    w.depth(pose, LOCOBOT_CAMERA),
                    w.scan(pose, 0.27, LASER_ANGLES),
                    w.color(pose, LOCOBOT_CAMERA),
                )
                for w in (house, other)
            ),
            strict=True,
        )
        assert np.isclose(*depths, atol=0.02).mean() > 0.97 and np.isclose(*scans, atol=0.02).mean() > 0.97
        # Only the embedded one lights its scenes, so hues are compared.
        hues = [color / (color.sum(axis=2, keepdims=True) + 1) for color in colors]
        assert np.median(np.abs(hues[0] - hues[1])) < 0.01


def test_a_folder_like_gibsons_is_split_as_the_paper_splits_it(back_end, tmp_path):
    for name, scale in (("Adrian", 1.0), ("Cantwell", 1.5)):
        hall().apply_scale([scale, 0.5, 1]).export(tmp_path / f"{name}.glb")
        (tmp_path / f"{name}.navmesh").touch()  # only this says that so narrow a hall is z-up
    assert split_scenes(tmp_path) == ([tmp_path / "Adrian.glb"], [tmp_path / "Cantwell.glb"])
    walk, true_map = Datasets(tmp_path / "cache", tmp_path, back_end).walk(CLEAN, 0, steps=3)
    assert len(walk.step_ends) == 4 and np.sum(true_map.cells == 0) * 0.05**2 == pytest.approx(42, rel=0.08)


@pytest.mark.parametrize("content", [None, b"", b"not a scene, but long enough to have a header"])
@pytest.mark.parametrize("name", ["embedded", "habitat"])
def test_a_bad_scene_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / "bad.glb").write_bytes(content)
    with pytest.raises(GmcError, match=r"bad\.glb"):
        open_in(name, str(tmp_path / "bad.glb"))


@pytest.mark.parametrize("python", ["/absent/python", sys.executable])
def test_one_line_says_how_to_get_habitat(monkeypatch, capfd, python):
    monkeypatch.delenv(habitat.PYTHON, raising=False)
    if python == sys.executable and habitat.is_installed():
        pytest.skip("this Python has habitat-sim")
    monkeypatch.setenv(habitat.PYTHON, python)
    with pytest.raises(GmcError, match=rf"^{python} [^\n]*conda create[^\n]*$"):
        open_in("habitat", "201")
    assert not capfd.readouterr().err
