"""What a driver steers by: the latest odometry, the mapper's correction of it, and the maps."""

import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from std_msgs.msg import Float32, String

from gmc_ros.behavior.driver import Maps, Situation
from gmc_ros.geometry import se2
from gmc_ros.localization.jumps import is_jump
from gmc_ros.nodes.base import BaseNode, Pulse, latched, sensor_qos
from gmc_ros.nodes.conversions import occupancy_of
from gmc_ros.settings import RobotSettings
from gmc_ros.storage.clocks import Timeline
from gmc_ros.storage.messages import planar_pose, stamp_of

MAX_SILENCE = 0.15  # seconds on a steady clock: of the mapper, and of odometry at 20 Hz or more
MAX_SLOW_SILENCE, LATE_MESSAGES = 0.5, 2.5  # slower odometry may be this many periods late
MAX_VIEW_AGE = 2.0  # seconds on the odometry's clock
MAX_LAG = 0.25  # on the same, by which the mapper's pose may trail beyond odometry's own lateness
RECENT_POSES = 500


class Bearings:
    def __init__(
        self,
        node: BaseNode,
        settings: RobotSettings,
        on_odometry: Callable[[], None],
        on_fault: Callable[[str], None],
    ) -> None:
        self._node, self._after_odometry, self._on_fault = node, on_odometry, on_fault
        self._topic = node.resolve_topic_name(settings.topics.odometry)
        self._timeline, self._odometry_pulse, self._mapper_pulse = Timeline(), Pulse(), Pulse()
        self._recent: OrderedDict[float, np.ndarray] = OrderedDict()  # odometry by stamp
        self.stamp = self.clock_offset = self._mapped_until = 0.0
        self._odometry = np.zeros(3)
        self._map_to_odom: np.ndarray | None = None
        self._local_map: OccupancyGrid | None = None
        self._whole_map: OccupancyGrid | None = None
        self._maps: Maps | None = None
        self._blindness = ""
        self.blind_radius: float | None = None

        node.create_subscription(Odometry, self._topic, self._on_odometry, sensor_qos(settings, 1))
        node.create_subscription(PoseWithCovarianceStamped, "pose", self._on_pose, 1)
        node.create_subscription(OccupancyGrid, "local_map", self._on_local_map, latched())
        for topic in ("map", "live_map"):
            node.create_subscription(OccupancyGrid, topic, self._on_whole_map, latched())
        node.create_subscription(Float32, "blind_radius", self._on_blind_radius, latched())
        node.create_subscription(String, "mapper/blindness", self._on_heartbeat, 1)

    @property
    def odometry_patience(self) -> float:
        return float(np.clip(LATE_MESSAGES / (self._odometry_pulse.rate or 1), MAX_SILENCE, MAX_SLOW_SILENCE))

    def missing(self) -> str | None:
        if self._odometry_pulse.silence > self.odometry_patience:
            return f"no fresh odometry on {self._topic}"
        if self._mapper_pulse.silence > MAX_SILENCE:
            return "the mapper does not answer"
        if self._blindness:
            return self._blindness
        if self._local_map is None or self._map_to_odom is None or self.blind_radius is None:
            return "the mapper has not published a map and a pose yet"
        # Its heartbeat comes from a thread, which runs on while it is busy.
        if self.stamp - self._mapped_until > MAX_LAG + self.odometry_patience:
            return "the mapper has fallen behind"
        if abs(self.stamp - stamp_of(self._local_map)) > MAX_VIEW_AGE:
            return "the mapper has no fresh view"
        return None

    def situation(self) -> Situation:
        """Once nothing is missing."""
        assert self._local_map is not None and self._map_to_odom is not None and self.blind_radius is not None
        if self._maps is None:
            whole = partial(occupancy_of, self._whole_map or self._local_map)
            self._maps = Maps(
                stamp_of(self._local_map), occupancy_of(self._local_map), whole, self.blind_radius
            )
        pose = se2.compose(self._map_to_odom, self._odometry)
        return Situation(self.stamp, pose, self._odometry, self._maps)

    def _on_odometry(self, message: Odometry) -> None:
        pose, stamp, shift = planar_pose(message.pose.pose), stamp_of(message), self._timeline.shift
        if pose is None or self._timeline.place(stamp) is None:
            return
        pose[2] = self._odometry[2] + se2.wrap(pose[2] - self._odometry[2])
        if self._timeline.shift != shift:
            self._on_fault("the clock stepped back")
        elif is_jump(pose - self._odometry, np.array(stamp - self.stamp)):
            self._on_fault("odometry jumped: was it reset?")
        self._odometry_pulse.beat()
        self.stamp, self.clock_offset, self._odometry = stamp, stamp - time.monotonic(), pose
        self._recent[stamp] = pose
        if len(self._recent) > RECENT_POSES:
            self._recent.popitem(last=False)
        self._after_odometry()

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        """The mapper's pose comes late when it is busy, so it only corrects the odometry that steers."""
        self._mapped_until = stamp_of(message)
        pose, odometry = planar_pose(message.pose.pose), self._recent.get(self._mapped_until)
        if pose is not None and odometry is not None:
            correction = se2.compose(pose, se2.inverse(odometry))
            if self._map_to_odom is not None:
                correction[2] = self._map_to_odom[2] + se2.wrap(correction[2] - self._map_to_odom[2])
            self._map_to_odom = correction

    def _on_local_map(self, message: OccupancyGrid) -> None:
        self._local_map, self._maps = message, None

    def _on_whole_map(self, message: OccupancyGrid) -> None:
        self._whole_map, self._maps = message, None

    def _on_blind_radius(self, message: Float32) -> None:
        self.blind_radius, self._maps = message.data, None

    def _on_heartbeat(self, message: String) -> None:
        self._mapper_pulse.beat()
        self._blindness = message.data
