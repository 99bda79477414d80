"""What every node shares: its settings, its timers, and an orderly end on a signal."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from gmc_ros.errors import GmcError
from gmc_ros.settings import RobotSettings
from gmc_ros.storage.robots import load_settings

KEPT_TRIPS = 20  # by the topic for a late adapter, and by the adapter


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class BaseNode(Node):
    finished = Event()  # a process runs one node
    end_signals: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

    node_name: ClassVar[str]

    def __init__(self) -> None:
        super().__init__(self.node_name)
        self.log = self.get_logger()

    def parameter(self, name: str, default: Any) -> Any:
        return self.declare_parameter(name, default).value

    def robot_settings(self) -> RobotSettings:
        path = self.parameter("robot", "")
        return load_settings(Path(path)) if path else RobotSettings()

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """On a steady clock, which runs even when simulated time stands still."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def spin(self, executor: SingleThreadedExecutor) -> None:
        executor.spin_once(timeout_sec=0.1)

    def close(self) -> None:
        """Runs last, however the node ends, while it can still publish."""


def sensor_qos(settings: RobotSettings, depth: int) -> QoSProfile:
    """Best effort hears any publisher; reliable loses nothing, but hears only reliable ones."""
    reliability = ReliabilityPolicy.RELIABLE if settings.topics.reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=reliability)


def run(node_type: type[BaseNode]) -> None:
    # rclpy's own handlers would close the context before a node could stop the robot or save.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    parent = os.getppid()
    for number in node_type.end_signals:
        signal.signal(number, lambda number, frame: BaseNode.finished.set())
    try:
        node = node_type()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            # A launch that is killed tells its nodes nothing.
            while not node.finished.is_set() and os.getppid() == parent:
                node.spin(executor)
        finally:
            node.finished.set()
            node.close()
        node.destroy_node()
    except GmcError as error:
        sys.exit(f"error: {error}")
    finally:
        rclpy.shutdown()
