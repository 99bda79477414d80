"""The velocity topic: speaks the base's type, stops it when commands stall, and notices other drivers."""

import time
from collections import deque
from collections.abc import Callable
from threading import Lock

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy

from gmc_ros.behavior.moves import STOP, Velocity
from gmc_ros.nodes.base import BaseNode
from gmc_ros.nodes.conversions import header
from gmc_ros.settings import RobotSettings

VELOCITY_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}
WATCH_PERIOD = 0.02
STOP_REPEATS = 5  # a base may subscribe best effort, and hold the last command that it heard
RIVAL_MEMORY = 1.0  # seconds for which another driver's command keeps ours from starting


def base_type(node: BaseNode, topic: str) -> type | None:
    """The type of velocity that another node subscribes to."""
    ours = ("round_trip", node.get_name())
    others = [info for info in node.get_subscriptions_info_by_topic(topic) if info.node_name not in ours]
    return next(
        (kind for name, kind in VELOCITY_TYPES.items() if any(i.topic_type == name for i in others)), None
    )


def no_base(node: BaseNode, topic: str) -> str:
    kinds = node.get_topic_names_and_types()
    others = [t for t, names in kinds if t != topic and VELOCITY_TYPES.keys() & names and base_type(node, t)]
    return (
        f"no base subscribes to Twist or TwistStamped on {topic} (candidates: {', '.join(others) or 'none'})"
    )


class Wheels:
    def __init__(self, node: BaseNode, settings: RobotSettings, on_rival: Callable[[], None]) -> None:
        self._node, self._frame, self._on_rival = node, settings.frames.base, on_rival
        self._topic = node.resolve_topic_name(settings.topics.velocity)
        self._publisher: Publisher | None = None
        self._lock = Lock()
        self._unechoed: deque[Velocity] = deque(maxlen=200)  # rclpy does not say who sent a message
        self._rival_at = self._expiry = float("-inf")
        self._stops_owed = 0
        self.clock_offset = 0.0  # from the steady clock to the base's
        self.is_moving = False
        self._watchdog = node.in_background(WATCH_PERIOD, self._watch)

    def refusal(self) -> str | None:
        """Why it cannot drive now. Connects as soon as a base appears, but publishes nothing."""
        if (kind := base_type(self._node, self._topic)) is None:
            return no_base(self._node, self._topic)
        if self._publisher is None:
            self._publisher = self._node.create_publisher(kind, self._topic, 1, event_callbacks=None)
            any_publisher = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
            self._node.create_subscription(kind, self._topic, self._on_command, any_publisher)
        if time.monotonic() - self._rival_at < RIVAL_MEMORY:
            return f"another node is commanding {self._topic}"
        return None

    def drive(self, velocity: Velocity, lifetime: float) -> None:
        """Unless another command follows within `lifetime` seconds, the watchdog stops the robot."""
        with self._lock:
            self._expiry, self._stops_owed = time.monotonic() + lifetime, 0
            self._send(velocity)

    def stop(self, repeats: int = STOP_REPEATS) -> None:
        with self._lock:
            self._stops_owed = repeats - 1
            self._send(STOP)

    def close(self) -> None:
        self._watchdog.join()
        while self._stops_owed or self.is_moving:
            self._watch()
            time.sleep(WATCH_PERIOD)

    def _is_overdue(self) -> bool:
        return self.is_moving and time.monotonic() > self._expiry

    def _watch(self) -> None:
        while not self._lock.acquire(timeout=WATCH_PERIOD):
            # The control loop is stuck within a command. That may yet go out, so `is_moving` stands.
            if self._is_overdue():
                self._publish(STOP)
        try:
            if self._is_overdue():
                self._stops_owed = STOP_REPEATS
            if self._stops_owed:
                self._stops_owed -= 1
                self._send(STOP)
        finally:
            self._lock.release()

    def _send(self, velocity: Velocity) -> None:
        # Should publishing stall, a start counts already, and a stop not yet.
        self.is_moving |= velocity != STOP
        self._publish(velocity)
        self.is_moving = velocity != STOP

    def _publish(self, velocity: Velocity) -> None:
        assert self._publisher is not None
        twist = Twist()
        twist.linear.x, twist.angular.z = velocity
        self._unechoed.append(velocity)
        if self._publisher.msg_type is Twist:
            self._publisher.publish(twist)
        else:
            # Dated on the base's own clock, as a controller ignores a command that looks old.
            now = header(time.monotonic() + self.clock_offset, self._frame)
            self._publisher.publish(TwistStamped(header=now, twist=twist))

    def _on_command(self, message: Twist | TwistStamped) -> None:
        twist = getattr(message, "twist", message)
        velocity = twist.linear.x, twist.angular.z
        with self._lock:
            if ours := velocity in self._unechoed:
                # Those before it were lost on the way.
                while self._unechoed.popleft() != velocity:
                    pass
            else:
                self._rival_at, self._stops_owed = time.monotonic(), 0
        if not ours:
            self._on_rival()
