"""The sim node: stands in for a robot.

Its clock runs as fast as the other nodes answer. It ticks as soon as a velocity command comes, or in
real time without one; and it waits for a mapper that lags, so that no frame is lost.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist, TwistStamped
from rclpy.executors import Executor
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosidl_runtime_py.utilities import get_message

from gmc_ros.errors import GmcError
from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.nodes.base import BaseNode, QuickExecutor, latched
from gmc_ros.storage.messages import Message, stamp_of
from sim_bridge import topics
from sim_bridge.bodies import BODIES
from sim_bridge.corruptions import CameraFaults, Corruption
from sim_bridge.recorder import Recorder
from sim_bridge.robot import TICK, Robot, open_in

MAX_LAG = 0.16  # simulated seconds by which the mapper may trail
MAX_WAIT = 8.0  # real seconds; a mapper that takes longer is left behind
MAX_VELOCITY = np.array([0.7, np.pi])


class Sim(BaseNode):
    node_name, executor_type = "sim", QuickExecutor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if (name := self.parameter("body", "sim")) not in BODIES:
            raise GmcError(f"body is '{name}': choose one of {', '.join(BODIES)}")
        self._body = body = BODIES[name]
        self._sensor = self.parameter("sensor", "rgb")
        tilt, fov = np.radians([self.parameter("camera_tilt", 15.0), self.parameter("camera_fov", 69.0)])
        mount = camera_mount(self.parameter("camera_height", 0.55), tilt, ahead=0.09)
        corruption = self.parameter("corruption", "")
        self.log.info("Loading the house: until then, the other nodes wait for the robot")
        self.robot = Robot(
            open_in(self.parameter("simulator", "embedded"), self.parameter("scene", "0")),
            self.parameter("seed", 0),
            self.parameter("severity", 1.0),
            camera=Camera.from_fov(320, 180, fov, mount) if name == "sim" else body.camera,
            faults=CameraFaults(corruption=Corruption(corruption) if corruption else None),
        )
        bag = self.parameter("bag", "")
        self._recorder = Recorder(Path(bag).expanduser()) if bag else None
        self._outlets: dict[str, Publisher] = {}
        self._command, self._commanded_at, self._has_new_command = np.zeros(2), -np.inf, False
        self._mapped_until = np.inf
        self._ticked_at = time.monotonic()
        self.create_subscription(
            TwistStamped if body.stamped else Twist, body.topics.velocity, self._on_command, 1
        )
        self.create_subscription(PoseWithCovarianceStamped, "pose", self._on_mapped, 1)
        self.publish(*topics.mounts(self.robot, body))

    def spin(self, executor: Executor) -> None:
        waited = time.monotonic() - self._ticked_at
        if waited > MAX_WAIT:
            self._mapped_until = np.inf
        if self.robot.time - self._mapped_until > MAX_LAG:
            executor.spin_once(timeout_sec=TICK)
        elif self._has_new_command or waited >= TICK:
            self.tick()
            executor.spin_once(timeout_sec=0)
        else:
            executor.spin_once(timeout_sec=TICK - waited)

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()

    def _on_command(self, message: Twist | TwistStamped) -> None:
        message = getattr(message, "twist", message)
        self._command = np.clip(
            np.nan_to_num([message.linear.x, message.angular.z]), -MAX_VELOCITY, MAX_VELOCITY
        )
        self._commanded_at, self._has_new_command = self.robot.time, True

    def _on_mapped(self, message: PoseWithCovarianceStamped) -> None:
        self._mapped_until = stamp_of(message)

    def tick(self) -> None:
        robot = self.robot
        robot.tick(*self._command * (robot.time - self._commanded_at < self._body.command_timeout))
        for topic, message in topics.tick_messages(robot, self._sensor, self._body):
            self.publish(topic, message)
        self._ticked_at, self._has_new_command = time.monotonic(), False

    def publish(self, topic: str, message: Message) -> None:
        kind = message.__msgtype__
        if topic not in self._outlets:
            reliability = (
                ReliabilityPolicy.BEST_EFFORT if self._body.best_effort else ReliabilityPolicy.RELIABLE
            )
            qos = latched() if topic.endswith("tf_static") else QoSProfile(depth=50, reliability=reliability)
            self._outlets[topic] = self.create_publisher(get_message(kind), topic, qos)
        self._outlets[topic].publish(bytes(topics.TYPES.serialize_cdr(message, kind)))
        if self._recorder:
            self._recorder.write(self._outlets[topic].topic_name, self.robot.time, message)
