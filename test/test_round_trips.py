import cv2
import numpy as np
import pytest

from gmc_ros.behavior.driver import Maps, Situation
from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.behavior.surroundings import Surroundings
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.mapping.grid import FREE, OCCUPIED, UNKNOWN, Occupancy
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import Keyframe
from gmc_ros.settings import Driving
from sim_bridge import offline
from sim_bridge.robot import LOCOBOT_CAMERA, Robot

DRIVING = Driving(steps=30)


def surroundings(floor=FREE, fence=None):
    """An 8 m square about the origin."""
    cells = np.full((160, 160), floor, np.int8)
    cells[[0, -1]] = cells[:, [0, -1]] = OCCUPIED
    if fence is not None:
        cv2.circle(cells, (80, 80), round(fence / 0.05), OCCUPIED, 2)
    square = Occupancy(cells, np.array([-4.0, -4.0]))
    return Maps(np.inf, square, lambda: square, blind_radius=0.9)


def follow(trips, look, gain=(1, 1)):
    """Runs an ideal robot, and returns its poses by phase."""
    pose, stamp, poses = np.zeros(3), 0.0, {}
    while trips.phase != "finished":
        speed, turn = trips.command(Situation(stamp, pose, pose, look(trips))) * np.array(gain)
        poses.setdefault(trips.phase, []).append(pose)
        pose, stamp = se2.compose(pose, se2.exp(0.05 * np.array([speed, 0, turn]))), stamp + 0.05
    return {phase: np.array(track) for phase, track in poses.items()}


@pytest.mark.parametrize("gain", [(1, 1), (0.8, 1.3)])
def test_the_way_back_retraces_the_way_out_whatever_the_base_makes_of_commands(gain):
    room = surroundings()
    poses = follow(RoundTrips(1, DRIVING), lambda trips: room, gain)
    out, back = poses["outward"], poses["returning"]
    assert np.ptp(out[:, 2]) > 0.5 and np.linalg.norm(out[:, :2], axis=1).max() > 2
    assert np.degrees(back[0, 2] - out[-1, 2]) == pytest.approx(180, abs=2)
    assert np.linalg.norm(back[:, None, :2] - out[:, :2], axis=2).min(axis=1).max() < 0.12
    assert np.linalg.norm(poses["finished"][0, :2]) < 0.15


def test_it_does_not_drive_until_it_has_seen_floor():
    nothing = surroundings(UNKNOWN)
    poses = follow(RoundTrips(1, DRIVING), lambda trips: nothing)
    assert not poses["finished"][0, :2].any()


def test_an_obstacle_that_appears_on_the_way_back_ends_the_trip_short_of_it():
    room, blocked = surroundings(), surroundings(fence=0.6)
    poses = follow(RoundTrips(1, Driving(steps=14)), lambda t: room if t.phase == "outward" else blocked)
    assert np.linalg.norm(poses["outward"][-1, :2]) > 1.5
    assert np.linalg.norm(poses["returning"][:, :2], axis=1).min() > 0.6 + DRIVING.radius


@pytest.mark.parametrize("gain", [(0, 1), (1, 0)], ids=["stuck", "yaw frozen"])
def test_it_gives_up_when_odometry_shows_no_progress(gain):
    room = surroundings()
    with pytest.raises(GmcError, match="no progress"):
        follow(RoundTrips(1, DRIVING), lambda trips: room, gain)


def test_something_that_steps_in_close_before_the_camera_bars_the_way():
    def run_ahead(pose, floor_rows):
        floor = np.zeros((128, 160), np.float32)
        floor[128 - floor_rows :] = 1
        stamp = len(pipeline.record.stamps)
        pipeline.add_odometry(stamp, np.array(pose, float))
        pipeline.add_keyframe(Keyframe(stamp, FloorEdge.from_probability(floor, LOCOBOT_CAMERA)))
        return Surroundings(pipeline.local_map(3.5), np.zeros(3), 1.1).safe_run(
            np.array(pose), np.array(0.0), 0.18, 0.24
        )

    pipeline = Pipeline(Calibration(LocalizationHead()))
    assert run_ahead([0, 0, 0], floor_rows=100) > 2
    assert run_ahead([1, 0, 0], floor_rows=100) > 2
    assert run_ahead([1.2, 0, 0], floor_rows=0) < 0.1


def test_a_robot_mapped_inside_an_obstacle_gets_no_licence_to_drive_through_others():
    fenced = Surroundings(surroundings(fence=1.0).nearby, np.zeros(3), blind_radius=0.9)
    assert fenced.safe_run(np.array([-1.0, 0]), np.array(0.0), 0.18, 0.24) < 2


@pytest.mark.parametrize("seed", [1, 2])
def test_a_crate_that_fills_the_view_stops_it_at_once_just_after_the_start(house, seed):
    """Its foot is out of sight, and the floor about the start has never been in sight either."""
    robot, pipeline, speeds = Robot(house, seed), Pipeline(), []
    pipeline.shutter.is_watchful, robot.ticks_per_frame = True, 2
    ticks = offline.drive(robot, pipeline, RoundTrips(1, Driving()), "rgb")
    while len(speeds) < 8 or min(speeds[-8:]) < 0.1:
        next(ticks)
        speeds.append(robot.velocity[0])
    plain = np.full((180, 320, 3), [90, 60, 40], np.uint8)
    plain[:, :40] = robot.color()[:, :40]
    robot.color = lambda: plain
    for _ in range(2):
        next(ticks)
    assert abs(robot.velocity[0]) < 0.05
