"""The simulated robot, the pipeline and the driver in one loop, without ROS."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial

import numpy as np

from gmc_ros.behavior.driver import PATIENCE, Driver, Maps, Situation
from gmc_ros.behavior.moves import STOP
from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.behavior.surroundings import RADIUS
from gmc_ros.errors import GmcError
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.sensing import Frame, color_keyframe
from gmc_ros.perception.vision import Vision
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import Keyframe, Record
from gmc_ros.settings import Sensor
from sim_bridge.robot import LASER_ANGLES, Robot


def perceive(robot: Robot, sensor: Sensor, vision: Vision | None = None) -> Keyframe:
    if sensor == "rgb":
        return color_keyframe(robot.time, robot.color(), robot.camera, vision)
    if sensor == "depth":
        return Keyframe(robot.time, RangeFan.from_depth(robot.depth(), robot.camera))
    return Keyframe(robot.time, RangeFan.from_scan(robot.scan(), LASER_ANGLES, np.eye(4)))


def sense(robot: Robot, pipeline: Pipeline, sensor: Sensor | None) -> None:
    pipeline.add_odometry(robot.time, robot.odometry)
    if sensor and robot.has_frame:
        # A frame may wait for odometry while the robot moves on, so it keeps the robot as it was.
        vision = pipeline.localizer.calibration.vision
        pipeline.add_frame(Frame(robot.time, partial(perceive, copy(robot), sensor, vision)))


def drive(robot: Robot, pipeline: Pipeline, driver: Driver, sensor: Sensor) -> Iterator[None]:
    """Yields before each tick, and after the last."""
    maps, drove_at = None, robot.time
    yield
    while not driver.is_done:
        sense(robot, pipeline, sensor)
        pose, _ = pipeline.estimate()
        if (view := pipeline.view) and not (maps and maps.stamp == pipeline.view_stamp):
            nearby = pipeline.local_map(RADIUS)
            maps = Maps(pipeline.view_stamp, nearby, lambda: pipeline.grid.occupancy(), view.blind_radius)
        if maps and not pipeline.is_lost:
            drove_at = robot.time
            robot.tick(*driver.command(Situation(robot.time, pose, robot.odometry, maps)))
        elif robot.time > drove_at + PATIENCE:
            raise GmcError("the robot is lost")
        else:
            driver.pause()
            robot.tick(*STOP)
        yield


def drive_trips(
    robot: Robot,
    pipeline: Pipeline,
    trips: RoundTrips,
    sensor: Sensor,
    on_tick: Callable[[Robot], None] = lambda robot: None,
) -> Iterator[Record]:
    """Yields each trip as it ends."""
    began, completed = robot.time, 0
    for _ in drive(robot, pipeline, trips, sensor):
        if trips.completed > completed:
            yield pipeline.record.section(began, robot.time)
            began, completed = robot.time, trips.completed
        if completed < trips.trips:
            on_tick(robot)
