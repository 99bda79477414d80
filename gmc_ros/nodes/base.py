"""What every node shares: its settings, its timers, and an orderly end on a signal."""

import gc
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from threading import Event, Thread
from typing import Any, ClassVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from gmc_ros.errors import GmcError
from gmc_ros.settings import RobotSettings
from gmc_ros.storage.robots import load_settings

try:
    # It halves what a stream of messages costs. Humble lacks it.
    from rclpy.experimental import EventsExecutor as QuickExecutor
except ImportError:
    QuickExecutor = SingleThreadedExecutor

SILENCE = 2.0  # seconds after which a topic counts as silent
KEPT_TRIPS = 20  # by the topic for a late adapter, and by the adapter


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Pulse:
    """When a topic's latest messages came."""

    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=30)

    def beat(self) -> None:
        self._arrivals.append(time.monotonic())

    @property
    def silence(self) -> float:
        return time.monotonic() - self._arrivals[-1] if self._arrivals else float("inf")

    @property
    def rate(self) -> float:
        if len(self._arrivals) < 2 or self.silence > SILENCE:
            return 0.0
        return (len(self._arrivals) - 1) / (self._arrivals[-1] - self._arrivals[0])


class BaseNode(Node):
    end_signals: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

    executor_type: Callable[..., Executor] = SingleThreadedExecutor
    node_name: ClassVar[str]
    niceness = 0

    def __init__(self, finished: Event | None = None, **options: Any) -> None:
        super().__init__(self.node_name, **options)
        self.finished = finished or Event()
        self.log = self.get_logger()

    # The executor gathers every QoS event handler anew for each message, which would double its cost.
    # Where another's QoS may clash with ours, `event_callbacks=None` brings back rclpy's warning.
    def create_publisher(self, *arguments: Any, **options: Any) -> Publisher:
        options.setdefault("event_callbacks", PublisherEventCallbacks(use_default_callbacks=False))
        return super().create_publisher(*arguments, **options)

    def create_subscription(self, *arguments: Any, **options: Any) -> Subscription:
        options.setdefault("event_callbacks", SubscriptionEventCallbacks(use_default_callbacks=False))
        return super().create_subscription(*arguments, **options)

    def parameter(self, name: str, default: Any) -> Any:
        return self.declare_parameter(name, default).value

    def robot_settings(self) -> RobotSettings:
        return load_settings(self.parameter("robot", ""))

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """On a steady clock, which runs even when simulated time stands still."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def in_background(self, seconds: float, callback: Callable[[], None]) -> Thread:
        """In a thread of its own, which runs on while a callback is stuck."""

        def repeat() -> None:
            while not self.finished.wait(seconds):
                callback()

        thread = Thread(target=repeat, daemon=True)
        thread.start()
        return thread

    def topics_of(self, *types: str) -> list[str]:
        """Those that some node publishes."""
        return sorted(
            topic
            for topic, kinds in self.get_topic_names_and_types()
            if any(kind.rpartition("/")[2] in types for kind in kinds) and self.count_publishers(topic)
        )

    def diagnose(
        self, name: str, problem: str | None, message: str, facts: dict[str, object]
    ) -> DiagnosticArray:
        level = DiagnosticStatus.WARN if problem else DiagnosticStatus.OK
        status = DiagnosticStatus(level=level, name=f"{self.node_name}: {name}", message=problem or message)
        status.values = [KeyValue(key=key, value=str(value)) for key, value in facts.items()]
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        return report

    def spin(self, executor: Executor) -> None:
        executor.spin_once(timeout_sec=0.1)

    def close(self) -> None:
        """Runs last, however the node ends, while it can still publish."""


def sensor_qos(settings: RobotSettings, depth: int) -> QoSProfile:
    """Best effort hears any publisher; reliable loses nothing, but hears only reliable ones."""
    reliability = ReliabilityPolicy.RELIABLE if settings.topics.reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=reliability)


def run(node_type: type[BaseNode], arguments: list[str] | None = None) -> None:
    gc.freeze()  # or each full collection stops the node while it goes through all that was imported
    # rclpy's own handlers would close the context before a node could stop the robot or save.
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    parent = os.getppid()
    signalled = Event()
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # until a node has a use for it
    for number in node_type.end_signals:
        signal.signal(number, lambda number, frame: signalled.set())
    try:
        node = node_type(finished=signalled)
        os.nice(node_type.niceness)
        executor = node_type.executor_type()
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
