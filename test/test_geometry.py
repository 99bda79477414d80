from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.geometry.frame_tree import FrameTree

poses = st.tuples(st.floats(-50, 50), st.floats(-50, 50), st.floats(-3.1, 3.1)).map(np.array)


@given(poses, poses, poses)
def test_composition_is_associative(a, b, c):
    assert_allclose(se2.compose(se2.compose(a, b), c), se2.compose(a, se2.compose(b, c)), atol=1e-9)


@given(poses, poses)
def test_between_and_inverse_undo_composition(a, b):
    assert_allclose(se2.between(a, se2.compose(a, b)), b, atol=1e-9)
    assert_allclose(se2.compose(a, se2.inverse(a)), 0, atol=1e-9)


@given(poses)
def test_log_undoes_exp(twist):
    assert_allclose(se2.log(se2.exp(twist)), twist, atol=1e-9)


@given(poses, st.integers(1, 30))
def test_a_twist_in_parts_leads_to_the_same_pose(twist, parts):
    assert_allclose(se2.integrate(np.tile(twist / parts, (parts, 1)))[-1], se2.exp(twist), atol=1e-9)


def test_a_quarter_circle_to_the_left():
    assert_allclose(se2.exp(np.array([np.pi / 2, 0, np.pi / 2])), [1, 1, np.pi / 2])


@given(poses, poses)
def test_jacobians_match_finite_differences(a, b):
    nudges, end = 1e-7 * np.eye(3), se2.compose(a, b)
    assert_allclose((se2.compose(a + nudges, b) - end).T / 1e-7, se2.lever_jacobian(end - a), atol=1e-4)
    assert_allclose((se2.compose(a, b + nudges) - end).T / 1e-7, se2.rotation_jacobian(a[2]), atol=1e-4)


@given(st.floats(0.1, 1.5), st.floats(0.1, 0.6), st.floats(0, 0.1))
def test_the_image_centre_meets_the_floor_where_the_camera_points(height, tilt, extra):
    camera = Camera.from_fov(640, 480, 1.2, camera_mount(height, tilt, ahead=0.1)).tilted(extra)
    expected = [0.1 + height / np.tan(tilt + extra), 0]
    assert_allclose(camera.floor_points(319.5, 239.5), expected, atol=1e-6)
    assert_allclose(camera.resized(160, 128).floor_points(79.5, 63.5), expected, atol=1e-6)


def test_distortion_is_undone():
    camera = Camera.from_fov(640, 480, 1.2, camera_mount(0.5, 0.3))
    camera = replace(camera, distortion=np.array([-0.15, 0.03, 0.001, 0, 0]))
    in_camera = np.linalg.inv(camera.mount) @ [1.2, 0.5, 0, 1]
    pixel, _ = cv2.projectPoints(
        in_camera[None, :3], np.zeros(3), np.zeros(3), camera.matrix, camera.distortion
    )
    assert_allclose(camera.floor_points(*pixel.ravel()), [1.2, 0.5], atol=1e-3)


def test_the_frame_tree_measures_height_from_the_footprint_and_forgives_a_missing_prefix():
    def shifted(*translation):
        return np.block([[np.eye(3), np.array(translation)[:, None]], [np.eye(4)[3:]]])

    tree = FrameTree()
    tree.add("robot/base_footprint", "robot/base_link", shifted(0, 0, 0.1))
    tree.add("robot/base_link", "camera", shifted(0.2, 0, 0.4))
    assert tree.mount("base_link", "camera")[:3, 3] == pytest.approx([0.2, 0, 0.5])
    assert tree.mount("base_link", "laser") is None

    footprint_below = FrameTree()
    footprint_below.add("base_link", "base_footprint", shifted(0, 0, -0.1))
    footprint_below.add("base_link", "camera", shifted(0.2, 0, 0.4))
    assert footprint_below.mount("base_link", "camera")[2, 3] == pytest.approx(0.5)


def test_floor_points_move_with_the_tilt_as_their_slopes_say():
    camera = Camera.from_fov(320, 180, 1.2, camera_mount(0.5, 0.3, ahead=0.1, yaw=0.4, roll=0.1))
    pixels = np.array([10, 160, 300]), np.array([170, 100, 120])
    points, nearer = (one.floor_points(*pixels) for one in (camera, camera.tilted(1e-6)))
    assert camera.tilt_slopes(points) == pytest.approx((nearer - points) / 1e-6, abs=1e-3)
