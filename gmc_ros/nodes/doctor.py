"""gmc doctor: listens to a live robot, and says what to change. It has no publisher that could move it."""

import time
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from gmc_ros.nodes.base import BaseNode
from gmc_ros.nodes.hazards import Hazards
from gmc_ros.nodes.inputs import Inputs
from gmc_ros.nodes.wheels import base_type, no_base

MIN_ODOMETRY_RATE, MIN_FRAME_RATE = 5.0, 1.8  # Hz
MAX_CLOCK_OFFSET = 0.2  # seconds: Nav2's tolerance
GOOD_BLIND_RADIUS = 1.2  # metres

Finding = tuple[bool, str]  # whether it is a problem, and what was found


class Doctor(BaseNode):
    node_name = "doctor"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._settings = self.robot_settings()
        self._offsets: list[float] = []
        self._inputs = Inputs(self, self._settings, self._note_clock, warn=lambda reason: None)
        self._hazards = Hazards(self, self._settings.hazards, lambda reason: None)

    def findings(self) -> list[Finding]:
        inputs, velocity = self._inputs, self.resolve_topic_name(self._settings.topics.velocity)
        found = [
            (True, problem) for problem in dict.fromkeys([*inputs.problems(), *self._hazards.problems()])
        ]
        if not inputs.feed.pipeline.record.stamps:
            found += [(True, reason) for reason in inputs.feed.dropped]
        found += self._stream(inputs.odometry_topic, inputs.odometry_pulse.rate, MIN_ODOMETRY_RATE)
        found += self._stream(inputs.feed.input.topic, inputs.frame_pulse.rate, MIN_FRAME_RATE)
        kind = base_type(self, velocity)
        found += [
            (False, f"a base takes {kind.__name__} on {velocity}")
            if kind
            else (True, no_base(self, velocity))
        ]
        if not self._hazards.problems():
            unwatched = self._hazards.unwatched()
            watched = [name for name in self._settings.hazards if name not in unwatched]
            found += [(False, f"hazards watched: {', '.join(watched) or 'none'}")]
            found += [(False, f"not watched, as its topic is not heard: {name}") for name in unwatched]
        return sorted(found + self._clock_offset() + self._camera(), key=lambda finding: finding[0])

    def _note_clock(self, odometry: object) -> None:
        self._offsets.append(
            self._inputs.feed.pipeline.record.stamps[-1] - self.get_clock().now().nanoseconds * 1e-9
        )

    def _stream(self, topic: str, rate: float, least: float) -> list[Finding]:
        if not rate:
            return []
        qos = {info.qos_profile.reliability.name.lower() for info in self.get_publishers_info_by_topic(topic)}
        text = f"{topic} comes at {rate:.1f} Hz, {' and '.join(sorted(qos)).replace('_', ' ')}"
        return [(True, f"{text}: raise it to {least:.0f} Hz or more") if rate < least else (False, text)]

    def _clock_offset(self) -> list[Finding]:
        if not self._offsets:
            return []
        if self.count_publishers("/clock"):
            return [(False, "/clock has a publisher: launch with use_sim_time:=true")]
        text = f"odometry is stamped {(offset := np.median(self._offsets)):+.2f} s from this computer's clock"
        fix = "synchronise them (chrony), or launch with use_sim_time:=true for a simulator or a bag"
        return [(True, f"{text}: {fix}") if abs(offset) > MAX_CLOCK_OFFSET else (False, text)]

    def _camera(self) -> list[Finding]:
        camera, view = self._inputs.feed.input.camera, self._inputs.feed.pipeline.view
        if not (camera and view):
            return []
        tilt, fov = np.degrees(
            [-np.arcsin(camera.mount[2, 2]), 2 * np.arctan(camera.width / 2 / camera.matrix[0, 0])]
        )
        found = [
            (
                False,
                f"the camera is {camera.position[2]:.2f} m high, {tilt + 0:.0f}° down and {fov:.0f}° wide",
            )
        ]
        blind, command = (
            f"the floor is out of sight within {view.blind_radius:.1f} m",
            self._settings.camera.tilt_command,
        )
        too_level = bool(command) and tilt < 10 and view.blind_radius > GOOD_BLIND_RADIUS
        found += [(True, f"{blind}; tilt the camera: {command}") if too_level else (False, blind)]
        seen = f"floor is seen in {view.sees_floor.mean():.0%} of the view"
        fix = "face the robot into a lit, open room, and check the pictures with gmc preview"
        return [*found, (True, f"{seen}: {fix}") if view.sees_floor.mean() < 0.25 else (False, seen)]


def examine(robot: str, sensor: str, seconds: float) -> list[Finding]:
    parameters = [Parameter("robot", value=robot), Parameter("sensor", value=sensor)]
    rclpy.init(args=[])
    try:
        doctor, executor = Doctor(parameter_overrides=parameters), SingleThreadedExecutor()
        executor.add_node(doctor)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            doctor.spin(executor)
        return doctor.findings()
    finally:
        rclpy.try_shutdown()
