"""The mapper node: sensor frames and odometry in; the map, the pose and map -> odom out."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Float32, Header, String
from tf2_msgs.msg import TFMessage

from gmc_ros.behavior.surroundings import RADIUS
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.nodes import conversions
from gmc_ros.nodes.archive import Archive
from gmc_ros.nodes.base import BaseNode, QuickExecutor, latched
from gmc_ros.nodes.displays import Displays
from gmc_ros.nodes.inputs import Inputs
from gmc_ros.nodes.keeper import Keeper
from gmc_ros.pipeline import Pipeline
from gmc_ros.places.atlas import Atlas
from gmc_ros.storage.messages import frame_name
from gmc_ros.storage.surveys import load_survey

TF_PERIOD = 0.04
TF_LEAD = 0.2  # seconds by which map -> odom is dated ahead, so that lookups of the present succeed
MAP_PERIOD = 1.0
WAITING_PERIOD = 5.0
LOST = "the robot is lost: turn or drive it through a part that is mapped, or give its pose on initialpose"
NO_CLOCK = "use_sim_time is true but nothing comes on /clock"


class Mapper(BaseNode):
    node_name, executor_type = "mapper", QuickExecutor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        sys.setswitchinterval(0.001)  # so that the atlas's thread soon gives way to a frame
        settings = self.robot_settings()
        self._frames = settings.frames
        self._inputs = Inputs(self, settings, self._on_odometry, self._publish_view, make_pipeline=self._open)
        self._feed, self._pipeline = self._inputs.feed, self._inputs.feed.pipeline
        self._keeper = Keeper(self, self._feed)
        self._archive = Archive(self, self._feed, self._keeper)
        self._displays = Displays(self, self._pipeline, self._header)

        self._map = self.create_publisher(OccupancyGrid, "map", latched())
        # When it only localizes, `map` stays as saved, but the driver must know of a door that is shut.
        self._live_map = (
            self._map if self._pipeline.grows else self.create_publisher(OccupancyGrid, "live_map", latched())
        )
        self._local_map = self.create_publisher(OccupancyGrid, "local_map", latched())
        self._blind_radius = self.create_publisher(Float32, "blind_radius", latched())
        self._pose = self.create_publisher(PoseWithCovarianceStamped, "pose", 10)
        self._scan = self.create_publisher(LaserScan, "camera_scan", 5)
        self._tf = self.create_publisher(TFMessage, settings.topics.tf, 100)
        self._heartbeat = self.create_publisher(String, "~/blindness", 1)
        self._diagnostics = self.create_publisher(DiagnosticArray, "diagnostics", 10)
        self._map_to_odom: np.ndarray | None = None
        self._hint: Link | None = None
        self._was_lost = self._pipeline.is_lost
        self._blindness = "no frame has come yet"
        self._local_stamp = self._map_stamp = self._tf_stamp = -np.inf
        self._latency = np.nan

        self.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_hint, 1)
        if not self._pipeline.is_whole:
            self._map.publish(conversions.grid_message(self._header(0), self._pipeline.grid.occupancy()))
        self.every(MAP_PERIOD, self._publish_map)
        self.every(1.0, self._report)
        self.every(WAITING_PERIOD, self._say_what_is_wrong)
        # So that TF keeps flowing while a frame is perceived or the map is redrawn.
        self._broadcaster = self.in_background(TF_PERIOD, self._broadcast)

    def close(self) -> None:
        self._broadcaster.join()
        self._archive.close()

    def _open(self, sensor: str) -> Pipeline:
        saved, localize = self.parameter("map", ""), self.parameter("localize", False)
        if localize and not saved:
            raise GmcError("there is no map to localize in: give map:= the folder of a saved one")
        survey = load_survey(Path(saved).expanduser(), sensor) if saved else None
        return Pipeline(atlas=Atlas(survey, grows=not localize), in_background=True)

    def _on_hint(self, message: PoseWithCovarianceStamped) -> None:
        if frame_name(message.header.frame_id) not in ("", self._frames.map):
            self.log.warning(
                f"The initial pose is in '{message.header.frame_id}': give it in '{self._frames.map}'"
            )
        elif not (hint := conversions.estimate_of(message)):
            self.log.warning("The initial pose is not a number, or has no rotation")
        else:
            self._hint = hint

    def _header(self, stamp: float, frame: str = "") -> Header:
        """On the robot's clock, which may have stepped back from the record's."""
        return conversions.header(max(stamp - self._feed.timeline.shift, 0), frame or self._frames.map)

    def _now(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    def _on_odometry(self, message: Odometry) -> None:
        pipeline = self._pipeline
        if self._hint and pipeline.record.keyframes:
            pipeline.hint(self._hint)
            self._hint = None
        pose, covariance = pipeline.estimate()
        # Without map -> odom, Nav2 waits rather than drive by a wrong pose.
        correction = se2.compose(pose, se2.inverse(pipeline.record.odometry[-1]))
        self._map_to_odom = None if pipeline.fix.state == "lost" else correction
        if self._was_lost != pipeline.is_lost:
            self._was_lost = pipeline.is_lost
            self.log.warning(
                LOST if pipeline.is_lost else f"Found, at x = {pose[0]:.2f} m, y = {pose[1]:.2f} m"
            )
        message.header.frame_id = self._frames.map
        self._pose.publish(conversions.estimate_message(message.header, pose, covariance))
        self._publish_view()

    def _publish_view(self) -> None:
        feed, pipeline = self._feed, self._pipeline
        stale = f"frames on {feed.input.topic} are stale" if feed.frame_clock.is_stale else ""
        self._blindness = feed.skew() or feed.input.fault or stale or LOST * pipeline.is_lost
        if not (pipeline.view and pipeline.seen and pipeline.view_stamp > self._local_stamp):
            return
        self._local_stamp = pipeline.view_stamp
        pipeline.shutter.pace(feed.input.seconds)
        # On the odometry's clock, as the sensor's own stamps may be late.
        stamp = pipeline.view_stamp + pipeline.calibration.time_offset
        self._latency = self._now() + feed.timeline.shift - stamp
        self._blind_radius.publish(Float32(data=pipeline.view.blind_radius))
        self._local_map.publish(conversions.grid_message(self._header(stamp), pipeline.local_map(RADIUS)))
        at_base = self._header(stamp, self._frames.base)
        if feed.input.sensor != "scan" and self._scan.get_subscription_count():
            self._scan.publish(conversions.scan_message(at_base, pipeline.view, pipeline.seen.obstacles))
        self._displays.on_view(at_base, self._keeper.progress.phase)
        if self._map_stamp == -np.inf:
            self._publish_map()

    def _publish_map(self) -> None:
        pipeline = self._pipeline
        if pipeline.view_stamp > self._map_stamp:
            self._map_stamp = pipeline.view_stamp
            self._live_map.publish(
                conversions.grid_message(self._header(self._map_stamp), pipeline.grid.occupancy())
            )

    def _broadcast(self) -> None:
        now = self._now()
        self._heartbeat.publish(String(data=self._blindness if now else NO_CLOCK))
        if (correction := self._map_to_odom) is not None and now not in (0, self._tf_stamp):
            head = conversions.header(now + TF_LEAD, self._frames.map)
            self._tf.publish(conversions.transform_message(head, self._frames.odom, correction))
            self._tf_stamp = now

    def _report(self) -> None:
        inputs, record = self._inputs, self._pipeline.record
        facts: dict[str, object] = {
            "odometry (Hz)": f"{inputs.odometry_pulse.rate:.1f}",
            "frames (Hz)": f"{inputs.frame_pulse.rate:.1f}",
            "frame to map latency (s)": f"{self._latency:.3f}",
            "keyframes": len(record.keyframes),
            "loop closures": self._pipeline.closures,
            "state": self._pipeline.fix.state,
            "dropped messages": self._feed.dropped.total(),
        }
        if record.keyframes:
            sigmas = np.sqrt(np.diag(self._pipeline.estimate()[1]))
            facts["tracked corners"] = len(record.keyframes[-1].flow)
            facts["position sigma (m)"] = f"{np.hypot(*sigmas[:2]):.3f}"
            facts["heading sigma (deg)"] = f"{np.degrees(sigmas[2]):.2f}"
        problem = "; ".join(inputs.problems()) or self._blindness
        self._diagnostics.publish(self.diagnose("tracking", problem, "tracking", facts))

    def _say_what_is_wrong(self) -> None:
        for problem in self._inputs.problems() or [LOST] * self._pipeline.is_lost:
            self.log.warning(problem)
