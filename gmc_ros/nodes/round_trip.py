"""The round_trip node: drives round trips when asked, and stops the robot whenever it should not move."""

import signal
import time
from collections import OrderedDict
from dataclasses import replace

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.publisher import Publisher
from std_msgs.msg import Empty, Float32
from std_srvs.srv import Trigger

from gmc_ros.behavior.moves import STOP, Velocity
from gmc_ros.behavior.round_trips import RoundTrips, Situation
from gmc_ros.behavior.surroundings import Surroundings
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.localization.jumps import is_jump
from gmc_ros.nodes.base import BaseNode, latched, sensor_qos
from gmc_ros.nodes.conversions import Progress, header, occupancy_of
from gmc_ros.storage.messages import planar_pose, stamp_of

VELOCITY_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}
MAX_ODOMETRY_SILENCE = 0.4  # seconds on a steady clock
MAX_VIEW_AGE = 2.0  # seconds on the odometry's clock
PATIENCE = 10.0  # how long the robot waits at rest for an input before it gives up
MAX_USEFUL_TRIPS = 8
RECENT_POSES = 500
STOP_REPEATS = 5  # a base may subscribe best effort, and hold the last command that it heard


class RoundTrip(BaseNode):
    node_name = "round_trip"
    # Suspended, it would leave a base driving on its last command.
    end_signals = (*BaseNode.end_signals, signal.SIGTSTP)

    def __init__(self) -> None:
        super().__init__()
        self._settings = settings = self.robot_settings()
        self._count = self.parameter("trips", 0)
        if self._count < 0:
            raise GmcError(f"trips is {self._count}: ask for one or more, or 0 for as many as help")
        self._autostart = self.parameter("autostart", False)
        self._velocity_topic = self.resolve_topic_name(settings.topics.velocity)
        self._velocity: Publisher | None = None
        self._trips: RoundTrips | None = None
        self._stops_owed = 0
        self._progress = Progress("idle")

        self._recent: OrderedDict[float, np.ndarray] = OrderedDict()  # odometry by stamp
        self._stamp, self._heard_at, self._drove_at = 0.0, -np.inf, -np.inf
        self._odometry = np.zeros(3)
        self._map_to_odom: np.ndarray | None = None
        self._local_map: OccupancyGrid | None = None
        self._surroundings: Surroundings | None = None
        self._blind_radius: float | None = None
        self._start = np.zeros(3)

        self._progress_publisher = self.create_publisher(DiagnosticArray, "~/progress", latched(100))
        self._progress_publisher.publish(self._progress.message(0.0))
        self.create_subscription(
            Odometry, settings.topics.odometry, self._on_odometry, sensor_qos(settings, 1)
        )
        self.create_subscription(PoseWithCovarianceStamped, "pose", self._on_pose, 1)
        self.create_subscription(OccupancyGrid, "local_map", self._on_local_map, latched())
        self.create_subscription(Float32, "blind_radius", self._on_blind_radius, latched())
        self.create_subscription(Empty, "calibration/enough", self._on_enough, 1)
        self.create_service(Trigger, "~/start", self._on_start)
        self.create_service(Trigger, "~/cancel", self._on_cancel)
        self.every(0.05, self._watch)

    def close(self) -> None:
        if self._trips:
            self._stop("the node is shutting down")
        while self._stops_owed:
            time.sleep(0.02)
            self._send_owed_stop()

    def _on_odometry(self, message: Odometry) -> None:
        pose, stamp = planar_pose(message.pose.pose), stamp_of(message)
        if pose is None or stamp <= self._stamp:
            return
        pose[2] = self._odometry[2] + se2.wrap(pose[2] - self._odometry[2])
        if self._trips and is_jump(pose - self._odometry, np.array(stamp - self._stamp)):
            self._stop("odometry jumped: was it reset?")
        self._stamp, self._heard_at, self._odometry = stamp, time.monotonic(), pose
        self._recent[stamp] = pose
        if len(self._recent) > RECENT_POSES:
            self._recent.popitem(last=False)
        if self._trips and not self._missing():
            self._drive(self._trips)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        """The mapper's pose comes late when it is busy, so it only corrects the odometry that steers."""
        pose, odometry = planar_pose(message.pose.pose), self._recent.get(stamp_of(message))
        if pose is not None and odometry is not None:
            correction = se2.compose(pose, se2.inverse(odometry))
            if self._map_to_odom is not None:
                correction[2] = self._map_to_odom[2] + se2.wrap(correction[2] - self._map_to_odom[2])
            self._map_to_odom = correction

    def _on_local_map(self, message: OccupancyGrid) -> None:
        self._local_map, self._surroundings = message, None

    def _on_blind_radius(self, message: Float32) -> None:
        if self._blind_radius is None and not self._autostart:
            self.log.info(
                f"The floor within {message.data:.1f} m of the robot is out of sight. Clear it, then run:"
                f" ros2 service call {self.resolve_service_name('~/start')} std_srvs/srv/Trigger"
            )
        self._blind_radius = message.data

    def _on_enough(self, message: Empty) -> None:
        if self._trips and not self._count:
            self.log.info("More trips would not help: this one is the last")
            self._trips.trips = self._trips.completed + 1

    def _on_start(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        refusal = "round trips are already under way" if self._trips else self._missing() or self._connect()
        if refusal:
            return Trigger.Response(success=False, message=f"Not started: {refusal}")
        self._autostart, self._surroundings, self._drove_at = False, None, time.monotonic()
        self._start, self._trips = (
            self._pose(),
            RoundTrips(self._count or MAX_USEFUL_TRIPS, self._settings.driving),
        )
        return Trigger.Response(success=True, message=f"Driving up to {self._trips.trips} round trip(s)")

    def _on_cancel(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._autostart = False
        if not self._trips:
            return Trigger.Response(success=True, message="The robot was not driving")
        self._stop("cancelled")
        return Trigger.Response(success=True, message="Stopped")

    def _missing(self) -> str | None:
        if time.monotonic() - self._heard_at > MAX_ODOMETRY_SILENCE:
            return f"no fresh odometry on {self.resolve_topic_name(self._settings.topics.odometry)}"
        if self._local_map is None or self._map_to_odom is None or self._blind_radius is None:
            return "the mapper has not published a map and a pose yet"
        if abs(self._stamp - stamp_of(self._local_map)) > MAX_VIEW_AGE:
            return "the mapper has no fresh view: check the sensor"
        return None

    def _connect(self) -> str | None:
        """Speaks whichever type of velocity the base subscribes to."""
        wanted = {info.topic_type for info in self.get_subscriptions_info_by_topic(self._velocity_topic)}
        kinds = [kind for name, kind in VELOCITY_TYPES.items() if name in wanted]
        if not kinds:
            return f"no base subscribes to Twist or TwistStamped on {self._velocity_topic}"
        if self._velocity is None:
            self._velocity = self.create_publisher(kinds[0], self._velocity_topic, 1)
        return None

    def _pose(self) -> np.ndarray:
        assert self._map_to_odom is not None
        return se2.compose(self._map_to_odom, self._odometry)

    def _drive(self, trips: RoundTrips) -> None:
        assert self._local_map is not None and self._blind_radius is not None
        if self._surroundings is None:
            self._surroundings = Surroundings(occupancy_of(self._local_map), self._start, self._blind_radius)
        self._drove_at = time.monotonic()
        try:
            self._send(trips.command(Situation(self._stamp, self._pose(), self._surroundings)))
        except GmcError as error:
            self._stop(str(error))
            return
        self._report(Progress(trips.phase, trips.completed, trips.trips, trips.step))
        if trips.phase == "finished":
            self._trips, self._stops_owed = None, STOP_REPEATS

    def _watch(self) -> None:
        if not self._trips:
            self._send_owed_stop()
            if self._autostart:
                self._on_start(Trigger.Request(), Trigger.Response())
        elif missing := self._missing():
            self._send(STOP)
            if time.monotonic() - self._drove_at > PATIENCE:
                self._stop(missing)

    def _stop(self, reason: str) -> None:
        self._trips, self._stops_owed = None, STOP_REPEATS
        self._send_owed_stop()
        self._report(replace(self._progress, phase="stopped", reason=reason))

    def _send_owed_stop(self) -> None:
        if self._stops_owed:
            self._stops_owed -= 1
            self._send(STOP)

    def _send(self, velocity: Velocity) -> None:
        assert self._velocity is not None
        twist = Twist()
        twist.linear.x, twist.angular.z = velocity
        if self._velocity.msg_type is Twist:
            self._velocity.publish(twist)
        else:
            # Dated on the base's own clock, as a controller ignores a command that looks old.
            now = self._stamp + time.monotonic() - self._heard_at
            self._velocity.publish(TwistStamped(header=header(now, self._settings.frames.base), twist=twist))

    def _report(self, progress: Progress) -> None:
        if progress.reason:
            self.log.warning(f"Stopped: {progress.reason}")
        elif progress.phase == "outward" and self._progress.phase != "outward":
            self.log.info(f"Trip {progress.completed + 1} of up to {progress.trips}")
        if progress != self._progress:
            self._progress = progress
            self._progress_publisher.publish(progress.message(self._stamp))
