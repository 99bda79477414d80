"""The pose as published live: what looking adds to the wheels, and what it must not take away."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.sensing import Frame, color_keyframe
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import NOTHING_SEEN
from sim_bridge.offline import sense
from sim_bridge.robot import LOCOBOT_CAMERA, Robot, open_world
from sim_bridge.scoring import median_error
from sim_bridge.walks import mean_error, walk


@pytest.fixture(scope="module")
def walks():
    robots = [Robot(open_world(str(seed)), seed) for seed in range(240, 246)]
    return [walk(robot, np.random.default_rng(seed), sensor="rgb") for seed, robot in enumerate(robots)]


def live_error(one, calibration):
    return median_error(one.live(calibration)[0], one.truth[one.step_ends])


def with_pictures(one, spoil):
    def respoilt(index, keyframe):
        picture = cv2.imdecode(np.frombuffer(keyframe.jpeg, np.uint8), cv2.IMREAD_COLOR)[..., ::-1].copy()
        return color_keyframe(keyframe.stamp, spoil(picture, index), LOCOBOT_CAMERA)

    keyframes = [respoilt(*each) for each in enumerate(one.record.keyframes)]
    return replace(one, record=replace(one.record, keyframes=keyframes))


def dark(picture, index):
    return np.random.default_rng(index).normal(picture / 60 + 4, 3).clip(0, 255).astype(np.uint8)


def covered(picture, index):
    glow = np.linspace(20, 90, 320)[:, None] * [1, 0.4, 0.3]
    return np.random.default_rng(index).normal(glow, 2, picture.shape).astype(np.uint8)


def passer_by(picture, index):
    trousers = np.random.default_rng(0).integers(0, 120, (30, 15, 3), np.uint8).repeat(6, 0).repeat(6, 1)
    left = index * 9 % 230
    picture[:160, left : left + 90] = trousers[:160]
    return picture


def test_looking_beats_the_calibrated_wheels(calibration, walks):
    live = np.mean([live_error(one, calibration) for one in walks], axis=0)
    assert np.all(live < 0.75 * mean_error(walks, calibration))


def test_looking_mends_much_of_uncalibrated_odometry(walks):
    live = np.mean([live_error(one, Calibration()) for one in walks[:3]], axis=0)
    assert np.all(live < mean_error(walks[:3], Calibration()) / 3)


@pytest.mark.parametrize("spoil", [dark, covered])
def test_blind_it_leans_on_the_wheels_and_says_so(calibration, walks, spoil):
    blind = with_pictures(walks[0], spoil)
    poses, covariances, pipeline = blind.live(calibration)
    assert poses == pytest.approx(calibration.path(blind.record)[blind.step_ends], abs=0.01)
    assert covariances[-1, 2, 2] > 2 * walks[0].live(calibration)[1][-1, 2, 2]
    assert not pipeline.record.faults


def test_someone_walking_past_does_not_drag_the_pose(calibration, walks):
    live = np.mean([live_error(with_pictures(one, passer_by), calibration) for one in walks[:3]], axis=0)
    assert np.all(live < 1.2 * mean_error(walks[:3], calibration))


def steer(robot, pipeline, sensor, velocity, seconds):
    for _ in range(round(seconds * 20)):
        robot.tick(*velocity)
        sense(robot, pipeline, sensor)


@pytest.mark.parametrize("sensor", ["rgb", "depth", "scan"])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_wheels_that_slip_against_an_obstacle_do_not_move_the_pose(house, sensor, seed):
    robot, pipeline = Robot(house, seed, slips=True), Pipeline()
    start = robot.true_pose
    sense(robot, pipeline, sensor)
    while not robot.collisions:
        steer(robot, pipeline, sensor, (0.2, 0), 0.05)
    steer(robot, pipeline, sensor, (0.2, 0), 10)
    error = pipeline.localizer.keyframe_poses[-1] - se2.between(start, robot.true_pose)
    assert np.hypot(*error[:2]) < 0.3
    assert pipeline.record.faults


@pytest.mark.parametrize("sensor", ["rgb", "scan"])
@pytest.mark.parametrize("reset_to", [(0, 0, 0), (40, -25, 3)])
def test_a_reset_of_odometry_leaves_the_pose_whole(house, sensor, reset_to):
    robot, pipeline = Robot(house), Pipeline()
    start = robot.true_pose
    sense(robot, pipeline, sensor)
    steer(robot, pipeline, sensor, (0.15, 0.3), 4.1)
    robot.odometry = np.array(reset_to, float)
    steer(robot, pipeline, sensor, (0.15, 0.3), 3)
    truth = se2.between(start, robot.true_pose)
    assert pipeline.estimate()[0] == pytest.approx(truth, abs=0.06)
    assert np.abs(np.diff(pipeline.path(), axis=0)).max() < 0.06
    assert len(pipeline.record.faults) == 1


def test_odometry_that_stalls_and_catches_up_is_believed(house):
    robot, pipeline = Robot(house), Pipeline()
    start = robot.true_pose
    steer(robot, pipeline, "scan", (0, 0), 0.5)
    stalled = robot.odometry
    for _ in range(60):
        robot.tick(0.2, 0)
        pipeline.add_odometry(robot.time, stalled)
    steer(robot, pipeline, "scan", (0, 0), 0.5)
    assert pipeline.estimate()[0] == pytest.approx(se2.between(start, robot.true_pose), abs=0.03)


def test_driving_on_without_frames_is_a_fault_and_widens_the_covariance(house):
    robot, pipeline = Robot(house), Pipeline()
    steer(robot, pipeline, "scan", (0, 0.4), 3)
    seeing = pipeline.estimate()[1][2, 2]
    steer(robot, pipeline, None, (0, 0.4), 25)
    assert pipeline.estimate()[1][2, 2] > 10 * seeing
    steer(robot, pipeline, "scan", (0, 0.4), 1)
    assert len(pipeline.record.faults) == 1


def test_a_slide_that_odometry_reports_in_turns_is_no_slip(house):
    robot, pipeline = Robot(house, severity=3), Pipeline()
    steer(robot, pipeline, "scan", (0, 0), 0.5)
    steer(robot, pipeline, "scan", (0, 0.6), 5)
    assert np.hypot(*robot.odometry[:2]) > 0.5 and not pipeline.record.faults


@pytest.mark.parametrize(("look_seconds", "period"), [(0.01, 0.05), (0.04, 0.1), (5, 0.15)])
def test_a_slow_computer_glances_less_often(look_seconds, period):
    pipeline, seen = Pipeline(), set()
    pipeline.shutter.is_watchful = True
    pipeline.shutter.pace(look_seconds)
    for stamp in np.arange(1, 1.9, 0.05):
        pipeline.add_odometry(stamp, np.array([0.1 * stamp, 0, 0]))
        pipeline.add_frame(Frame(stamp, partial(replace, NOTHING_SEEN, stamp=stamp)))
        seen.add(pipeline.view_stamp)
    assert np.diff(sorted(seen)) == pytest.approx(period) and len(seen) > 5


def test_a_frame_is_perceived_once_and_while_it_waits_for_odometry():
    pipeline, perceived = Pipeline(), []

    def perceive(stamp):
        perceived.append((stamp, pipeline.record.stamps[-1]))
        return replace(NOTHING_SEEN, stamp=stamp)

    for stamp in np.arange(1, 3, 0.05):
        pipeline.add_odometry(stamp, np.array([0.47 * stamp, 0, 0]))
        pipeline.add_frame(Frame(stamp + 0.03, partial(perceive, stamp + 0.03)))
    stamps, odometry_stamps = np.transpose(perceived)
    assert stamps.tolist() == pipeline.record.keyframe_stamps.tolist() and len(stamps) == 6
    assert np.all(odometry_stamps < stamps)
