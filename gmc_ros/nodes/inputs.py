"""Subscribes a feed to a live robot, and says what is wrong with what comes."""

from collections.abc import Callable
from functools import partial

from nav_msgs.msg import Odometry
from rclpy.qos import ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan
from tf2_msgs.msg import TFMessage

from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import SILENCE, BaseNode, Pulse, latched, sensor_qos
from gmc_ros.pipeline import Pipeline
from gmc_ros.settings import RobotSettings
from gmc_ros.storage.feed import Feed
from gmc_ros.storage.messages import Message, camera_info_topic
from gmc_ros.storage.sensors import SensorInput

SEARCH_PERIOD = 2.0


class Inputs:
    def __init__(
        self,
        node: BaseNode,
        settings: RobotSettings,
        on_odometry: Callable[[Message], None] = lambda message: None,
        on_frame: Callable[[], None] = lambda: None,
        warn: Callable[[str], object] | None = None,
        make_pipeline: Callable[[str], Pipeline] = lambda sensor: Pipeline(),
    ) -> None:
        """The callbacks follow each message that the pipeline has taken."""
        if (sensor := node.parameter("sensor", "rgb")) not in ("rgb", "depth", "scan"):
            raise GmcError(f"sensor is '{sensor}': choose rgb, depth or scan")
        self._node, self._settings = node, settings
        self._after_odometry, self._after_frame = on_odometry, on_frame
        source = sensor, node.resolve_topic_name(getattr(settings.topics, sensor))
        self.feed = Feed(
            make_pipeline(sensor), source, settings.frames.base, settings.camera, warn or node.log.warning
        )
        self.odometry_topic = node.resolve_topic_name(settings.topics.odometry)
        self.odometry_pulse, self.frame_pulse = Pulse(), Pulse()

        node.create_subscription(Odometry, self.odometry_topic, self._on_odometry, sensor_qos(settings, 200))
        self._frames = self._listen(self.feed.input, self._on_frame, 5)
        for teacher in settings.teachers if sensor == "rgb" else ():
            ranges = self.feed.teacher(teacher, node.resolve_topic_name(getattr(settings.topics, teacher)))
            self._listen(ranges, partial(self.feed.on_ranges, ranges), 1)
        node.create_subscription(
            TFMessage, settings.topics.tf, self._on_transforms, sensor_qos(settings, 100)
        )
        node.create_subscription(
            TFMessage,
            f"{settings.topics.tf}_static",
            self.feed.on_transforms,
            latched(100),
            event_callbacks=None,
        )
        node.every(SEARCH_PERIOD, self._find_camera)

    def problems(self) -> list[str]:
        node, feed, frames = self._node, self.feed, self._settings.frames
        found = []
        if node.get_clock().now().nanoseconds == 0:
            found += ["use_sim_time is true but nothing comes on /clock: play with --clock, or turn it off"]
        if self.odometry_pulse.silence > SILENCE:
            found += [self._waiting_for(self.odometry_topic, "Odometry")]
        elif frames.odom not in feed.tree.frames:
            like = ", ".join(sorted(frame for frame in feed.tree.frames if "odom" in frame)) or "none"
            found += [
                f"{self._settings.topics.tf} has no frame '{frames.odom}' for '{frames.map}' to attach to:"
                f" publish odometry's TF, or set frames.odom or topics.tf (frames like it: {like};"
                f" TF topics: {', '.join(node.topics_of('TFMessage')) or 'none'})"
            ]
        if self.frame_pulse.silence > SILENCE:
            kinds = ["LaserScan"] if feed.input.sensor == "scan" else ["Image", "CompressedImage"]
            found += [self._waiting_for(feed.input.topic, *kinds)]
        return found + [problem for problem in (feed.skew(), feed.input.fault) if problem]

    def _waiting_for(self, topic: str, *kinds: str) -> str:
        publishers = self._node.get_publishers_info_by_topic(topic)
        best_effort = [one.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for one in publishers]
        if publishers and self._settings.topics.reliable and all(best_effort):
            return f"waiting for {topic}, which is published best effort: set topics.reliable to false"
        ours = self._node.resolve_topic_name
        others = [
            one
            for one in self._node.topics_of(*kinds)
            if one not in (topic, ours("overlay"), ours("camera_scan"))
        ]
        state = "whose publisher is silent" if publishers else "which has no publisher"
        fix = "start the driver, or set the robot's topics"
        return f"waiting for {topic}, {state}: {fix} (candidates: {', '.join(others) or 'none'})"

    def _find_camera(self) -> None:
        """realsense-ros repeats its name from 4.55 on, and a bridge may carry only the compressed images."""
        source = self.feed.input
        if source.sensor == "scan" or self._node.count_publishers(source.topic):
            return
        same = [
            t for t in self._node.topics_of("Image", "CompressedImage") if _words(t) == _words(source.topic)
        ]
        if same:
            self._node.log.info(f"{source.topic} has no publisher: using {same[0]}")
            for subscription in self._frames:
                self._node.destroy_subscription(subscription)
            source.topic = same[0]
            self._frames = self._listen(source, self._on_frame, 5)

    def _listen(
        self, source: SensorInput, callback: Callable[[Message], None], depth: int
    ) -> list[Subscription]:
        subscribe = partial(self._node.create_subscription, qos_profile=sensor_qos(self._settings, depth))
        if source.sensor == "scan":
            return [subscribe(LaserScan, source.topic, callback)]
        compressed = source.topic.endswith(("/compressed", "/compressedDepth"))
        return [
            subscribe(CameraInfo, camera_info_topic(source.topic), source.on_camera_info),
            subscribe(CompressedImage if compressed else Image, source.topic, callback),
        ]

    def _on_transforms(self, message: TFMessage) -> None:
        if message.transforms and message.transforms[0].header.frame_id != self._settings.frames.map:
            self.feed.on_transforms(message)

    def _on_odometry(self, message: Odometry) -> None:
        self.odometry_pulse.beat()
        if self.feed.on_odometry(message):
            self._after_odometry(message)

    def _on_frame(self, message: Message) -> None:
        self.frame_pulse.beat()
        self.feed.on_frame(message)
        self._after_frame()


def _words(topic: str) -> list[str]:
    return list(dict.fromkeys(topic.removesuffix("/compressed").split("/")))
